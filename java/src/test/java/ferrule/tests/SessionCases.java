package ferrule.tests;

import static ferrule.tests.Models.FLOAT;
import static ferrule.tests.Transcript.ENV;
import static ferrule.tests.Transcript.all;
import static ferrule.tests.Transcript.attempt;
import static ferrule.tests.Transcript.run;
import static ferrule.tests.Transcript.show;
import static ferrule.tests.Transcript.tensor;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxMap;
import ai.onnxruntime.OnnxModelMetadata;
import ai.onnxruntime.OnnxSparseTensor;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtFlags;
import ai.onnxruntime.OrtHardwareDevice;
import ai.onnxruntime.OrtLoggingLevel;
import ai.onnxruntime.OrtLoraAdapter;
import ai.onnxruntime.OrtModelCompilationOptions;
import ai.onnxruntime.OrtProvider;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.OrtSession.RunOptions;
import ai.onnxruntime.OrtSession.SessionOptions;
import ai.onnxruntime.TensorInfo;
import ai.onnxruntime.providers.CoreMLFlags;
import ai.onnxruntime.providers.NNAPIFlags;
import ai.onnxruntime.providers.OrtCUDAProviderOptions;
import ai.onnxruntime.providers.OrtTensorRTProviderOptions;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.util.Base64;
import java.util.EnumSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** The part of the {@link Transcript} that is about sessions, their options and the enums. */
final class SessionCases {
  private SessionCases() {}

  static void print() throws Exception {
    enums();
    environment();
    loading();
    running();
    adapters();
    options();
    providers();
  }

  private static void enums() throws Exception {
    for (Class<?> type :
        List.of(
            OnnxJavaType.class,
            OnnxMap.OnnxMapValueType.class,
            OnnxSparseTensor.SparseTensorType.class,
            OnnxValue.OnnxValueType.class,
            OrtEnvironment.OrtCompiledModelCompatibility.class,
            OrtException.OrtErrorCode.class,
            OrtHardwareDevice.OrtHardwareDeviceType.class,
            OrtLoggingLevel.class,
            OrtModelCompilationOptions.OrtCompileApiFlags.class,
            OrtProvider.class,
            SessionOptions.ExecutionMode.class,
            SessionOptions.OptLevel.class,
            CoreMLFlags.class,
            NNAPIFlags.class,
            TensorInfo.OnnxTensorType.class)) {
      for (Object constant : type.getEnumConstants()) {
        var facts = new TreeMap<String, Object>();
        for (Field field : type.getFields()) {
          if (!Modifier.isStatic(field.getModifiers())) {
            facts.put(field.getName(), field.get(constant));
          }
        }
        for (Method method : type.getMethods()) {
          if (method.getDeclaringClass() == type && method.getName().startsWith("get")) {
            facts.put(method.getName(), method.invoke(constant));
          }
        }
        show(type.getSimpleName() + " " + constant, () -> facts);
      }
      for (Method method : type.getMethods()) {
        if (method.getName().equals("mapFromInt")) {
          for (int i = -1; i < 23; i++) {
            int number = i;
            show(type.getSimpleName() + " of " + i, () -> method.invoke(null, number));
          }
        }
      }
    }
    for (OnnxJavaType type : OnnxJavaType.values()) {
      show(
          "from " + type,
          () ->
              all(
                  TensorInfo.OnnxTensorType.mapFromJavaType(type),
                  OnnxMap.OnnxMapValueType.mapFromOnnxJavaType(type),
                  OnnxJavaType.mapFromClass(type.clazz)));
    }
    for (TensorInfo.OnnxTensorType type : TensorInfo.OnnxTensorType.values()) {
      show("from " + type, () -> OnnxJavaType.mapFromOnnxTensorType(type));
    }
    show("from a name", () -> OrtProvider.mapFromName("CUDAExecutionProvider"));
    show("from no name", () -> OrtProvider.mapFromName("Nope"));
    show("flags", () -> OrtFlags.aggregateToInt(EnumSet.allOf(CoreMLFlags.class)));
    show(
        "exceptions",
        () ->
            all(
                new OrtException("a"),
                new OrtException("a").getCode(),
                new OrtException(2, "b"),
                new OrtException(99, "c")));
  }

