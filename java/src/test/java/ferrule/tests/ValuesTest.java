package ferrule.tests;

import static ferrule.tests.Models.FLOAT;
import static ferrule.tests.Transcript.ENV;
import static ferrule.tests.Transcript.run;
import static ferrule.tests.Transcript.tensor;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxSparseTensor;
import ai.onnxruntime.OnnxSparseTensor.BlockSparseTensor;
import ai.onnxruntime.OnnxSparseTensor.CSRCTensor;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtModelCompilationOptions;
import ai.onnxruntime.OrtModelCompilationOptions.OrtCompileApiFlags;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.OrtSession.SessionOptions;
import ai.onnxruntime.TensorInfo;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.EnumSet;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What the {@link Transcript} cannot cover, since ONNX Runtime fails at it or lacks it. */
class ValuesTest {
  private static final long[] TWO = {2};

  static OnnxSparseTensor blocks() throws OrtException {
    return OnnxSparseTensor.createSparseTensor(
        ENV,
        new BlockSparseTensor(
            IntBuffer.allocate(2),
            new long[] {2, 1},
            FloatBuffer.allocate(4),
            new long[] {2, 2, 1},
            new long[] {2, 2},
            OnnxJavaType.FLOAT,
            4));
  }

  @Test
  void anyUnicodeSurvives() throws Exception {
    String[] strings = {"😀 and 𝄞", "a\0b", "", "\ufeff\uffff"};
    OnnxTensor y =
        (OnnxTensor)
            run(Models.identity(Models.tensor(Models.STRING, "名😀")), tensor(strings)).get(0);
    assertArrayEquals(strings, (String[]) y.getValue());
    try (OrtSession session = ENV.createSession(Models.identity(Models.tensor(FLOAT, "名😀")))) {
      assertArrayEquals(
          new String[] {"名😀"},
          ((TensorInfo) session.getInputInfo().get("x").getInfo()).getDimensionNames());
    }
  }

  @Test
  void aBufferInTheOtherByteOrderIsSharedAndReadRight() throws Exception {
    ByteOrder other =
        ByteOrder.nativeOrder() == ByteOrder.BIG_ENDIAN
            ? ByteOrder.LITTLE_ENDIAN
            : ByteOrder.BIG_ENDIAN;
    FloatBuffer buffer = ByteBuffer.allocateDirect(8).order(other).asFloatBuffer();
    OnnxTensor both = OnnxTensor.createTensor(ENV, buffer, TWO);
    buffer.put(1, 3);
    try (OrtSession session = ENV.createSession(Models.scale())) {
      session.run(Map.of("x", both), Map.of("y", both));
    }
    assertEquals(6, buffer.get(1));
  }

  @Test
  void bytesOfAnyBufferAndAlignmentHoldAnyType() throws Exception {
    for (ByteBuffer bytes :
        new ByteBuffer[] {ByteBuffer.allocate(9), ByteBuffer.allocateDirect(9)}) {
      bytes.order(ByteOrder.nativeOrder()).putFloat(1, 1).putFloat(5, 2).position(1);
      OnnxTensor x = OnnxTensor.createTensor(ENV, bytes, TWO, OnnxJavaType.FLOAT);
      assertArrayEquals(new float[] {2, 4}, (float[]) run(Models.scale(), x).get(0).getValue());
      assertArrayEquals(
          new float[] {1, 2},
          (float[]) OnnxTensor.createTensor(ENV, bytes.asFloatBuffer(), TWO).getValue());
      assertThrows(
          OrtException.class,
          () -> OnnxTensor.createTensor(ENV, bytes, new long[] {8}, OnnxJavaType.FLOAT));
    }
  }

  @Test
  void anyByteButZeroIsTrue() throws Exception {
    OnnxTensor x =
        OnnxTensor.createTensor(ENV, ByteBuffer.wrap(new byte[] {0, 2}), TWO, OnnxJavaType.BOOL);
    assertArrayEquals(new boolean[] {false, true}, (boolean[]) x.getValue());
    assertArrayEquals(
        new int[] {0, 1}, (int[]) run(Models.cast(Models.BOOL, Models.INT32), x).get(0).getValue());
  }

