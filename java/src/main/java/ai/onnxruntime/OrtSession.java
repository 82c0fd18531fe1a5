package ai.onnxruntime;

import ai.onnxruntime.providers.CoreMLFlags;
import ai.onnxruntime.providers.NNAPIFlags;
import ai.onnxruntime.providers.OrtCUDAProviderOptions;
import ai.onnxruntime.providers.OrtTensorRTProviderOptions;
import ferrule.internal.Handle;
import ferrule.internal.Library;
import ferrule.internal.Native;
import java.util.AbstractMap;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumSet;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** A model, ready to run. Any number of threads may run it at once. */
public class OrtSession implements AutoCloseable {
  private final Handle handle;
  private final Signature inputs;
  private final Signature outputs;

  private OrtSession(Handle handle) {
    this.handle = handle;
    this.inputs = new Signature(handle, false);
    this.outputs = new Signature(handle, true);
  }

  /** Takes over a new handle, and releases it if that fails. */
  static OrtSession adopt(long id, long modelBytes) {
    Handle handle = Handle.adopt(id, "OrtSession");
    try {
      return new OrtSession(handle.weigh(modelBytes));
    } catch (RuntimeException | Error e) {
      handle.close();
      throw e;
    }
  }

  public long getNumInputs() {
    handle.checkOpen();
    return inputs.size();
  }

  public long getNumOutputs() {
    handle.checkOpen();
    return outputs.size();
  }

  /** In the model's order, without the inputs that have an initializer as their default. */
  public Set<String> getInputNames() {
    handle.checkOpen();
    return inputs.copyOfNames();
  }

  public Set<String> getOutputNames() {
    handle.checkOpen();
    return outputs.copyOfNames();
  }

  public Map<String, NodeInfo> getInputInfo() throws OrtException {
    handle.checkOpen();
    return inputs.infos();
  }

  public Map<String, NodeInfo> getOutputInfo() throws OrtException {
    handle.checkOpen();
    return outputs.infos();
  }

  /** Gives every output, in the model's order. */
  public Result run(Map<String, ? extends OnnxTensorLike> inputs) throws OrtException {
    return run(inputs, outputs.names(), Collections.emptyMap(), null);
  }

  public Result run(Map<String, ? extends OnnxTensorLike> inputs, RunOptions runOptions)
      throws OrtException {
    return run(inputs, outputs.names(), Collections.emptyMap(), runOptions);
  }

  public Result run(Map<String, ? extends OnnxTensorLike> inputs, Set<String> requestedOutputs)
      throws OrtException {
    return run(inputs, requestedOutputs, Collections.emptyMap(), null);
  }

  public Result run(
      Map<String, ? extends OnnxTensorLike> inputs,
      Set<String> requestedOutputs,
      RunOptions runOptions)
      throws OrtException {
    return run(inputs, requestedOutputs, Collections.emptyMap(), runOptions);
  }

  public Result run(
      Map<String, ? extends OnnxTensorLike> inputs, Map<String, ? extends OnnxValue> pinnedOutputs)
      throws OrtException {
    return run(inputs, Collections.emptySet(), pinnedOutputs, null);
  }

  public Result run(
      Map<String, ? extends OnnxTensorLike> inputs,
      Set<String> requestedOutputs,
      Map<String, ? extends OnnxValue> pinnedOutputs)
      throws OrtException {
    return run(inputs, requestedOutputs, pinnedOutputs, null);
  }

  /**
   * Writes the pinned outputs into the caller's tensors, which must have the results' type and
   * shape, and makes new values for the requested ones. The result lists the pinned ones first. The
   * options may be null.
   */
  public Result run(
      Map<String, ? extends OnnxTensorLike> inputs,
      Set<String> requestedOutputs,
      Map<String, ? extends OnnxValue> pinnedOutputs,
      RunOptions runOptions)
      throws OrtException {
    handle.checkOpen();
    return new Run(this.inputs, outputs, inputs, requestedOutputs, pinnedOutputs)
        .on(handle, runOptions != null ? runOptions.handle : null);
  }

  public OnnxModelMetadata getMetadata() throws OrtException {
    return new OnnxModelMetadata(Native.metadata(handle));
  }

  public long getProfilingStartTimeInNs() throws OrtException {
    return Native.profilingStart(handle);
  }

  /** Writes the profile and gives its file's name, which is empty if there is no profile. */
  public String endProfiling() throws OrtException {
    return Native.endProfiling(handle);
  }

