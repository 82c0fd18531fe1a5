package ferrule.tests;

import static ferrule.tests.Transcript.ENV;
import static ferrule.tests.Transcript.run;
import static ferrule.tests.Transcript.tensor;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtException.OrtErrorCode;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.OrtSession.SessionOptions;
import ferrule.internal.Handle;
import ferrule.internal.Library;
import ferrule.internal.Native;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Each way that native code can fail. Where Java checks first, the test goes round it. */
class NativeErrorsTest {
  private static final long[] ONE = {1};

  @BeforeAll
  static void load() {
    Library.load();
  }

  private static void assertFails(OrtErrorCode code, String text, Executable call) {
    OrtException failure = assertThrows(OrtException.class, call);
    assertEquals(code, failure.getCode(), failure.getMessage());
    assertTrue(failure.getMessage().contains(text), failure.getMessage());
  }

  private static void assertRefused(String text, Executable call) {
    assertFails(OrtErrorCode.ORT_INVALID_ARGUMENT, text, call);
  }

  private static Handle adopt(long id) {
    return Handle.adopt(id, "test");
  }

  @Test
  void theEnginesErrorsKeepTheirCodeAndTheirText() throws Exception {
    byte[] vector = Models.tensor(Models.FLOAT, 2);
    assertFails(OrtErrorCode.ORT_NO_SUCHFILE, "没有😀.onnx", () -> ENV.createSession("没有😀.onnx"));
    assertFails(
        OrtErrorCode.ORT_INVALID_PROTOBUF, "", () -> ENV.createSession(new byte[] {-1, -1}));
    assertFails(
        OrtErrorCode.ORT_INVALID_GRAPH,
        "Nope",
        () -> ENV.createSession(Models.unary("Nope", vector, vector)));
    assertRefused("Invalid rank", () -> run(Models.scale(), tensor(1f)));
    assertFails(
        OrtErrorCode.ORT_NOT_IMPLEMENTED,
        "blocks",
        () -> run(Models.identity(Models.sparse(Models.FLOAT, 2, 2)), ValuesTest.blocks()));
  }

  @Test
  void limitsAreErrors() throws Exception {
    var ones = new long[17];
    Arrays.fill(ones, 1);
    assertFails(
        OrtErrorCode.ORT_FAIL,
        "16",
        () -> OnnxTensor.createTensor(ENV, FloatBuffer.allocate(1), ones));
    assertFails(
        OrtErrorCode.ORT_FAIL,
        "cannot allocate",
        () -> Native.newTensor(Models.FLOAT, new long[] {1L << 46}));
    try (var options = new SessionOptions()) {
      assertRefused("whole number", () -> options.addConfigEntry("ferrule.memory_limit", "much"));
      options.addConfigEntry("ferrule.memory_limit", "4000000");
      try (OrtSession session = ENV.createSession(Models.scale(), options)) {
        assertFails(
            OrtErrorCode.ORT_FAIL,
            "memory limit",
            () -> session.run(Map.of("x", tensor(new float[1 << 21]))));
      }
    }
  }

  @Test
  void nullIsNeverDereferenced() throws Exception {
    try (var options = new SessionOptions()) {
      assertThrows(NullPointerException.class, () -> options.setLoggerId(null));
      assertThrows(NullPointerException.class, () -> options.addConfigEntry("key", null));
    }
    assertThrows(NullPointerException.class, () -> tensor(new String[] {"a", null, "c"}));
    assertThrows(
        NullPointerException.class, () -> OnnxTensor.createTensor(ENV, (String[]) null, ONE));
    assertThrows(NullPointerException.class, () -> Native.describe(null));
    assertThrows(NullPointerException.class, () -> Native.copyArray(Models.FLOAT, ONE, null, 0));
    assertThrows(
        NullPointerException.class, () -> Native.borrowBuffer(Models.FLOAT, ONE, null, 0, 4));
  }

  @Test
  void textThatWouldBeCutShortIsRefused() {
    assertRefused("U+0000", () -> ENV.createSession("model.onnx\0.txt"));
  }

