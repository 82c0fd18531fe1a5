package ferrule.tests;

import static ferrule.tests.Transcript.ENV;
import static ferrule.tests.Transcript.run;
import static ferrule.tests.Transcript.tensor;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.OrtSession.RunOptions;
import ai.onnxruntime.OrtSession.SessionOptions;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledForJreRange;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.JRE;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

class LifetimeTest {
  static void collectUntil(BooleanSupplier isDone) throws InterruptedException {
    for (int attempt = 0; attempt < 500 && !isDone.getAsBoolean(); attempt++) {
      System.gc();
      Thread.sleep(20);
    }
  }

  static FloatBuffer direct(float... values) {
    return ByteBuffer.allocateDirect(4 * values.length)
        .order(ByteOrder.nativeOrder())
        .asFloatBuffer()
        .put(values)
        .flip();
  }

  /** Returns once the run is in native code, or over. */
  private static <T> FutureTask<T> start(Callable<T> run) {
    var task = new FutureTask<>(run);
    var thread = new Thread(task);
    thread.start();
    while (!task.isDone() && !isInRun(thread)) {
      Thread.yield();
    }
    return task;
  }

  private static boolean isInRun(Thread thread) {
    return Arrays.stream(thread.getStackTrace())
        .anyMatch(frame -> frame.isNativeMethod() && frame.getMethodName().equals("run"));
  }

  @Test
  void aRunFinishesThoughEverythingIsClosedUnderIt() throws Exception {
    int finished = 0;
    // A close can still win the race with the start of the call, which is the other allowed
    // outcome.
    for (int attempt = 0; attempt < 20 && finished == 0; attempt++) {
      OrtSession session = ENV.createSession(Models.count());
      OnnxTensor turns = tensor(1_000_000L);
      var options = new RunOptions();
      var running = start(() -> session.run(Map.of("x", turns), options).get(0).getValue());
      session.close();
      turns.close();
      options.close();
      try {
        assertEquals(999_999L, running.get());
        finished++;
      } catch (ExecutionException e) {
        assertInstanceOf(IllegalStateException.class, e.getCause());
      }
    }
    assertEquals(1, finished);
  }

  @Test
  void anotherThreadStopsARun() throws Exception {
    try (OrtSession session = ENV.createSession(Models.count());
        var options = new RunOptions()) {
      var running = start(() -> session.run(Map.of("x", tensor(Long.MAX_VALUE)), options));
      options.setTerminate(true);
      assertTrue(
          assertThrows(ExecutionException.class, running::get)
              .getMessage()
              .contains("terminate flag"));
    }
  }

  @Test
  void whatIsClosedBeforeUseIsRefused() throws Exception {
    OrtSession session = ENV.createSession(Models.scale());
    var inputs = Map.of("x", tensor(new float[] {1}));
    OnnxTensor closed = tensor(new float[] {1});
    closed.close();
    var runOptions = new RunOptions();
    runOptions.close();
    var options = new SessionOptions();
    assertThrows(IllegalStateException.class, () -> options.addInitializer("w", closed));
    options.close();
    assertThrows(IllegalStateException.class, () -> ENV.createSession(Models.scale(), options));
    assertThrows(IllegalStateException.class, () -> session.run(Map.of("x", closed)));
    assertThrows(IllegalStateException.class, () -> session.run(inputs, Map.of("y", closed)));
    assertThrows(IllegalStateException.class, () -> session.run(inputs, runOptions));
    assertThrows(IllegalStateException.class, closed::getBufferRef);
    session.close();
    assertThrows(IllegalStateException.class, session::getMetadata);
    assertThrows(IllegalStateException.class, session::endProfiling);
  }

  @Test
  void anOutputOutlivesItsSessionAndSharesNothingWithAnInput() throws Exception {
    FloatBuffer buffer = direct(1, 2);
    OnnxTensor x = OnnxTensor.createTensor(ENV, buffer, new long[] {2});
    OrtSession.Result result = run(Models.identity(Models.tensor(Models.FLOAT, 2)), x);
    x.close();
    buffer.put(0, 9);
    assertArrayEquals(new float[] {1, 2}, (float[]) result.get(0).getValue());
  }

  @Test
  void aBufferKeepsItsMemoryAlive() throws Exception {
    var values = new float[1 << 16];
    Arrays.fill(values, 7);
    FloatBuffer slice;
    try (OnnxTensor tensor = tensor(values)) {
      slice = ((FloatBuffer) tensor.getBufferRef().orElseThrow()).slice();
    }
    for (int round = 0; round < 3; round++) {
      System.gc();
      // Freed memory of this size would be taken again, and zeroed.
      tensor(new float[values.length]).close();
    }
    assertEquals(FloatBuffer.wrap(values), slice);
  }