  /** Runs that have begun finish. A second close throws, as in ONNX Runtime. */
  @Override
  public void close() throws OrtException {
    handle.closeOnce();
  }

  @Override
  public String toString() {
    return "OrtSession(numInputs=" + inputs.size() + ",numOutputs=" + outputs.size() + ")";
  }

  /**
   * The outputs of a run. Closing it closes them, except the pinned ones. An optional output that
   * has no value is null.
   */
  public static class Result implements AutoCloseable, Iterable<Map.Entry<String, OnnxValue>> {
    private final String[] names;
    private final OnnxValue[] values;
    private final int pinnedCount;
    private volatile boolean isClosed;

    Result(String[] names, OnnxValue[] values, int pinnedCount) {
      this.names = names;
      this.values = values;
      this.pinnedCount = pinnedCount;
    }

    public int size() {
      return values.length;
    }

    public OnnxValue get(int index) {
      checkOpen();
      return values[checked(index)];
    }

    public Optional<OnnxValue> get(String key) {
      checkOpen();
      for (int i = 0; i < names.length; i++) {
        if (names[i].equals(key)) {
          return Optional.ofNullable(values[i]);
        }
      }
      return Optional.empty();
    }

    /** False for a pinned output. */
    public boolean isResultOwner(int index) {
      checkOpen();
      return checked(index) >= pinnedCount;
    }

    private int checked(int index) {
      if (index < 0 || index >= size()) {
        throw new IndexOutOfBoundsException(
            "Index " + index + " out of bounds for length " + size());
      }
      return index;
    }

    @Override
    public Iterator<Map.Entry<String, OnnxValue>> iterator() {
      checkOpen();
      List<Map.Entry<String, OnnxValue>> entries = new ArrayList<>(size());
      for (int i = 0; i < size(); i++) {
        entries.add(new AbstractMap.SimpleEntry<>(names[i], values[i]));
      }
      return entries.iterator();
    }

    private void checkOpen() {
      if (isClosed) {
        throw new IllegalStateException("Result is closed");
      }
    }

    @Override
    public void close() {
      isClosed = true;
      for (int i = pinnedCount; i < size(); i++) {
        if (values[i] != null) {
          values[i].close();
        }
      }
    }
  }

  /** Settings of a run. Another thread can use them to stop it. */
  public static class RunOptions implements AutoCloseable {
    private final Handle handle;
    private volatile OrtLoggingLevel logLevel = OrtLoggingLevel.ORT_LOGGING_LEVEL_VERBOSE;
    private volatile int verbosity;
    private volatile String tag = "";

    public RunOptions() throws OrtException {
      Library.load();
      handle = Handle.adopt(Native.newRunOptions(), "RunOptions");
    }

    /** Until it is set, a run logs at its session's level. */
    public void setLogLevel(OrtLoggingLevel level) throws OrtException {
      Native.setRunLogLevel(handle, level.getValue());
      logLevel = level;
    }

    public OrtLoggingLevel getLogLevel() throws OrtException {
      handle.checkOpen();
      return logLevel;
    }

    public void setLogVerbosityLevel(int level) throws OrtException {
      handle.checkOpen();
      verbosity = level;
    }

    public int getLogVerbosityLevel() throws OrtException {
      handle.checkOpen();
      return verbosity;
    }

    public void setRunTag(String runTag) throws OrtException {
      Native.setRunTag(handle, runTag);
      tag = runTag;
    }

    public String getRunTag() throws OrtException {
      handle.checkOpen();
      return tag;
    }

    /** While true, runs with these options fail before their next step. */
    public void setTerminate(boolean terminate) throws OrtException {
      if (terminate) {
        Native.terminate(handle);
      } else {
        Native.resume(handle);
      }
    }

    public void addRunConfigEntry(String key, String value) throws OrtException {
      Native.addRunEntry(handle, key, value);
    }

    public void addActiveLoraAdapter(OrtLoraAdapter loraAdapter) throws OrtException {
      Native.addAdapter(handle, loraAdapter.handle);
    }

    @Override
    public void close() {
      handle.closeOnce();
    }
  }

  /**
   * Settings of a session, which is free of them once it is made. Those that cannot change a result
   * and that ferrule has no use for are accepted and ignored. Asking for a provider that is not
   * there throws what a CPU-only ONNX Runtime throws.
   */
  public static class SessionOptions implements AutoCloseable {
    /** {@link #NO_OPT} keeps the tuned kernels but not the rewrites. The others mean all. */
    public enum OptLevel {
      NO_OPT(0),
      BASIC_OPT(1),
      EXTENDED_OPT(2),
      LAYOUT_OPT(3),
      ALL_OPT(99);