  @Test
  void memoryIsNeverOverrun() throws Exception {
    assertRefused("", () -> OnnxTensor.createTensor(ENV, new String[] {"a"}, new long[] {2}));
    assertRefused("bytes from offset", () -> Native.copyArray(Models.FLOAT, ONE, new float[1], 1));
    assertRefused("bytes from offset", () -> Native.copyArray(Models.FLOAT, ONE, new float[1], -1));
    assertRefused("array of numbers", () -> Native.copyArray(Models.FLOAT, ONE, "text", 0));
    assertRefused("strings", () -> Native.copyArray(Models.STRING, ONE, new byte[64], 0));
    assertRefused(
        "bytes from offset",
        () -> Native.borrowBuffer(Models.FLOAT, ONE, ByteBuffer.allocateDirect(3), 0, 1));
    assertRefused(
        "direct", () -> Native.borrowBuffer(Models.FLOAT, ONE, ByteBuffer.allocate(4), 0, 1));
    Handle tensor = adopt(Native.newTensor(Models.FLOAT, new long[] {2}));
    assertRefused("bytes from offset", () -> Native.readArray(tensor, new float[1]));
    long[] bytes = {1, 1, 0, 2, 1, 1};
    long[] floats = {4, 1, 0, 2, 1, 1};
    assertRefused(
        "do not lie within",
        () -> Native.movePixels(new byte[4], bytes, tensor, floats, true, 2, 2, new float[2]));
    assertRefused(
        "weights",
        () -> Native.movePixels(new byte[4], bytes, tensor, floats, true, 2, 1, new float[1]));
  }

  @Test
  void aValueOfAnotherKindIsRefused() throws Exception {
    Handle numbers = adopt(Native.newTensor(Models.FLOAT, ONE));
    assertRefused("expected an OrtSession, found an OrtValue", () -> Native.metadata(numbers));
    assertRefused("did not make", () -> Native.describe(adopt(12345)));
    assertRefused("strings", () -> Native.view(adopt(Native.newTensor(Models.STRING, ONE))));
    assertRefused("sparse", () -> Native.sparsePart(numbers, 0));
    assertFails(OrtErrorCode.ORT_FAIL, "strings", () -> Native.readStrings(numbers));
    assertFails(OrtErrorCode.ORT_FAIL, "sequence or map", () -> Native.item(numbers, 0));
    // The standard library's own exception.
    assertFails(OrtErrorCode.ORT_FAIL, "", () -> Native.newSparse(1, ONE, new Handle[0]));
    numbers.close();
    assertThrows(IllegalStateException.class, () -> Native.describe(numbers));
  }

  @Test
  void whatNativeCodeCannotAllocateIsAnOutOfMemoryError() throws Exception {
    // A false unit makes a tensor that no buffer can describe. Its memory is never touched.
    Handle huge =
        adopt(
            Native.borrowBuffer(
                Models.UINT8, new long[] {1L << 32}, ByteBuffer.allocateDirect(8), 0, 1 << 30));
    assertThrows(OutOfMemoryError.class, () -> Native.view(huge));
  }

  /** Runs out of heap at every stage of conversions in both directions. */
  static final class Starved {
    public static void main(String[] arguments) throws Exception {
      var strings = new String[64];
      Arrays.fill(strings, "é".repeat(4096));
      OrtSession session = ENV.createSession(Models.pair(Models.STRING));
      var ballast = new ArrayList<byte[]>(4096);
      int failures = -1;
      for (boolean isDone = false; !isDone; ) {
        try (OnnxTensor x = tensor(strings);
            OrtSession.Result result = session.run(Map.of("x", x))) {
          var items = (List<?>) result.get(0).getValue();
          isDone =
              Arrays.equals(strings, (String[]) ((OnnxTensor) items.get(1)).getValue())
                  && failures > 0;
          // The first round loads the classes. Then the heap is filled, and given back bit by bit.
          for (failures = Math.max(failures, 0); !isDone; ) {
            ballast.add(new byte[1 << 14]);
          }
        } catch (OutOfMemoryError e) {
          ballast.remove(ballast.size() - 1);
          failures++;
        }
      }
      ballast.clear();
      System.out.println(failures);
    }
  }

  @Test
  void aFullHeapInTheMiddleOfAConversionIsOneError() throws Exception {
    List<String> lines =
        Jvm.run(List.of(Jvm.FERRULE), "-Xmx12m", "-XX:+UseSerialGC", Starved.class.getName());
    assertTrue(Integer.parseInt(lines.get(0)) > 5, lines.get(0));
  }

  /** Uses the deepest model that ferrule allows, with the least stack that native code is given. */
  static final class Overflowing {
    private static void descend(Transcript.Action action) throws Exception {
      try {
        descend(action);
      } catch (StackOverflowError e) {
        action.run();
      }
    }

    public static void main(String[] arguments) throws Exception {
      byte[] model = Models.nestedLoops(31);
      OrtSession session = ENV.createSession(model);
      var inputs = Map.of("x", tensor(1L));
      // The first round loads the classes.
      ENV.createSession(model).run(inputs).close();
      descend(() -> session.run(inputs).close());
      descend(() -> ENV.createSession(model).close());
    }
  }

  @Test
  void aNearlyFullStackIsAnErrorAndNoCrash() throws Exception {
    Jvm.run(List.of(Jvm.FERRULE), Overflowing.class.getName());
  }
}