  @Test
  void optionsKeepTheBufferOfAnInitializerAlive() throws Exception {
    try (var options = new SessionOptions()) {
      try (OnnxTensor weight = OnnxTensor.createTensor(ENV, direct(5), new long[] {1})) {
        options.addInitializer("w", weight);
      }
      for (int round = 0; round < 3; round++) {
        System.gc();
        direct(0);
      }
      try (OrtSession session = ENV.createSession(Models.scale(), options)) {
        assertArrayEquals(
            new float[] {15},
            (float[]) session.run(Map.of("x", tensor(new float[] {3}))).get(0).getValue());
      }
    }
  }

  @Test
  void theCleanerFreesASessionThatIsNeverClosed(@TempDir Path folder) throws Exception {
    try (var options = new SessionOptions()) {
      // A session writes its profile when it is destroyed.
      options.enableProfiling(folder.resolve("profile").toString());
      ENV.createSession(Models.scale(), options);
    }
    collectUntil(() -> folder.toFile().list((parent, name) -> name.endsWith(".json")).length > 0);
    assertEquals(1, folder.toFile().list().length);
  }

  /** Forgets 2 GiB of tensors, which make almost no garbage on the heap. */
  static final class Forgetful {
    public static void main(String[] arguments) throws Exception {
      var values = new float[1 << 20];
      long most = 0;
      for (int i = 0; i < 512; i++) {
        tensor(values);
        most = Math.max(most, Soak.residentMegabytes());
      }
      System.out.println(most);
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void tensorsThatAreNeverClosedDoNotPileUp() throws Exception {
    long megabytes =
        Long.parseLong(Jvm.run(List.of(Jvm.FERRULE), "-Xmn256m", Forgetful.class.getName()).get(0));
    assertTrue(megabytes < 1400, megabytes + " MB");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void threadsStreamWhileOthersCloseAndTheJvmExits() throws Exception {
    List<String> lines =
        Jvm.run(
            List.of(Jvm.FERRULE),
            "-Xms64m",
            "-Xmx64m",
            "-XX:+AlwaysPreTouch",
            Soak.class.getName(),
            Jvm.silero(),
            System.getProperty("soak", "5"));
    lines.forEach(System.out::println);
    assertTrue(lines.get(lines.size() - 1).startsWith("passed"));
  }

  @Test
  @EnabledForJreRange(min = JRE.JAVA_22)
  void aMemorySegmentIsSharedUntilItsArenaCloses() throws Exception {
    // By reflection, since the tests are compiled for Java 11.
    Class<?> arenas = Class.forName("java.lang.foreign.Arena");
    var arena = (AutoCloseable) arenas.getMethod("ofShared").invoke(null);
    // Large enough that freeing it unmaps it.
    Object segment = arenas.getMethod("allocate", long.class).invoke(arena, 40L << 20);
    var bytes =
        (ByteBuffer)
            Class.forName("java.lang.foreign.MemorySegment")
                .getMethod("asByteBuffer")
                .invoke(segment);
    bytes.order(ByteOrder.nativeOrder());
    OnnxTensor x = OnnxTensor.createTensor(ENV, bytes.asFloatBuffer().limit(2), new long[] {2});
    OnnxTensor y =
        OnnxTensor.createTensor(
            ENV, bytes.position(8).limit(16), new long[] {2}, OnnxJavaType.FLOAT);
    try (OrtSession session = ENV.createSession(Models.scale())) {
      bytes.putFloat(4, 21);
      session.run(Map.of("x", x), Map.of("y", y));
      assertEquals(42, bytes.getFloat(12));
      assertArrayEquals(new float[] {0, 42}, (float[]) y.getValue());

      arena.close();
      assertThrows(IllegalStateException.class, x::getValue);
      assertThrows(IllegalStateException.class, () -> session.run(Map.of("x", x)));
      assertThrows(
          IllegalStateException.class,
          () -> session.run(Map.of("x", tensor(new float[2])), Map.of("y", y)));
    }
  }

  @Test
  void aReadOnlyBufferIsNotWritten() throws Exception {
    OnnxTensor y = OnnxTensor.createTensor(ENV, direct(0).asReadOnlyBuffer(), new long[] {1});
    try (OrtSession session = ENV.createSession(Models.scale())) {
      assertThrows(OrtException.class, () -> session.run(Map.of("x", y), Set.of(), Map.of("y", y)));
    }
  }
}