      private final int id;

      OptLevel(int id) {
        this.id = id;
      }

      public int getID() {
        return id;
      }
    }

    /** In either mode, ferrule runs the nodes in order and spreads each over its threads. */
    public enum ExecutionMode {
      SEQUENTIAL,
      PARALLEL;

      public int getID() {
        return ordinal();
      }
    }

    final Handle handle;
    private final Map<String, String> entries = Collections.synchronizedMap(new LinkedHashMap<>());

    public SessionOptions() {
      this(null);
    }

    /** A copy of the original, or the defaults for null. */
    SessionOptions(Handle original) {
      Library.load();
      handle = Handle.adopt(Native.newSessionOptions(original), "SessionOptions").keep(original);
    }

    /** The threads of one run, the caller's included. 0, the default, shares a pool. */
    public void setIntraOpNumThreads(int numThreads) throws OrtException {
      Native.setThreads(handle, numThreads);
    }

    /** Shares the pool of the environment's {@link OrtEnvironment.ThreadingOptions}. */
    public void disablePerSessionThreads() throws OrtException {
      Native.useEnvironmentThreads(handle);
    }

    public void setOptimizationLevel(OptLevel level) throws OrtException {
      Native.setOptimizationLevel(handle, level.getID());
    }

    /** Saves the simplified graph there, as standard ONNX. */
    public void setOptimizedModelFilePath(String outputPath) throws OrtException {
      Native.setOptimizedModelPath(handle, outputPath);
    }

    public void setLoggerId(String loggerId) throws OrtException {
      Native.setLogId(handle, loggerId);
    }

    public void setSessionLogLevel(OrtLoggingLevel logLevel) throws OrtException {
      Native.setSessionLogLevel(handle, logLevel.getValue());
    }

    /** Records a Chrome trace, in a file whose name starts with the given path. */
    public void enableProfiling(String filePath) throws OrtException {
      Native.enableProfiling(handle, filePath);
    }

    public void disableProfiling() throws OrtException {
      Native.disableProfiling(handle);
    }

    public void setSymbolicDimensionValue(String dimensionName, long dimensionValue)
        throws OrtException {
      Native.setDimension(handle, dimensionName, dimensionValue);
    }

    /**
     * The key {@code ferrule.memory_limit} sets a ceiling on the session's memory, in bytes, and
     * {@code ferrule.precision} takes {@code exact}, {@code default} or {@code fast}.
     */
    public synchronized void addConfigEntry(String configKey, String configValue)
        throws OrtException {
      Native.addSessionEntry(handle, configKey, configValue);
      entries.put(configKey, configValue);
    }

    /** A view, which shows the entries that are added later too. */
    public Map<String, String> getConfigEntries() {
      handle.checkOpen();
      return Collections.unmodifiableMap(entries);
    }

    /**
     * Replaces the model's initializer of that name, if it has one. The tensor may be closed
     * afterwards.
     */
    public void addInitializer(String name, OnnxTensorLike initializer) throws OrtException {
      Native.addInitializer(handle, name, keepInitializer(name, initializer));
    }

    /** As {@link #addInitializer}, but a model that lacks one of the names does not load. */
    public void addExternalInitializers(Map<String, OnnxTensorLike> initializers)
        throws OrtException {
      handle.checkOpen();
      for (Map.Entry<String, OnnxTensorLike> entry : initializers.entrySet()) {
        String name = entry.getKey();
        Native.addExternalInitializer(handle, name, keepInitializer(name, entry.getValue()));
      }
    }

    private Handle keepInitializer(String name, OnnxTensorLike initializer) throws OrtException {
      handle.checkOpen();
      if (name.codePoints().allMatch(Character::isWhitespace)) {
        throw new IllegalArgumentException("An initializer's name cannot be blank");
      }
      handle.keep(initializer.memory.handle);
      return initializer.memory.forReading();
    }

    public void setInterOpNumThreads(int numThreads) throws OrtException {
      handle.checkOpen();
    }

    public void setExecutionMode(ExecutionMode mode) throws OrtException {
      handle.checkOpen();
    }

    public void setMemoryPatternOptimization(boolean memoryPatternOptimization)
        throws OrtException {
      handle.checkOpen();
    }

    public void setCPUArenaAllocator(boolean useArena) throws OrtException {
      handle.checkOpen();
    }

