package ai.onnxruntime;

import ai.onnxruntime.OrtException.OrtErrorCode;
import ai.onnxruntime.OrtSession.SessionOptions;
import ferrule.internal.Library;
import ferrule.internal.Native;
import java.io.File;
import java.nio.ByteBuffer;
import java.util.EnumSet;

/** Saves a model with its graph simplified, as standard ONNX. The CPU compiles no nodes. */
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
  private String inputPath;
  private ByteBuffer inputBuffer;
  private String outputPath;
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
    inputPath = null;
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
    String prefix = "session.optimized_model_external_initializers_";
    options.addConfigEntry(prefix + "min_size_in_bytes", Long.toString(sizeThreshold));
    options.addConfigEntry(prefix + "file_name", outputExternalInitializersPath);
  }

  /** Has no effect, since there are no compiled nodes to embed. */
  public void setEpContextEmbedMode(boolean embedEpContext) throws OrtException {
    options.handle.checkOpen();
  }

  public void setCompilationFlags(EnumSet<OrtCompileApiFlags> flags) throws OrtException {
    options.handle.checkOpen();
    this.flags = flags.clone();
  }

  public void compileModel() throws OrtException {
    options.handle.checkOpen();
    if (inputPath == null && (inputBuffer == null || outputPath == null)) {
      throw new OrtException(
          OrtErrorCode.ORT_INVALID_ARGUMENT,
          "Expected an input path, or a buffer and an output path");
    }
    String output =
        outputPath != null ? outputPath : inputPath.replaceFirst("(\\.onnx)?$", "_ctx.onnx");
    if (flags.contains(OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED)) {
      throw new OrtException(OrtErrorCode.ORT_FAIL, "The CPU compiles no nodes");
    }
    if (flags.contains(OrtCompileApiFlags.ERROR_IF_OUTPUT_FILE_EXISTS)
        && new File(output).exists()) {
      throw new OrtException(OrtErrorCode.ORT_FAIL, "The file " + output + " exists already");
    }
    Native.setOptimizedModelPath(options.handle, output);
    OrtSession session =
        inputPath != null
            ? env.createSession(inputPath, options)
            : env.createSession(inputBuffer, options);
    session.close();
  }

  @Override
  public void close() {
    options.handle.close();
  }
}
