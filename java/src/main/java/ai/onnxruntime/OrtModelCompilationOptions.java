package ai.onnxruntime;

import ai.onnxruntime.OrtSession.SessionOptions;
import ferrule.internal.Library;
import ferrule.internal.Native;
import java.nio.ByteBuffer;
import java.util.EnumSet;

/** Saves a model in which the parts that the options' providers compile are EPContext nodes. */
public final class OrtModelCompilationOptions implements AutoCloseable {
  /** Conditions that make {@link #compileModel} fail. */
  public enum OrtCompileApiFlags implements OrtFlags {
    NONE,
    ERROR_IF_NO_NODES_COMPILED,
    ERROR_IF_OUTPUT_FILE_EXISTS;

    public final int value = ordinal();

    @Override
    public int getValue() {
      return value;
    }
  }

  private final OrtEnvironment env;
  private final SessionOptions options;
  private String inputPath = "";
  private ByteBuffer inputBuffer;
  private String outputPath = "";
  private String dataFile = "";
  private long threshold;
  private boolean embeds;
  private EnumSet<OrtCompileApiFlags> flags = EnumSet.noneOf(OrtCompileApiFlags.class);

  private OrtModelCompilationOptions(OrtEnvironment env, SessionOptions options) {
    this.env = env;
    this.options = options;
  }

  public static OrtModelCompilationOptions createFromSessionOptions(
      OrtEnvironment env, SessionOptions sessionOptions) throws OrtException {
    Library.load();
    return new OrtModelCompilationOptions(env, new SessionOptions(sessionOptions.handle));
  }

  public void setInputModelPath(String inputModelPath) throws OrtException {
    options.handle.checkOpen();
    inputPath = inputModelPath;
    inputBuffer = null;
  }

  public void setInputModelFromBuffer(ByteBuffer inputModelBuffer) throws OrtException {
    options.handle.checkOpen();
    inputPath = "";
    inputBuffer = inputModelBuffer.duplicate();
  }

  /** Without it, the output for {@code m.onnx} is {@code m_ctx.onnx}. */
  public void setOutputModelPath(String outputModelPath) throws OrtException {
    options.handle.checkOpen();
    outputPath = outputModelPath;
  }

  /** Saves weights of at least that many bytes in a file, named relative to the output's folder. */
  public void setOutputExternalInitializersPath(
      String outputExternalInitializersPath, long sizeThreshold) throws OrtException {
    options.handle.checkOpen();
    dataFile = outputExternalInitializersPath;
    threshold = sizeThreshold;
  }

  /** Whether what a provider compiled goes into the model, or into files beside it. */
  public void setEpContextEmbedMode(boolean embedEpContext) throws OrtException {
    options.handle.checkOpen();
    embeds = embedEpContext;
  }

  public void setCompilationFlags(EnumSet<OrtCompileApiFlags> flags) throws OrtException {
    options.handle.checkOpen();
    this.flags = flags.clone();
  }

  public void compileModel() throws OrtException {
    options.handle.checkOpen();
    int bits = flags.stream().mapToInt(OrtCompileApiFlags::getValue).sum();
    try (OnnxTensor bytes =
        inputBuffer == null
            ? null
            : OnnxTensor.createTensor(env, inputBuffer, new long[] {inputBuffer.remaining()})) {
      Native.compile(
          env.handle,
          options.handle,
          inputPath,
          bytes == null ? null : bytes.memory.forReading(),
          outputPath,
          dataFile,
          threshold,
          embeds,
          bits);
    }
  }

  @Override
  public void close() {
    options.handle.close();
  }
}
