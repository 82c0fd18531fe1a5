package ai.onnxruntime;

import ferrule.internal.Handle;
import ferrule.internal.Library;
import ferrule.internal.Native;
import java.nio.Buffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * A sparse tensor. It holds a copy of its values and indices, and its getters copy them again. A
 * model takes the COO and CSR formats, and gives COO.
 */
public final class OnnxSparseTensor extends OnnxTensorLike {
  /** The ways to say where the values lie. */
  public enum SparseTensorType {
    UNDEFINED(0),
    COO(1),
    CSRC(2),
    BLOCK_SPARSE(4);

    public final int value;

    SparseTensorType(int value) {
      this.value = value;
    }

    public static SparseTensorType mapFromInt(int value) {
      return Enums.find(UNDEFINED, type -> type.value == value);
    }
  }

  // The parts, as native code numbers them.
  private static final int VALUES = 0;
  private static final int FIRST_INDICES = 1;
  private static final int OUTER_INDICES = 2;

  private final SparseTensorType format;

  OnnxSparseTensor(Handle handle, TensorInfo info, SparseTensorType format) {
    super(TensorMemory.of(handle, info));
    this.format = format;
  }

  public static <T extends Buffer> OnnxSparseTensor createSparseTensor(
      OrtEnvironment env, SparseTensor<T> tensor) throws OrtException {
    Library.load();
    TensorInfo info = TensorInfo.constructFromSparseTensor(tensor);
    SparseTensorType format = tensor.getSparsityType();
    List<TensorMemory> parts = new ArrayList<>(3);
    try {
      parts.add(TensorMemory.ofBuffer(tensor.getValues(), tensor.getValuesShape(), info.type));
      if (format == SparseTensorType.CSRC) {
        CSRCTensor rows = (CSRCTensor) tensor;
        parts.add(
            TensorMemory.ofBuffer(
                rows.getInnerIndices(), rows.getInnerIndicesShape(), OnnxJavaType.INT64));
      }
      parts.add(
          TensorMemory.ofBuffer(
              tensor.getIndices(), tensor.getIndicesShape(), tensor.getIndicesType()));
      Handle[] handles = parts.stream().map(TensorMemory::forReading).toArray(Handle[]::new);
      Handle sparse = TensorMemory.adopt(Native.newSparse(format.value, info.shape, handles));
      return new OnnxSparseTensor(sparse, info, format);
    } finally {
      parts.forEach(part -> part.handle.close());
    }
  }

  @Override
  public OnnxValueType getType() {
    return OnnxValueType.ONNX_TYPE_SPARSETENSOR;
  }

  public SparseTensorType getSparseTensorType() {
    return format;
  }

  @Override
  public SparseTensor<? extends Buffer> getValue() throws OrtException {
    Buffer values = getValuesBuffer();
    Buffer indices = getIndicesBuffer();
    int count = values.remaining();
    switch (format) {
      case COO:
        return new COOTensor(
            (LongBuffer) indices, getIndicesShape(), values, info.shape, info.type, count);
      case CSRC:
        return new CSRCTensor(
            (LongBuffer) indices, getInnerIndicesBuffer(), values, info.shape, info.type, count);
      default:
        return new BlockSparseTensor(
            (IntBuffer) indices,
            getIndicesShape(),
            values,
            getValuesShape(),
            info.shape,
            info.type,
            count);
    }
  }

  /** The values. The 16-bit floats come as floats. */
  public Buffer getValuesBuffer() {
    return bufferOf(VALUES);
  }

  public long[] getValuesShape() {
    return shapeOf(VALUES);
  }

  /** The indices. For CSR they are the outer ones: where each row starts. */
  public Buffer getIndicesBuffer() {
    return bufferOf(indicesPart());
  }

  public long[] getIndicesShape() {
    return shapeOf(indicesPart());
  }

  /** The column of each value, for CSR only. */
  public LongBuffer getInnerIndicesBuffer() {
    return (LongBuffer) bufferOf(innerPart());
  }

  public long[] getInnerIndicesShape() {
    return shapeOf(innerPart());
  }

  private int indicesPart() {
    return format == SparseTensorType.CSRC ? OUTER_INDICES : FIRST_INDICES;
  }

  private int innerPart() {
    if (format != SparseTensorType.CSRC) {
      throw new IllegalStateException("Only the CSRC format has inner indices, found " + format);
    }
    return FIRST_INDICES;
  }

  private OnnxTensor part(int index) {
    return (OnnxTensor) Description.adopt(Native.sparsePart(memory.handle, index));
  }

  private Buffer bufferOf(int index) {
    try (OnnxTensor part = part(index)) {
      OnnxJavaType type = part.info.type;
      return type.isHalf() ? part.getFloatBuffer() : part.copyIfOf(type.storage());
    }
  }

  private long[] shapeOf(int index) {
    try (OnnxTensor part = part(index)) {
      return part.info.getShape();
    }
  }

  @Override
  public void close() {
    memory.handle.close();
  }

  @Override
  public String toString() {
    return "OnnxSparseTensor(format=" + format + ",info=" + info + ",closed=" + isClosed() + ")";
  }