  @Test
  void aShapeWhoseProductOverflowsIsRefused() {
    long[] shape = {1L << 32, 1L << 32};
    assertThrows(
        IllegalArgumentException.class,
        () -> OnnxTensor.createTensor(ENV, FloatBuffer.allocate(0), shape));
  }

  @Test
  void aSparseTensorGoesThroughAModel() throws Exception {
    byte[] model = Models.identity(Models.sparse(FLOAT, 2, 3));
    var y = (OnnxSparseTensor) run(model, rows(2, 0)).get(0);
    assertEquals(LongBuffer.wrap(new long[] {2, 3}), y.getIndicesBuffer());
    assertEquals(FloatBuffer.wrap(new float[] {7, 8}), y.getValue().getValues());
    assertThrows(OrtException.class, () -> run(model, rows(3, 0)));
  }

  private static OnnxSparseTensor rows(long... columns) throws OrtException {
    var values = FloatBuffer.wrap(new float[] {7, 8});
    return OnnxSparseTensor.createSparseTensor(
        ENV,
        new CSRCTensor(
            LongBuffer.wrap(new long[] {0, 1, 2}),
            LongBuffer.wrap(columns),
            values,
            new long[] {2, 3},
            OnnxJavaType.FLOAT,
            2));
  }

  @Test
  void anOptionalIsItsContentOrNull() throws Exception {
    byte[] maybe = Models.optional(Models.tensor(FLOAT, "n"));
    byte[] model =
        Models.model(
            Models.node("Identity", "x", "y"),
            Models.input("x", maybe),
            Models.input("z", maybe),
            Models.output("y", maybe));
    try (OrtSession session = ENV.createSession(model)) {
      assertArrayEquals(
          new long[] {-1}, ((TensorInfo) session.getInputInfo().get("x").getInfo()).getShape());
      OnnxTensor given = tensor(new float[] {1});
      assertArrayEquals(
          new float[] {1}, (float[]) session.run(Map.of("x", given)).get(0).getValue());
      try (OrtSession.Result result = session.run(Map.of("z", given))) {
        assertNull(result.get(0));
        assertTrue(result.get("y").isEmpty());
      }
    }
  }

  @Test
  void aProfileIsWritten(@TempDir Path folder) throws Exception {
    try (var options = new SessionOptions()) {
      options.enableProfiling(folder.resolve("run").toString());
      try (OrtSession session = ENV.createSession(Models.scale(), options)) {
        session.run(Map.of("x", tensor(new float[1])));
        assertTrue(session.getProfilingStartTimeInNs() > 0);
        assertTrue(Files.readString(Path.of(session.endProfiling())).contains("model_run"));
      }
    }
  }

  @Test
  void aCompiledModelRuns(@TempDir Path folder) throws Exception {
    Path model = Files.write(folder.resolve("m.onnx"), Models.scale());
    try (var options = new SessionOptions();
        var compilation = OrtModelCompilationOptions.createFromSessionOptions(ENV, options)) {
      assertThrows(OrtException.class, compilation::compileModel);
      compilation.setInputModelPath(model.toString());
      compilation.setCompilationFlags(EnumSet.of(OrtCompileApiFlags.ERROR_IF_OUTPUT_FILE_EXISTS));
      compilation.setOutputExternalInitializersPath("weights", 4);
      compilation.compileModel();
      assertThrows(OrtException.class, compilation::compileModel);
    }
    assertEquals(4, Files.size(folder.resolve("weights")));
    try (var session = ENV.createSession(folder.resolve("m_ctx.onnx").toString())) {
      var result = session.run(Map.of("x", tensor(new float[] {3})));
      assertArrayEquals(new float[] {6}, (float[]) result.get(0).getValue());
    }
  }
}