  private static void environment() {
    show("environment", () -> ENV.toString().replace(ENV.getVersion(), "V"));
    show(
        "same environment",
        () ->
            OrtEnvironment.getEnvironment(OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR, "other") == ENV);
    var threading = new OrtEnvironment.ThreadingOptions();
    show(
        "late threading",
        () ->
            OrtEnvironment.getEnvironment(
                OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR, "other", threading));
    threading.close();
    attempt("closed threading", () -> threading.setGlobalSpinControl(true));
    attempt("threading closed twice", threading::close);
    attempt("telemetry", () -> ENV.setTelemetry(false));
    show("providers", OrtEnvironment::getAvailableProviders);
    show("training", ENV::isTrainingEnabled);
    show(
        "devices",
        () ->
            all(
                ENV.getEpDevices().size(),
                ENV.getEpDevices().get(0).getEpName(),
                ENV.getEpDevices().get(0).getDevice().getType()));
    show("compatibility", () -> ENV.getModelCompatibilityForEpDevices(ENV.getEpDevices(), "x"));
    show("compatibility of none", () -> ENV.getModelCompatibilityForEpDevices(List.of(), "x"));
    attempt("register", () -> ENV.registerExecutionProviderLibrary("a", "missing.so"));
    attempt("unregister", () -> ENV.unregisterExecutionProviderLibrary("a"));
    attempt("close", ENV::close);
  }

  private static void loading() throws Exception {
    byte[] vector = Models.tensor(FLOAT, 2);
    show("missing", () -> ENV.createSession("missing.onnx"));
    show("garbage", () -> ENV.createSession(new byte[] {-1, -1, -1}));
    show("nothing", () -> ENV.createSession(new byte[0]));
    show("null bytes", () -> ENV.createSession((byte[]) null));
    show("unknown operator", () -> ENV.createSession(Models.unary("Nope", vector, vector)));
    byte[] model = Models.arithmetic();
    ByteBuffer direct =
        ByteBuffer.allocateDirect(model.length + 3).position(3).put(model).position(3);
    show("direct model", () -> all(ENV.createSession(direct), direct.position()));
    show("heap model", () -> ENV.createSession(ByteBuffer.wrap(model)));
    for (byte[] other :
        List.of(
            model,
            Models.scale(),
            Models.pair(FLOAT),
            Models.zipMap(Models.STRING),
            Models.identity(Models.unranked(FLOAT)),
            Models.identity(vector),
            Models.identity(Models.tensor(Models.INT64)),
            Models.identity(Models.tensor(FLOAT, "", 2)),
            Models.cast(Models.INT32, 12),
            Models.cast(Models.INT32, 17),
            Models.model(
                Models.input("x", Models.map(Models.STRING, Models.tensor(FLOAT))),
                Models.output("x", Models.map(Models.STRING, Models.tensor(FLOAT)))),
            Models.model(
                Models.input("x", Models.sparse(FLOAT, 2, 3)),
                Models.output("x", Models.sparse(FLOAT, 2, 3))))) {
      try (OrtSession session = ENV.createSession(other)) {
        show("inputs", session::getInputInfo);
        show("outputs", session::getOutputInfo);
        show("metadata", session::getMetadata);
      }
    }
    OrtSession session = ENV.createSession(model);
    TensorInfo info = (TensorInfo) session.getInputInfo().get("a").getInfo();
    show("declared", () -> all(info.getShape(), info.getDimensionNames(), info.getNumElements()));
    show("declared carrier", info::makeCarrier);
    show(
        "names",
        () ->
            all(
                session,
                session.getInputNames(),
                session.getOutputNames(),
                session.getNumInputs()));
    show("names change", () -> session.getInputNames().remove("a"));
    show(
        "infos change",
        () -> all(session.getInputInfo().remove("a"), session.getInputInfo().size()));
    OnnxModelMetadata metadata = session.getMetadata();
    show(
        "custom",
        () ->
            all(
                metadata.getCustomMetadataValue("labels"),
                metadata.getCustomMetadataValue("x"),
                metadata.getGraphDescription(),
                metadata.equals(session.getMetadata())));
    show("custom changes", () -> metadata.getCustomMetadata().remove("labels"));
    show("no profile", session::endProfiling);
    session.close();
    show("closed form", session::toString);
    show("closed count", session::getNumInputs);
    show("closed names", session::getOutputNames);
    show("closed infos", session::getInputInfo);
    show("closed run", () -> session.run(Map.of()));
    attempt("closed twice", session::close);
  }