  /** The parts of a sparse tensor, in Java's buffers. */
  public abstract static class SparseTensor<T extends Buffer> {
    private final T indices;
    private final long[] indicesShape;
    private final Buffer values;
    private final long[] valuesShape;
    private final long[] denseShape;
    private final OnnxJavaType type;
    private final long numNonZero;

    SparseTensor(
        T indices,
        long[] indicesShape,
        Buffer values,
        long[] valuesShape,
        long[] denseShape,
        OnnxJavaType type,
        long numNonZero) {
      this.indices = indices;
      this.indicesShape = indicesShape.clone();
      this.values = values;
      this.valuesShape = valuesShape.clone();
      this.denseShape = denseShape.clone();
      this.type = type;
      this.numNonZero = numNonZero;
      if (type == OnnxJavaType.STRING) {
        throw new IllegalArgumentException("A sparse tensor cannot hold strings");
      }
      checkCount("values", numNonZero, values.remaining());
      checkCount("values", OrtUtil.elementCount(valuesShape), values.remaining());
      checkCount("indices", OrtUtil.elementCount(indicesShape), indices.remaining());
    }

    static void checkCount(String what, long expected, long found) {
      if (expected != found) {
        throw new IllegalArgumentException(
            "Expected " + expected + " " + what + ", found " + found);
      }
    }

    static void checkShape(boolean fits, String expected, long[] found) {
      if (!fits) {
        throw new IllegalArgumentException(
            "Expected " + expected + ", found the shape " + Arrays.toString(found));
      }
    }

    public long[] getDenseShape() {
      return denseShape.clone();
    }

    public OnnxJavaType getType() {
      return type;
    }

    public long getNumNonZeroElements() {
      return numNonZero;
    }

    public T getIndices() {
      return indices;
    }

    public Buffer getValues() {
      return values;
    }

    public long[] getValuesShape() {
      return valuesShape.clone();
    }

    public long[] getIndicesShape() {
      return indicesShape.clone();
    }

    public abstract SparseTensorType getSparsityType();

    public abstract OnnxJavaType getIndicesType();
  }

  /** Each value has its coordinates, or its offset in row-major order. */
  public static final class COOTensor extends SparseTensor<LongBuffer> {
    public COOTensor(
        LongBuffer indices,
        long[] indicesShape,
        Buffer values,
        long[] denseShape,
        OnnxJavaType type,
        long numNonZero) {
      super(indices, indicesShape, values, new long[] {numNonZero}, denseShape, type, numNonZero);
      checkShape(
          (indicesShape.length == 1 || indicesShape.length == 2) && indicesShape[0] == numNonZero,
          "an offset or a row of coordinates for each value",
          indicesShape);
    }

    @Override
    public SparseTensorType getSparsityType() {
      return SparseTensorType.COO;
    }

    @Override
    public OnnxJavaType getIndicesType() {
      return OnnxJavaType.INT64;
    }
  }

  /** A matrix in compressed rows: where each row starts and ends, and each value's column. */
  public static final class CSRCTensor extends SparseTensor<LongBuffer> {
    private final LongBuffer innerIndices;

    public CSRCTensor(
        LongBuffer outerIndices,
        LongBuffer innerIndices,
        Buffer values,
        long[] denseShape,
        OnnxJavaType type,
        long numNonZero) {
      super(
          outerIndices,
          new long[] {outerIndices.remaining()},
          values,
          new long[] {numNonZero},
          denseShape,
          type,
          numNonZero);
      this.innerIndices = innerIndices;
      checkShape(denseShape.length == 2, "a matrix", denseShape);
      checkCount("outer indices", denseShape[0] + 1, outerIndices.remaining());
      checkCount("inner indices", numNonZero, innerIndices.remaining());
    }

    public LongBuffer getInnerIndices() {
      return innerIndices;
    }

    public long[] getInnerIndicesShape() {
      return new long[] {innerIndices.remaining()};
    }

    @Override
    public SparseTensorType getSparsityType() {
      return SparseTensorType.CSRC;
    }

    @Override
    public OnnxJavaType getIndicesType() {
      return OnnxJavaType.INT64;
    }
  }

  /** Dense blocks, with the row and the column of each. */
  public static final class BlockSparseTensor extends SparseTensor<IntBuffer> {
    public BlockSparseTensor(
        IntBuffer indices,
        long[] indicesShape,
        Buffer values,
        long[] valuesShape,
        long[] denseShape,
        OnnxJavaType type,
        long numNonZero) {
      super(indices, indicesShape, values, valuesShape, denseShape, type, numNonZero);
      checkShape(valuesShape.length >= 3, "values of rank 3 or more", valuesShape);
      checkShape(indicesShape.length >= 2, "indices of rank 2 or more", indicesShape);
    }

    @Override
    public SparseTensorType getSparsityType() {
      return SparseTensorType.BLOCK_SPARSE;
    }

    @Override
    public OnnxJavaType getIndicesType() {
      return OnnxJavaType.INT32;
    }
  }
}
