import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.ShortBuffer;
import java.util.Locale;
import java.util.Map;
import javax.sound.sampled.AudioFormat;
import javax.sound.sampled.AudioInputStream;
import javax.sound.sampled.AudioSystem;

/**
 * Prints the speech in a WAV file as it streams through Silero VAD, v5 or later. Every tensor is
 * made once, on a direct buffer, so a step copies nothing.
 *
 * <pre>java -cp ferrule.jar SpeechDetector.java silero_vad.onnx talk.wav</pre>
 */
public final class SpeechDetector implements AutoCloseable {
  private static final int RATE = 16000;
  private static final int WINDOW = 512;

  /** The model also wants the end of the previous window. */
  private static final int CONTEXT = 64;

  private static final float START_THRESHOLD = 0.5f;
  private static final float END_THRESHOLD = 0.35f;
  private static final int MIN_SILENCE = RATE / 10;

  private final OrtSession session;
  private final FloatBuffer audio = floats(CONTEXT + WINDOW);
  private final FloatBuffer probability = floats(1);
  private final Map<String, OnnxTensor> inputs;
  private final Map<String, OnnxTensor> outputs;

  SpeechDetector(String model) throws OrtException {
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    try (var options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      session = env.createSession(model, options);
    }
    // In ferrule an input can be a pinned output too, since outputs are written when the run ends.
    OnnxTensor state = OnnxTensor.createTensor(env, floats(2 * 128), new long[] {2, 1, 128});
    inputs =
        Map.of(
            "input", OnnxTensor.createTensor(env, audio, new long[] {1, CONTEXT + WINDOW}),
            "sr", OnnxTensor.createTensor(env, (long) RATE),
            "state", state);
    outputs =
        Map.of(
            "output",
            OnnxTensor.createTensor(env, probability, new long[] {1, 1}),
            "stateN",
            state);
  }

  private static FloatBuffer floats(int count) {
    return ByteBuffer.allocateDirect(count * Float.BYTES)
        .order(ByteOrder.nativeOrder())
        .asFloatBuffer();
  }

  /** The probability of speech in the next window. A short one is padded with silence. */
  float step(ShortBuffer window) throws OrtException {
    for (int i = 0; i < CONTEXT; i++) {
      audio.put(i, audio.get(WINDOW + i));
    }
    for (int i = 0; i < WINDOW; i++) {
      audio.put(CONTEXT + i, window.hasRemaining() ? window.get() / 32768f : 0);
    }
    session.run(inputs, outputs).close();
    return probability.get(0);
  }

  @Override
  public void close() throws OrtException {
    inputs.values().forEach(OnnxTensor::close);
    outputs.values().forEach(OnnxTensor::close);
    session.close();
  }

  public static void main(String[] arguments) throws Exception {
    if (arguments.length != 2) {
      System.err.println("Usage: SpeechDetector MODEL WAV");
      System.exit(2);
    }
    var format = new AudioFormat(RATE, 16, 1, true, true);
    try (var detector = new SpeechDetector(arguments[0]);
        AudioInputStream file = AudioSystem.getAudioInputStream(new File(arguments[1]));
        AudioInputStream sound = AudioSystem.getAudioInputStream(format, file)) {
      long position = 0;
      long start = -1;
      long end = 0;
      for (byte[] bytes; (bytes = sound.readNBytes(WINDOW * Short.BYTES)).length > 0; ) {
        float speech = detector.step(ByteBuffer.wrap(bytes).asShortBuffer());
        if (start < 0 && speech >= START_THRESHOLD) {
          start = position;
        }
        position += bytes.length / Short.BYTES;
        if (speech >= END_THRESHOLD) {
          end = position;
        } else if (start >= 0 && position - end >= MIN_SILENCE) {
          print(start, end);
          start = -1;
        }
      }
      if (start >= 0) {
        print(start, end);
      }
    }
  }

  private static void print(double start, double end) {
    System.out.printf(Locale.ROOT, "%.3f %.3f%n", start / RATE, end / RATE);
  }
}
