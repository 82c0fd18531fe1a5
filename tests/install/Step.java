import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.HashMap;
import java.util.Map;

/** Prints one step of Silero VAD, after an error, with nothing that Java 8 lacks. */
public class Step {
  public static void main(String[] arguments) throws OrtException {
    FloatBuffer samples =
        ByteBuffer.allocateDirect(4 * 576).order(ByteOrder.nativeOrder()).asFloatBuffer();
    for (int i = 0; i < 576; i++) {
      samples.put(i, (float) Math.sin(i / 9f));
    }
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    Map<String, OnnxTensor> feed = new HashMap<>();
    feed.put("input", OnnxTensor.createTensor(env, samples, new long[] {1, 576}));
    feed.put("sr", OnnxTensor.createTensor(env, 16000L));
    // The file's name is outside ASCII, which the command line would not carry everywhere.
    try (OrtSession session = env.createSession("\u6a21\u578b.onnx")) {
      try {
        session.run(feed);
        throw new AssertionError("an input is missing");
      } catch (OrtException expected) {
        feed.put("state", OnnxTensor.createTensor(env, new float[2][1][128]));
      }
      System.out.println(((float[][]) session.run(feed).get(0).getValue())[0][0]);
    }
  }
}
