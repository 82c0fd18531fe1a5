package ai.onnxruntime;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.stream.Collectors;

/** The element type and shape of a tensor, or what a model declares of one. */
public class TensorInfo implements ValueInfo {
  /** The deepest nesting of arrays. A tensor in a buffer may have up to 16 dimensions. */
  public static final int MAX_DIMENSIONS = 8;

  /** ONNX's element types. */
  public enum OnnxTensorType {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED(0, OnnxJavaType.UNKNOWN),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8(2, OnnxJavaType.UINT8),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8(3, OnnxJavaType.INT8),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16(4, OnnxJavaType.INT16),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16(5, OnnxJavaType.INT16),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32(12, OnnxJavaType.INT32),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32(6, OnnxJavaType.INT32),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64(13, OnnxJavaType.INT64),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64(7, OnnxJavaType.INT64),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16(10, OnnxJavaType.FLOAT16),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT(1, OnnxJavaType.FLOAT),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE(11, OnnxJavaType.DOUBLE),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING(8, OnnxJavaType.STRING),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL(9, OnnxJavaType.BOOL),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64(14, OnnxJavaType.UNKNOWN),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128(15, OnnxJavaType.UNKNOWN),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16(16, OnnxJavaType.BFLOAT16),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN(17, OnnxJavaType.UNKNOWN),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ(18, OnnxJavaType.UNKNOWN),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2(19, OnnxJavaType.UNKNOWN),
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ(20, OnnxJavaType.UNKNOWN);

    /** The place in this enum, which is not ONNX's number for the type. */
    public final int value = ordinal();

    final int number;
    final OnnxJavaType javaType;
    private final boolean isNamedAsInJava;

    OnnxTensorType(int number, OnnxJavaType javaType) {
      this.number = number;
      this.javaType = javaType;
      this.isNamedAsInJava = name().endsWith("_" + javaType);
    }

    public static OnnxTensorType mapFromInt(int value) {
      return Enums.find(ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, type -> type.value == value);
    }

    /** The signed type, where a signed and an unsigned one share the Java type. */
    public static OnnxTensorType mapFromJavaType(OnnxJavaType type) {
      return Enums.find(
          ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED,
          candidate -> candidate.javaType == type && candidate.isNamedAsInJava);
    }

    static OnnxTensorType ofNumber(long number) {
      return Enums.find(ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, type -> type.number == number);
    }
  }

  public final OnnxJavaType type;
  public final OnnxTensorType onnxType;

  /** Never changed, and never given out. */
  final long[] shape;

  /** Null for a tensor that exists. */
  private final String[] dimensionNames;

  TensorInfo(OnnxTensorType onnxType, long[] shape, String[] dimensionNames) {
    this.type = onnxType.javaType;
    this.onnxType = onnxType;
    this.shape = shape;
    this.dimensionNames = dimensionNames;
  }

  TensorInfo(OnnxJavaType type, long[] shape) {
    this(OnnxTensorType.mapFromJavaType(type), shape.clone(), null);
  }

  /** The sizes, with -1 where a model allows any. */
  public long[] getShape() {
    return shape.clone();
  }

  /** A name for each dimension, which is empty where it has none. */
  public String[] getDimensionNames() {
    String[] names = new String[shape.length];
    Arrays.setAll(names, axis -> dimensionNames != null ? dimensionNames[axis] : "");
    return names;
  }

  public boolean isScalar() {
    return shape.length == 0;
  }

  /** The product of the sizes, which means nothing where one is -1. */
  public long getNumElements() {
    long count = 1;
    for (long size : shape) {
      count *= size;
    }
    return count;
  }

  /** Nested arrays of this shape, with floats for the 16-bit floats. Strings get a flat array. */
  public Object makeCarrier() throws OrtException {
    checkFitsArrays();
    if (type == OnnxJavaType.STRING) {
      return new String[flatLength(1)];
    }
    return NestedArrays.allocate(type.isHalf() ? float.class : type.clazz, shape);
  }

  void checkFitsArrays() throws OrtException {
    if (type == OnnxJavaType.UNKNOWN) {
      throw new OrtException("Java has no arrays of " + onnxType + "; use getByteBuffer");
    }
    if (!NestedArrays.canHold(shape) || getNumElements() > Integer.MAX_VALUE) {
      throw new OrtException(
          "This tensor is not representable in Java's arrays: shape = " + Arrays.toString(shape));
    }
  }

  /** The length of an array that has so many items for each element. */
  int flatLength(int items) {
    long length = getNumElements() * items;
    if (length > Integer.MAX_VALUE) {
      throw new IllegalStateException(this + " is too large for one of Java's arrays or buffers");
    }
    return (int) length;
  }

  int elementBytes() {
    switch (onnxType) {
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64:
        return 8;
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128:
        return 16;
      default:
        return Math.max(type.size, 1);
    }
  }

  /** Describes a boxed primitive, a String, or nested arrays of primitives or strings. */
  public static TensorInfo constructFromJavaArray(Object obj) throws OrtException {
    return NestedArrays.describe(obj);
  }

  /** Checks that what remains in the buffer fills the shape. A ByteBuffer may hold any type. */
  public static TensorInfo constructFromBuffer(Buffer buffer, long[] shape, OnnxJavaType type)
      throws OrtException {
    if (type == OnnxJavaType.STRING || type == OnnxJavaType.UNKNOWN) {
      throw new OrtException("Cannot create a " + type + " tensor from a buffer");
    }
    TensorInfo info = new TensorInfo(type, shape);
    long needed = OrtUtil.elementCount(info.shape);
    int found = buffer.remaining() / (buffer instanceof ByteBuffer ? type.size : 1);
    if (needed != found) {
      throw new OrtException(
          "Shape "
              + Arrays.toString(shape)
              + ", requires "
              + needed
              + " elements but the buffer has "
              + found
              + " elements.");
    }
    return info;
  }

  public static <T extends Buffer> TensorInfo constructFromSparseTensor(
      OnnxSparseTensor.SparseTensor<T> tensor) throws OrtException {
    TensorInfo info = new TensorInfo(tensor.getType(), tensor.getDenseShape());
    if (OrtUtil.elementCount(info.shape) < tensor.getNumNonZeroElements()) {
      throw new OrtException(
          tensor.getNumNonZeroElements()
              + " values do not fit the shape "
              + Arrays.toString(info.shape));
    }
    return info;
  }

  @Override
  public String toString() {
    String[] names = getDimensionNames();
    String namesPart =
        Arrays.stream(names).allMatch(String::isEmpty)
            ? ""
            : Arrays.stream(names)
                .map(name -> name.isEmpty() ? "\"\"" : name)
                .collect(Collectors.joining(",", ",dimNames=[", "]"));
    return String.format(
        "TensorInfo(javaType=%s,onnxType=%s,shape=%s%s)",
        type, onnxType, Arrays.toString(shape), namesPart);
  }
}
