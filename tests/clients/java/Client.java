import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Map;

/** See ../test_clients.py for the arguments and the output. */
public class Client {
  static final OrtEnvironment ENV = OrtEnvironment.getEnvironment();

  public static void main(String[] args) throws OrtException {
    silero(args[0], args[1].split(","));
    minilm(args[2], Arrays.stream(args[3].split(",")).mapToLong(Long::parseLong).toArray());
  }

  static void silero(String path, String[] samples) throws OrtException {
    var options = new OrtSession.SessionOptions();
    options.setIntraOpNumThreads(1);
    try {
      options.addCUDA();
    } catch (OrtException absent) {
      options.addCPU(true);
    }
    float[][][] state = new float[2][1][128];
    try (var session = ENV.createSession(path, options)) {
      for (int start = 0; start + 576 <= samples.length; start += 512) {
        float[][] window = new float[1][576];
        for (int i = 0; i < 576; i++) window[0][i] = Float.parseFloat(samples[start + i]);
        try (var input = OnnxTensor.createTensor(ENV, window);
            var before = OnnxTensor.createTensor(ENV, state);
            var rate = OnnxTensor.createTensor(ENV, new long[] {16000});
            var results = session.run(Map.of("input", input, "state", before, "sr", rate))) {
          System.out.print(((float[][]) results.get(0).getValue())[0][0] + " ");
          state = (float[][][]) results.get(1).getValue();
        }
      }
    }
    System.out.println();
  }

  static void minilm(String path, long[] ids) throws OrtException {
    long[] ones = Arrays.stream(ids).map(id -> 1).toArray();
    try (var session = ENV.createSession(path);
        var tokens = OnnxTensor.createTensor(ENV, new long[][] {ids});
        var mask = OnnxTensor.createTensor(ENV, new long[][] {ones});
        var types = OnnxTensor.createTensor(ENV, new long[1][ids.length]);
        var results = session.run(Map.of("input_ids", tokens, "attention_mask", mask, "token_type_ids", types))) {
      System.err.println(session.getInputInfo() + " " + session.getMetadata());
      FloatBuffer hidden = ((OnnxTensor) results.get(0)).getFloatBuffer();
      while (hidden.hasRemaining()) System.out.print(hidden.get() + " ");
    }
    System.out.println();
  }
}