    public void setSessionLogVerbosityLevel(int logLevel) throws OrtException {
      handle.checkOpen();
    }

    public void setDeterministicCompute(boolean value) throws OrtException {
      handle.checkOpen();
    }

    public void addCPU(boolean useArena) throws OrtException {
      handle.checkOpen();
    }

    public void addExecutionProvider(List<OrtEpDevice> devices, Map<String, String> providerOptions)
        throws OrtException {
      handle.checkOpen();
      String[] settings =
          providerOptions.entrySet().stream()
              .flatMap(entry -> Stream.of(entry.getKey(), entry.getValue()))
              .toArray(String[]::new);
      Native.addProvider(handle, OrtEpDevice.ids(devices), settings);
    }

    public void registerCustomOpLibrary(String path) throws OrtException {
      Native.registerOperatorLibrary(handle, path);
    }

    /** The function is looked for in the libraries whose symbols the whole process sees. */
    public void registerCustomOpsUsingFunction(String registrationFuncName) throws OrtException {
      Native.registerOperatorFunction(handle, registrationFuncName);
    }

    public void addCUDA() throws OrtException {
      addCUDA(0);
    }

    public void addCUDA(int deviceNum) throws OrtException {
      add(OrtProvider.CUDA, Collections.singletonMap("device_id", Integer.toString(deviceNum)));
    }

    public void addCUDA(OrtCUDAProviderOptions cudaOpts) throws OrtException {
      Map<String, String> settings = new LinkedHashMap<>();
      for (String entry : cudaOpts.getOptionsString().split(";")) {
        String[] pair = entry.split("=", 2);
        settings.put(pair[0], pair.length > 1 ? pair[1] : "");
      }
      add(OrtProvider.CUDA, settings);
    }

    public void addROCM() throws OrtException {
      refuse(OrtProvider.ROCM);
    }

    public void addROCM(int deviceNum) throws OrtException {
      refuse(OrtProvider.ROCM);
    }

    public void addDnnl(boolean useArena) throws OrtException {
      refuse(OrtProvider.DNNL);
    }

    public void addOpenVINO(String deviceId) throws OrtException {
      add(
          OrtProvider.OPEN_VINO,
          deviceId == null || deviceId.isEmpty()
              ? Collections.emptyMap()
              : Collections.singletonMap("device_type", deviceId));
    }

    public void addTensorrt(int deviceNum) throws OrtException {
      refuse(OrtProvider.TENSOR_RT);
    }

    public void addTensorrt(OrtTensorRTProviderOptions tensorRTOpts) throws OrtException {
      refuse(OrtProvider.TENSOR_RT);
    }

    public void addNnapi() throws OrtException {
      refuse(OrtProvider.NNAPI);
    }

    public void addNnapi(EnumSet<NNAPIFlags> flags) throws OrtException {
      refuse(OrtProvider.NNAPI);
    }

    public void addDirectML(int deviceId) throws OrtException {
      refuse(OrtProvider.DIRECT_ML);
    }

    public void addACL(boolean enableFastMath) throws OrtException {
      refuse(OrtProvider.ACL);
    }

    public void addCoreML() throws OrtException {
      refuse(OrtProvider.CORE_ML);
    }

    public void addCoreML(EnumSet<CoreMLFlags> flags) throws OrtException {
      refuse(OrtProvider.CORE_ML);
    }

    public void addCoreML(Map<String, String> providerOptions) throws OrtException {
      refuse(OrtProvider.CORE_ML);
    }

    public void addXnnpack(Map<String, String> providerOptions) throws OrtException {
      add(OrtProvider.XNNPACK, providerOptions);
    }

    public void addQnn(Map<String, String> providerOptions) throws OrtException {
      add(OrtProvider.QNN, providerOptions);
    }

    public void addWebGPU(Map<String, String> providerOptions) throws OrtException {
      add(OrtProvider.WEBGPU, providerOptions);
    }

    public void addTvm(String settings) throws OrtException {
      handle.checkOpen();
      throw OrtProvider.absence("TVM");
    }

    private void add(OrtProvider provider, Map<String, String> settings) throws OrtException {
      OrtEpDevice device = OrtEpDevice.first(provider);
      if (device == null) {
        refuse(provider);
      }
      addExecutionProvider(Collections.singletonList(device), settings);
    }

    private void refuse(OrtProvider provider) throws OrtException {
      handle.checkOpen();
      throw provider.absence();
    }

    @Override
    public void close() {
      handle.closeOnce();
    }
  }
}
