import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.providers.OrtCUDAProviderOptions;
import java.util.Arrays;
import java.util.Map;

/** Runs a model of one input on the GPU alone. */
public final class OnGpu {
  private OnGpu() {}

  public static void main(String[] arguments) throws OrtException {
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    try (OrtCUDAProviderOptions cuda = new OrtCUDAProviderOptions(0);
        OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      cuda.add("use_tf32", "0");
      options.addCUDA(cuda);
      options.addConfigEntry("session.disable_cpu_ep_fallback", "1");
      try (OrtSession session = env.createSession(arguments[0], options);
          OnnxTensor x = OnnxTensor.createTensor(env, new float[][] {{1, -2, 3}});
          OrtSession.Result y = session.run(Map.of(session.getInputNames().iterator().next(), x))) {
        System.out.println(OrtEnvironment.getAvailableProviders());
        System.out.println(Arrays.deepToString((float[][]) y.get(0).getValue()));
      }
    }
  }
}
