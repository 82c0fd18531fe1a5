package ai.onnxruntime;

import ai.onnxruntime.OrtException.OrtErrorCode;
import ai.onnxruntime.OrtSession.SessionOptions;
import ferrule.internal.Handle;
import ferrule.internal.Library;
import ferrule.internal.Native;
import java.io.File;
import java.nio.ByteBuffer;
import java.util.EnumSet;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;

/** Makes sessions. There is one, whose name and log level the first call chooses. */
public final class OrtEnvironment implements AutoCloseable {
  public static final String DEFAULT_NAME = "ort-java";

  private static final OrtLoggingLevel DEFAULT_LEVEL = OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING;

  private static volatile OrtEnvironment instance;

  final Handle handle;
  private final String name;
  private final OrtLoggingLevel logLevel;

  private OrtEnvironment(OrtLoggingLevel logLevel, String name, ThreadingOptions options) {
    Library.load();
    this.handle =
        Handle.permanent(
            Native.newEnvironment(
                logLevel.getValue(), name, options.threads, options.denormalsAsZero),
            "OrtEnvironment");
    this.name = name;
    this.logLevel = logLevel;
  }

  public static OrtEnvironment getEnvironment() {
    return instance != null ? instance : getEnvironment(DEFAULT_LEVEL, DEFAULT_NAME);
  }

  public static OrtEnvironment getEnvironment(String name) {
    return getEnvironment(DEFAULT_LEVEL, name);
  }

  public static OrtEnvironment getEnvironment(OrtLoggingLevel logLevel) {
    return getEnvironment(logLevel, DEFAULT_NAME);
  }

  public static synchronized OrtEnvironment getEnvironment(
      OrtLoggingLevel loggingLevel, String name) {
    if (instance == null) {
      instance = new OrtEnvironment(loggingLevel, name, new ThreadingOptions());
    }
    return instance;
  }

  /** Also sets the threads of the sessions that disable their own. It must be the first call. */
  public static synchronized OrtEnvironment getEnvironment(
      OrtLoggingLevel loggingLevel, String name, ThreadingOptions threadOptions) {
    if (instance != null) {
      throw new IllegalStateException(
          "Cannot set the threads of an OrtEnvironment that already exists");
    }
    threadOptions.checkOpen();
    instance = new OrtEnvironment(loggingLevel, name, threadOptions);
    return instance;
  }

  public OrtSession createSession(String modelPath) throws OrtException {
    try (SessionOptions defaults = new SessionOptions()) {
      return createSession(modelPath, defaults);
    }
  }

  public OrtSession createSession(String modelPath, SessionOptions options) throws OrtException {
    long size = new File(modelPath).length();
    return OrtSession.adopt(Native.loadFile(handle, modelPath, options.handle), size);
  }

  public OrtSession createSession(byte[] modelArray) throws OrtException {
    return createSession(ByteBuffer.wrap(modelArray));
  }

  public OrtSession createSession(byte[] modelArray, SessionOptions options) throws OrtException {
    return createSession(ByteBuffer.wrap(modelArray), options);
  }

  public OrtSession createSession(ByteBuffer modelBuffer) throws OrtException {
    try (SessionOptions defaults = new SessionOptions()) {
      return createSession(modelBuffer, defaults);
    }
  }

  /** Reads what remains in the buffer, which is not needed afterwards. */
  public OrtSession createSession(ByteBuffer modelBuffer, SessionOptions options)
      throws OrtException {
    int size = modelBuffer.remaining();
    if (size == 0) {
      throw new OrtException(OrtErrorCode.ORT_INVALID_ARGUMENT, "The model has no bytes");
    }
    try (OnnxTensor bytes = OnnxTensor.createTensor(this, modelBuffer, new long[] {size})) {
      return OrtSession.adopt(
          Native.loadBytes(handle, bytes.memory.forReading(), options.handle), size);
    }
  }

  public boolean isTrainingEnabled() {
    return false;
  }

  /** Has no effect: ferrule has no telemetry. */
  public void setTelemetry(boolean sendTelemetry) throws OrtException {}

  /** The newest release of ONNX Runtime that ferrule stands in for. */
  public String getVersion() {
    return "1." + Native.apiVersion() + ".0";
  }

  public static EnumSet<OrtProvider> getAvailableProviders() {
    EnumSet<OrtProvider> providers = EnumSet.allOf(OrtProvider.class);
    providers.removeIf(provider -> OrtEpDevice.first(provider) == null);
    return providers;
  }

  public List<OrtEpDevice> getEpDevices() throws OrtException {
    return OrtEpDevice.all();
  }

  /** Loads a provider's plug-in library, whose devices {@link #getEpDevices} then lists. */
  public void registerExecutionProviderLibrary(String registrationName, String libraryPath)
      throws OrtException {
    Native.registerProviderLibrary(handle, registrationName, libraryPath);
  }

  /** The sessions that use the library go on working. */
  public void unregisterExecutionProviderLibrary(String registrationName) throws OrtException {
    Native.unregisterProviderLibrary(handle, registrationName);
  }

  public OrtCompiledModelCompatibility getModelCompatibilityForEpDevices(
      List<OrtEpDevice> epDevices, String modelCompatibilityInfo) throws OrtException {
    return OrtCompiledModelCompatibility.mapFromInt(
        Native.compatibility(OrtEpDevice.ids(epDevices), modelCompatibilityInfo));
  }

  /** Has no effect: the environment lasts as long as its class. */
  @Override
  public void close() {}

  @Override
  public String toString() {
    return "OrtEnvironment(name="
        + name
        + ",logLevel="
        + logLevel
        + ",version="
        + getVersion()
        + ")";
  }

  /** Whether a provider can run a model that was compiled ahead of time. */
  public enum OrtCompiledModelCompatibility {
    EP_NOT_APPLICABLE,
    EP_SUPPORTED_OPTIMAL,
    EP_SUPPORTED_PREFER_RECOMPILATION,
    EP_UNSUPPORTED;

    public int getValue() {
      return ordinal();
    }

    public static OrtCompiledModelCompatibility mapFromInt(int value) {
      return Enums.find(EP_UNSUPPORTED, compatibility -> compatibility.getValue() == value);
    }
  }

  /**
   * The pool of the sessions that disable their own threads. The inter-op count and spinning have
   * no effect.
   */
  public static final class ThreadingOptions implements AutoCloseable {
    private final AtomicBoolean isClosed = new AtomicBoolean();
    private volatile int threads;
    private volatile boolean denormalsAsZero;

    public ThreadingOptions() {}

    public void setGlobalIntraOpNumThreads(int numThreads) throws OrtException {
      threads = checkedCount(numThreads);
    }

    public void setGlobalInterOpNumThreads(int numThreads) throws OrtException {
      checkedCount(numThreads);
    }

    public void setGlobalSpinControl(boolean allowSpinning) throws OrtException {
      checkOpen();
    }

    public void setGlobalDenormalAsZero() throws OrtException {
      checkOpen();
      denormalsAsZero = true;
    }

    private int checkedCount(int count) {
      checkOpen();
      if (count < 0) {
        throw new IllegalArgumentException("Expected 0 threads or more, found " + count);
      }
      return count;
    }

    private void checkOpen() {
      if (isClosed.get()) {
        throw new IllegalStateException("Trying to use a closed ThreadingOptions");
      }
    }

    @Override
    public void close() {
      if (isClosed.getAndSet(true)) {
        throw new IllegalStateException("Trying to close an already closed ThreadingOptions");
      }
    }
  }
}
