package ferrule.tests;

import static ferrule.tests.Transcript.ENV;
import static ferrule.tests.Transcript.all;
import static ferrule.tests.Transcript.attempt;
import static ferrule.tests.Transcript.run;
import static ferrule.tests.Transcript.show;
import static ferrule.tests.Transcript.tensor;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxMap;
import ai.onnxruntime.OnnxSequence;
import ai.onnxruntime.OnnxSparseTensor;
import ai.onnxruntime.OnnxSparseTensor.BlockSparseTensor;
import ai.onnxruntime.OnnxSparseTensor.COOTensor;
import ai.onnxruntime.OnnxSparseTensor.CSRCTensor;
import ai.onnxruntime.OnnxSparseTensor.SparseTensor;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtUtil;
import ai.onnxruntime.TensorInfo;
import ai.onnxruntime.platform.Fp16Conversions;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;

/** The part of the {@link Transcript} that is about values. */
final class ValueCases {
  private ValueCases() {}

  static void print() throws Exception {
    arrays();
    buffers();
    elementTypes();
    containers();
    sparse();
    utilities();
  }

  private static long[] shape(long... sizes) {
    return sizes;
  }

  private static FloatBuffer floats(boolean isDirect, int position, int limit) {
    FloatBuffer buffer =
        isDirect
            ? ByteBuffer.allocateDirect(24).order(ByteOrder.nativeOrder()).asFloatBuffer()
            : FloatBuffer.allocate(6);
    return buffer.put(new float[] {1, 2, 3, 4, 5, 6}).position(position).limit(limit);
  }

  private static void showTensor(String name, OnnxTensor tensor) {
    show(name, () -> tensor);
    TensorInfo info = tensor.getInfo();
    show(
        name + " info",
        () -> all(info.isScalar(), info.getNumElements(), info.getDimensionNames()));
    show(name + " carrier", info::makeCarrier);
    show(name + " reference", () -> all(tensor.ownsBuffer(), tensor.getBufferRef()));
    show(name + " bytes", () -> all(tensor.getByteBuffer()));
    show(
        name + " byte order",
        () -> "" + (tensor.getByteBuffer() == null ? null : tensor.getByteBuffer().order()));
    show(name + " reals", () -> all(tensor.getFloatBuffer(), tensor.getDoubleBuffer()));
    show(
        name + " integers",
        () -> all(tensor.getShortBuffer(), tensor.getIntBuffer(), tensor.getLongBuffer()));
  }

  private static void arrays() {
    Object[] samples = {
      1.5f,
      2.5,
      (byte) -3,
      (short) 4,
      5,
      6L,
      true,
      "é",
      new float[][] {{1, 2}, {3, 4}},
      new double[] {1},
      new byte[][][] {{{1}, {-2}}},
      new short[] {1},
      new int[] {1, 2},
      new long[][] {{1}},
      new boolean[][] {{true, false}},
      new String[][] {{"a", ""}, {"ß", "日本"}},
      new Float[] {1f, 2f},
      new Long[][] {{1L}, {2L}},
      new Boolean[] {true},
      new float[1][1][1][1][1][1][1][1],
      new float[1][1][1][1][1][1][1][1][1],
      new float[0],
      new float[2][0],
      new float[0][2],
      new String[0],
      new float[][] {{1}, {2, 3}},
      new float[][][] {{{1}}, {{2}, {3}}},
      new String[][] {{"a"}, {}},
      'c',
      new Object[] {1f},
      new Object[] {new float[1]},
      List.of(1f),
      FloatBuffer.allocate(1)
    };
    for (int i = 0; i < samples.length; i++) {
      String name = "array " + i + " " + samples[i].getClass().getSimpleName();
      Object sample = samples[i];
      attempt(name, () -> showTensor(name, tensor(sample)));
    }
    show("null array", () -> tensor(null));
    show("null row", () -> tensor(new float[][] {{1}, null}));
    String[] words = {"a", "b", "c", "d"};
    show("strings", () -> OnnxTensor.createTensor(ENV, words, shape(2, 2)));
    show("one string", () -> OnnxTensor.createTensor(ENV, new String[] {"a"}, shape()));
    show("no strings", () -> OnnxTensor.createTensor(ENV, new String[0], shape(0)));
  }