  private static void running() throws Exception {
    OrtSession session = ENV.createSession(Models.arithmetic());
    OnnxTensor a = tensor(new float[][] {{1, 2, 3}});
    var inputs = Map.of("a", a, "b", a);
    var result = session.run(inputs);
    show(
        "run",
        () ->
            all(
                result,
                result.size(),
                result.get("sum"),
                result.get("nope"),
                result.isResultOwner(1)));
    show("past the results", () -> result.get(2));
    attempt("entry changes", () -> result.iterator().next().setValue(a));
    OnnxValue sum = result.get(0);
    result.close();
    attempt("result closed twice", result::close);
    show("closed result", () -> all(sum.isClosed(), result.size()));
    show("closed result by index", () -> result.get(0));
    show("closed result by name", () -> result.get("sum"));
    show("closed result's entries", result::iterator);
    show("closed result's owner", () -> result.isResultOwner(0));
    show("requested", () -> session.run(inputs, new LinkedHashSet<>(List.of("negative", "sum"))));
    show("none requested", () -> session.run(inputs, Set.of()));
    show("unknown output", () -> session.run(inputs, Set.of("q")));
    show("too many outputs", () -> session.run(inputs, Set.of("sum", "negative", "q")));
    show("no inputs", () -> session.run(Map.of()));
    show("missing input", () -> session.run(Map.of("a", a)));
    show("unknown input", () -> session.run(Map.of("q", a)));
    show("too many inputs", () -> session.run(Map.of("a", a, "b", a, "c", a)));
    show("wrong type", () -> session.run(Map.of("a", a, "b", tensor(new int[1][3]))));
    show("wrong rank", () -> session.run(Map.of("a", a, "b", tensor(new float[3]))));
    show("wrong size", () -> session.run(Map.of("a", a, "b", tensor(new float[1][2]))));
    show(
        "bad broadcast",
        () -> session.run(Map.of("a", tensor(new float[2][3]), "b", tensor(new float[3][3]))));
    show("null options", () -> session.run(inputs, (RunOptions) null));

    OnnxTensor pinned = tensor(new float[1][3]);
    try (var mixed = session.run(inputs, Set.of("sum"), Map.of("negative", pinned))) {
      show(
          "pinned",
          () ->
              all(
                  mixed,
                  mixed.get("negative").get() == pinned,
                  mixed.isResultOwner(0),
                  mixed.isResultOwner(1)));
    }
    show("pinned after the result", () -> pinned);
    show("only pinned", () -> session.run(inputs, Map.of("sum", pinned)));
    show("pinned and requested", () -> session.run(inputs, Set.of("sum"), Map.of("sum", pinned)));
    show("pinned under no name", () -> session.run(inputs, Map.of("q", pinned)));
    show("pinned too small", () -> session.run(inputs, Map.of("sum", tensor(new float[1][2]))));
    show("pinned too large", () -> session.run(inputs, Map.of("sum", tensor(new float[2][3]))));
    show("pinned of another type", () -> session.run(inputs, Map.of("sum", tensor(new int[1][3]))));
    show(
        "pinned strings",
        () ->
            ENV.createSession(Models.cast(Models.INT32, Models.STRING))
                .run(Map.of("x", tensor(new int[] {7})), Map.of("y", tensor(new String[] {""}))));
    show(
        "index out of range",
        () ->
            ENV.createSession(
                    Models.model(
                        Models.node("Gather", "x x", "y"),
                        Models.input("x", Models.tensor(Models.INT64, 1)),
                        Models.output("y", Models.tensor(Models.INT64, 1))))
                .run(Map.of("x", tensor(new long[] {5}))));
    show("loop", () -> run(Models.count(), tensor(5L)));

    var options = new RunOptions();
    show(
        "run options",
        () -> all(options.getLogLevel(), options.getLogVerbosityLevel(), options.getRunTag()));
    options.setLogLevel(OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL);
    options.setLogVerbosityLevel(3);
    options.setRunTag("é");
    options.addRunConfigEntry("a", "b");
    show(
        "set run options",
        () -> all(options.getLogLevel(), options.getLogVerbosityLevel(), options.getRunTag()));
    options.setTerminate(true);
    show("terminated", () -> session.run(inputs, options));
    options.setTerminate(false);
    show("resumed", () -> session.run(inputs, options));
    options.close();
    show("closed run options", options::getRunTag);
    attempt("run options closed twice", options::close);
  }

