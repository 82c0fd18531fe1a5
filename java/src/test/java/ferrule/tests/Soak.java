package ferrule.tests;

import static ferrule.tests.Transcript.ENV;
import static ferrule.tests.Transcript.tensor;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.atomic.LongAdder;

/**
 * Sixteen threads stream Silero while two others close whatever they are using, and then the JVM
 * exits under all of them. The arguments are the model and a number of seconds.
 */
final class Soak {
  private static final int STREAMS = 16;
  private static final int STEPS = 40;
  private static final int MEGABYTES_OF_NOISE = 48;

  private final String model;
  private final float[][][] windows = new float[STEPS][1][576];
  private final float[] expected = new float[STEPS];
  private final AtomicReferenceArray<OrtSession> sessions = new AtomicReferenceArray<>(3);

  /** Tensors, results and options that the streams are using. */
  private final AtomicReferenceArray<AutoCloseable> victims = new AtomicReferenceArray<>(64);

  private final LongAdder answers = new LongAdder();
  private final LongAdder refusals = new LongAdder();
  private final LongAdder closedSessions = new LongAdder();

  private Soak(String model) throws OrtException {
    this.model = model;
    for (int i = 0; i < sessions.length(); i++) {
      sessions.set(i, load(i));
    }
    var state = new float[2][1][128];
    for (int step = 0; step < STEPS; step++) {
      for (int i = 0; i < 576; i++) {
        windows[step][0][i] = (float) (0.02 * step * Math.sin(i * (0.05 + 0.002 * step)));
      }
      expected[step] = step(sessions.get(0), windows[step], state);
    }
  }

  private OrtSession load(int slot) throws OrtException {
    try (var options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(slot == 0 ? 2 : 1);
      return ENV.createSession(model, options);
    }
  }

  private <T extends AutoCloseable> T exposed(T victim) {
    victims.set(ThreadLocalRandom.current().nextInt(victims.length()), victim);
    return victim;
  }

  /** Changes the state only if it succeeds. The options are left to the Cleaner. */
  private float step(OrtSession session, float[][] window, float[][][] state) throws OrtException {
    try (OnnxTensor audio = exposed(tensor(window));
        OnnxTensor rate = exposed(tensor(16000L));
        OnnxTensor before = exposed(tensor(state));
        OrtSession.Result result =
            exposed(
                session.run(
                    Map.of("input", audio, "sr", rate, "state", before),
                    exposed(new OrtSession.RunOptions())))) {
      float probability = ((float[][]) result.get(0).getValue())[0][0];
      System.arraycopy(exposed(result.get(1)).getValue(), 0, state, 0, state.length);
      return probability;
    }
  }

  private void stream() throws OrtException {
    var state = new float[2][1][128];
    for (int step = 0; step < STEPS; ) {
      try {
        OrtSession session = sessions.get(ThreadLocalRandom.current().nextInt(sessions.length()));
        float found = step(session, windows[step], state);
        if (found != expected[step]) {
          throw new AssertionError("step " + step + " gave " + found + ", not " + expected[step]);
        }
        answers.increment();
        step++;
      } catch (IllegalStateException closed) {
        refusals.increment();
      }
    }
  }

  private void closeSomething() throws Exception {
    var random = ThreadLocalRandom.current();
    try {
      if (random.nextInt(50) == 0) {
        int slot = random.nextInt(sessions.length());
        OrtSession next = load(slot);
        sessions.getAndSet(slot, next).close();
        closedSessions.increment();
      }
      for (int i = 0; i < 8; i++) {
        victims.get(random.nextInt(victims.length())).close();
      }
    } catch (IllegalStateException closedTwice) {
      // Options refuse a second close.
    }
    Thread.sleep(1);
  }

  private static void repeat(Transcript.Action action) {
    new Thread(
            () -> {
              try {
                while (true) {
                  action.run();
                }
              } catch (Exception | Error e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
              }
            })
        .start();
  }

  static long residentMegabytes() throws IOException {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.replaceFirst("(?s).*VmRSS:\\s*(\\d+).*", "$1")) >> 10;
  }

  public static void main(String[] arguments) throws Exception {
    var soak = new Soak(arguments[0]);
    for (int i = 0; i < soak.victims.length(); i++) {
      soak.victims.set(i, () -> {});
    }
    for (int i = 0; i < STREAMS; i++) {
      repeat(soak::stream);
    }
    repeat(soak::closeSomething);
    repeat(soak::closeSomething);

    var resident = new long[10];
    // On a busy machine it goes on until it has tested something.
    while (soak.closedSessions.sum() == 0 || soak.refusals.sum() == 0 || resident[0] == 0) {
      for (int tenth = 0; tenth < resident.length; tenth++) {
        Thread.sleep(Long.parseLong(arguments[1]) * 100);
        resident[tenth] = residentMegabytes();
      }
    }
    long firstHalf = Arrays.stream(resident, 0, 5).max().orElseThrow();
    long secondHalf = Arrays.stream(resident, 5, 10).min().orElseThrow();
    System.out.printf(
        "%s: %s right answers, %s refusals, %s sessions closed; resident MB: %s%n",
        secondHalf <= firstHalf + MEGABYTES_OF_NOISE && resident[9] <= 2 * firstHalf
            ? "passed"
            : "memory grew",
        soak.answers,
        soak.refusals,
        soak.closedSessions,
        Arrays.toString(resident));
    System.exit(0);
  }
}