  private static void buffers() throws Exception {
    for (boolean isDirect : new boolean[] {false, true}) {
      int[][] windows = {{0, 6}, {2, 6}, {0, 4}, {1, 5}, {6, 6}, {3, 6}, {0, 0}};
      for (int[] window : windows) {
        for (long[] shape : List.of(shape(2, 2), shape(6), shape(-2, -2))) {
          FloatBuffer buffer = floats(isDirect, window[0], window[1]);
          String name =
              "buffer "
                  + isDirect
                  + " "
                  + window[0]
                  + " "
                  + window[1]
                  + " "
                  + Arrays.toString(shape);
          show(
              name,
              () -> {
                OnnxTensor tensor = OnnxTensor.createTensor(ENV, buffer, shape);
                return all(
                    tensor.getFloatBuffer(),
                    tensor.getBufferRef(),
                    tensor.ownsBuffer(),
                    buffer.position());
              });
        }
      }
      FloatBuffer buffer = floats(isDirect, 0, 6);
      OnnxTensor tensor = OnnxTensor.createTensor(ENV, buffer, shape(6));
      buffer.put(0, 10);
      ((FloatBuffer) tensor.getBufferRef().orElseThrow()).put(1, 20);
      show(
          "shared " + isDirect,
          () -> all(tensor, buffer.get(1), tensor.getBufferRef().get() == buffer));
      show(
          "read-only " + isDirect,
          () -> OnnxTensor.createTensor(ENV, buffer.asReadOnlyBuffer(), shape(6)));
      tensor.close();
      attempt("second close " + isDirect, tensor::close);
      show(
          "closed form " + isDirect,
          () -> all(tensor.toString(), tensor.isClosed(), tensor.getInfo()));
      show("closed value " + isDirect, tensor::getValue);
      show("closed buffer " + isDirect, tensor::getFloatBuffer);
      show("closed bytes " + isDirect, tensor::getByteBuffer);
      show("closed reference " + isDirect, tensor::getBufferRef);
    }
    showTensor("empty", OnnxTensor.createTensor(ENV, FloatBuffer.allocate(0), shape(2, 0, 3)));
    showTensor("scalar", OnnxTensor.createTensor(ENV, LongBuffer.wrap(new long[] {3}), shape()));
    showTensor(
        "rank 9",
        OnnxTensor.createTensor(ENV, IntBuffer.allocate(1), shape(1, 1, 1, 1, 1, 1, 1, 1, 1)));
    show("four times too many", () -> OnnxTensor.createTensor(ENV, floats(false, 0, 4), shape(1)));
    show(
        "doubles",
        () ->
            OnnxTensor.createTensor(
                ENV, DoubleBuffer.wrap(new double[] {1, 2}, 1, 1).slice(), shape(1)));
    show("bytes", () -> OnnxTensor.createTensor(ENV, ByteBuffer.wrap(new byte[] {-1}), shape(1)));
    show(
        "shorts", () -> OnnxTensor.createTensor(ENV, ShortBuffer.wrap(new short[] {-1}), shape(1)));
  }

  private static void elementTypes() {
    ByteBuffer bytes = ByteBuffer.allocateDirect(8).put(new byte[] {1, 0, 0, 1, 0, 1, 1, 0}).flip();
    for (OnnxJavaType type : OnnxJavaType.values()) {
      long[] shape = shape(8 / Math.max(type.size, 1));
      attempt(
          "bytes as " + type,
          () -> showTensor("bytes as " + type, OnnxTensor.createTensor(ENV, bytes, shape, type)));
      if (type.size == 2) {
        show(
            "shorts as " + type,
            () ->
                OnnxTensor.createTensor(
                    ENV, ShortBuffer.wrap(new short[] {0x3c00}), shape(), type));
      }
    }
    show(
        "odd bytes",
        () ->
            OnnxTensor.createTensor(
                ENV, ByteBuffer.allocateDirect(5), shape(1), OnnxJavaType.FLOAT));
    show(
        "shorts as floats",
        () -> OnnxTensor.createTensor(ENV, ShortBuffer.allocate(2), shape(2), OnnxJavaType.FLOAT));
    for (int type : new int[] {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 16, 17}) {
      byte[] model = Models.cast(Models.INT32, type);
      attempt(
          "cast " + type,
          () ->
              showTensor(
                  "cast " + type, (OnnxTensor) run(model, tensor(new int[] {0, 200})).get(0)));
    }
  }