  private static boolean refuses(SessionOptions options) {
    try {
      ENV.createSession(Models.scale(), options).close();
      return false;
    } catch (OrtException refusal) {
      return true;
    }
  }

  private static void adapters() throws Exception {
    // It gives b = [[10, 20, 30]].
    String file =
        "GAAAAFRPUlQAAAAADAAMAAQAAAAAAAgADAAAAAEAAAAEAAAAAQAAABAAAAAMABQABAAIAAwAEAAMAAAA"
            + "NAAAABwAAAABAAAABAAAAAwAAAAAACBBAACgQQAA8EECAAAAAQAAAAAAAAADAAAAAAAAAAEAAABiAAAA";
    OrtLoraAdapter adapter = OrtLoraAdapter.create(Base64.getDecoder().decode(file));
    try (OrtSession session = ENV.createSession(Models.arithmetic());
        RunOptions options = new RunOptions()) {
      options.addActiveLoraAdapter(adapter);
      show("adapted", () -> session.run(Map.of("a", tensor(new float[][] {{1, 2, 3}})), options));
      adapter.close();
      attempt("closed adapter", () -> options.addActiveLoraAdapter(adapter));
    }
    attempt("no adapter", () -> OrtLoraAdapter.create(new byte[16]));
  }

  private static void options() throws Exception {
    var options = new SessionOptions();
    options.addConfigEntry("b", "1");
    options.addConfigEntry("a", "2");
    show("entries", options::getConfigEntries);
    var entries = options.getConfigEntries();
    options.addConfigEntry("added later", "1");
    show("entries are a view", () -> entries);
    show("entries change", () -> options.getConfigEntries().remove("a"));
    attempt("empty key", () -> options.addConfigEntry("", "x"));
    attempt("negative threads", () -> options.setInterOpNumThreads(-1));
    options.setInterOpNumThreads(1);
    options.setSymbolicDimensionValue("n", 2);
    OnnxTensor weight = tensor(new float[] {10});
    options.addInitializer("w", weight);
    attempt("initializer twice", () -> options.addInitializer("w", weight));
    attempt("unnamed initializer", () -> options.addInitializer(" ", weight));
    attempt("no initializers", () -> options.addExternalInitializers(Map.of()));
    OrtSession session = ENV.createSession(Models.scale(), options);
    show(
        "overridden",
        () -> all(session.getInputInfo(), session.run(Map.of("x", tensor(new float[] {1, 2})))));
    try (var misspelt = new SessionOptions()) {
      misspelt.addExternalInitializers(Map.of("W", weight));
      show("external initializer that the model lacks", () -> refuses(misspelt));
    }
    attempt("custom library", () -> options.registerCustomOpLibrary("missing.so"));
    attempt("custom function", () -> options.registerCustomOpsUsingFunction("missing"));
    options.close();
    attempt("closed options", () -> options.setIntraOpNumThreads(1));
    attempt("closed options' hint", () -> options.setCPUArenaAllocator(true));
    attempt("closed options' provider", options::addCUDA);
    show("closed options' entries", options::getConfigEntries);
    attempt("options closed twice", options::close);
  }

  private static void providers() {
    var options = new SessionOptions();
    attempt("CPU", () -> options.addCPU(true));
    attempt("CUDA", options::addCUDA);
    attempt("CUDA options", OrtCUDAProviderOptions::new);
    attempt("TensorRT options", OrtTensorRTProviderOptions::new);
    attempt("ROCM", options::addROCM);
    attempt("Dnnl", () -> options.addDnnl(true));
    attempt("OpenVINO", () -> options.addOpenVINO("CPU"));
    attempt("TensorRT", () -> options.addTensorrt(0));
    attempt("NNAPI", options::addNnapi);
    attempt("DirectML", () -> options.addDirectML(0));
    attempt("ACL", () -> options.addACL(true));
    attempt("CoreML", options::addCoreML);
    attempt("CoreML by name", () -> options.addCoreML(Map.of()));
    attempt("XNNPACK", () -> options.addXnnpack(Map.of()));
    attempt("QNN", () -> options.addQnn(Map.of()));
    attempt("WebGPU", () -> options.addWebGPU(Map.of()));
    attempt("by device", () -> options.addExecutionProvider(ENV.getEpDevices(), Map.of()));
    attempt("by no device", () -> options.addExecutionProvider(List.of(), Map.of()));
  }
}