  private static void containers() throws Exception {
    show("pair", () -> run(Models.pair(Models.FLOAT), tensor(new float[] {1, 2})));
    show("pair of strings", () -> run(Models.pair(Models.STRING), tensor(new String[] {"é"})));
    for (int key : new int[] {Models.INT64, Models.STRING}) {
      var result = run(Models.zipMap(key), tensor(new float[][] {{1, 2}, {3, 4}}));
      show("maps " + key, () -> result);
      var sequence = (OnnxSequence) result.get(0);
      var map = (OnnxMap) sequence.getValue().get(1);
      show("list changes " + key, () -> sequence.getValue().remove(0));
      show("map changes " + key, () -> map.getValue().remove("b"));
      show(
          "sequence info " + key,
          () ->
              all(
                  sequence.getInfo().sequenceType,
                  sequence.getInfo().length,
                  sequence.getInfo().mapInfo));
      result.close();
      show(
          "map after its sequence " + key,
          () -> all(map, map.size(), sequence.isClosed(), sequence.toString()));
      show("closed sequence " + key, sequence::getValue);
      map.close();
      show("closed map " + key, map::getValue);
    }
    show(
        "no maps",
        () ->
            run(
                Models.zipMap(Models.INT64),
                OnnxTensor.createTensor(ENV, FloatBuffer.allocate(0), shape(0, 2))));
  }

  private static void showSparse(String name, Callable<SparseTensor<?>> parts) {
    attempt(
        name,
        () -> {
          show(name + " parts", parts::call);
          OnnxSparseTensor tensor = OnnxSparseTensor.createSparseTensor(ENV, parts.call());
          show(name, () -> tensor);
          show(
              name + " values",
              () ->
                  all(
                      tensor.getSparseTensorType(),
                      tensor.getValuesShape(),
                      tensor.getValuesBuffer()));
          show(name + " indices", () -> all(tensor.getIndicesShape(), tensor.getIndicesBuffer()));
          show(name + " inner shape", tensor::getInnerIndicesShape);
          show(name + " inner", tensor::getInnerIndicesBuffer);
          tensor.close();
          show(name + " closed", tensor::getValuesBuffer);
        });
  }

  private static LongBuffer longs(long... values) {
    return LongBuffer.wrap(values);
  }

  private static void sparse() {
    OnnxJavaType real = OnnxJavaType.FLOAT;
    long[] dense = shape(2, 4);
    showSparse(
        "offsets", () -> new COOTensor(longs(1, 5), shape(2), floats(false, 0, 2), dense, real, 2));
    showSparse(
        "coordinates",
        () -> new COOTensor(longs(0, 1, 1, 2), shape(2, 2), floats(true, 1, 3), dense, real, 2));
    showSparse(
        "rows",
        () -> new CSRCTensor(longs(0, 1, 2), longs(3, 0), floats(false, 0, 2), dense, real, 2));
    showSparse(
        "blocks",
        () ->
            new BlockSparseTensor(
                IntBuffer.wrap(new int[] {0, 1}),
                shape(2, 1),
                floats(false, 0, 4),
                shape(2, 2, 1),
                dense,
                real,
                4));
    showSparse(
        "halves",
        () ->
            new COOTensor(
                longs(1),
                shape(1),
                ShortBuffer.wrap(new short[] {0x3c00}),
                dense,
                OnnxJavaType.FLOAT16,
                1));
    showSparse(
        "sparse longs",
        () -> new COOTensor(longs(1), shape(1), longs(9), dense, OnnxJavaType.INT64, 1));
    showSparse(
        "wrong count",
        () -> new COOTensor(longs(1, 5), shape(2), floats(false, 0, 3), dense, real, 2));
    showSparse(
        "wrong indices",
        () -> new COOTensor(longs(1, 5, 6), shape(2), floats(false, 0, 2), dense, real, 2));
    showSparse(
        "wrong index rank",
        () -> new COOTensor(longs(1, 5), shape(2, 1, 1), floats(false, 0, 2), dense, real, 2));
    showSparse(
        "wrong index count",
        () -> new COOTensor(longs(1, 5, 6), shape(3), floats(false, 0, 2), dense, real, 2));
    showSparse(
        "wrong rows",
        () -> new CSRCTensor(longs(0, 2), longs(3, 0), floats(false, 0, 2), dense, real, 2));
    showSparse(
        "wrong columns",
        () -> new CSRCTensor(longs(0, 1, 2), longs(3), floats(false, 0, 2), dense, real, 2));
    showSparse(
        "wrong blocks",
        () ->
            new BlockSparseTensor(
                IntBuffer.allocate(2), shape(2, 1), floats(false, 0, 4), shape(4), dense, real, 4));
    showSparse(
        "wrong block indices",
        () ->
            new BlockSparseTensor(
                IntBuffer.allocate(2),
                shape(2),
                floats(false, 0, 4),
                shape(2, 2, 1),
                dense,
                real,
                4));
    showSparse(
        "sparse strings",
        () -> new COOTensor(longs(1), shape(1), longs(9), dense, OnnxJavaType.STRING, 1));
  }

  private static void utilities() {
    for (long[] shape :
        List.of(
            shape(),
            shape(4),
            shape(2, 2),
            shape(3),
            shape(2, 0),
            shape(-1, 4),
            shape(1L << 32),
            new long[] {1, 1, 1, 1, 1, 1, 1, 1, 4})) {
      String name = Arrays.toString(shape);
      show("transform " + name, () -> OrtUtil.transformShape(shape));
      show(
          "widen " + name,
          () ->
              OrtUtil.transformShape(Arrays.stream(shape).mapToInt(size -> (int) size).toArray()));
      show("count " + name, () -> OrtUtil.elementCount(shape));
      show("validate " + name, () -> OrtUtil.validateShape(shape));
      show("new " + name, () -> all(OrtUtil.newStringArray(shape), OrtUtil.newShortArray(shape)));
      show("reshape " + name, () -> OrtUtil.reshape(new int[] {1, 2, 3, 4}, shape));
    }
    show("flatten", () -> OrtUtil.flattenString(new String[][] {{"a"}, {"b", "c"}}));
    show("flatten numbers", () -> OrtUtil.flattenString(new Integer[] {1}));
    show(
        "info of a buffer",
        () -> TensorInfo.constructFromBuffer(floats(false, 0, 6), shape(3, 2), OnnxJavaType.FLOAT));
    show("info of an array", () -> TensorInfo.constructFromJavaArray(new long[2][3]));
    long widened = 0;
    long narrowed = 0;
    for (int bits = 0; bits < 1 << 16; bits++) {
      widened = widened * 31 + Float.floatToIntBits(Fp16Conversions.fp16ToFloat((short) bits));
      widened = widened * 31 + Float.floatToIntBits(Fp16Conversions.bf16ToFloat((short) bits));
      for (int low : new int[] {0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001}) {
        float value = Float.intBitsToFloat(bits << 16 | low);
        if (!Float.isNaN(value)) {
          narrowed = narrowed * 31 + Fp16Conversions.floatToFp16(value);
          narrowed = narrowed * 31 + Fp16Conversions.floatToBf16(value);
        }
      }
    }
    var sums = all(widened, narrowed);
    show("16-bit floats", () -> sums);
    show(
        "NaN",
        () -> all(Fp16Conversions.floatToFp16(Float.NaN), Fp16Conversions.floatToBf16(Float.NaN)));
    FloatBuffer source = floats(false, 1, 3);
    ShortBuffer halves = Fp16Conversions.convertFloatBufferToFp16Buffer(source);
    ShortBuffer brains = Fp16Conversions.convertFloatBufferToBf16Buffer(source);
    show("to 16 bits", () -> all(halves, brains, source, halves.get(1), brains.get(1)));
    show(
        "from 16 bits",
        () ->
            all(
                Fp16Conversions.convertFp16BufferToFloatBuffer(halves),
                Fp16Conversions.convertBf16BufferToFloatBuffer(brains).get(1),
                halves));
  }
}
