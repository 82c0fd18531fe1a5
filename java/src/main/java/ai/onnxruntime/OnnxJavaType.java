package ai.onnxruntime;

import ai.onnxruntime.TensorInfo.OnnxTensorType;
import java.lang.invoke.MethodType;

/** How Java holds a tensor's elements. Unsigned types wider than a byte share the signed ones. */
public enum OnnxJavaType {
  FLOAT(1, float.class, 4),
  DOUBLE(2, double.class, 8),
  INT8(3, byte.class, 1),
  INT16(4, short.class, 2),
  INT32(5, int.class, 4),
  INT64(6, long.class, 8),
  BOOL(7, boolean.class, 1),
  STRING(8, String.class, 4),
  UINT8(9, byte.class, 1),
  FLOAT16(10, short.class, 2),
  BFLOAT16(11, short.class, 2),
  UNKNOWN(0, Object.class, 0);

  public final int value;

  /** The class of an element. For the 16-bit floats it holds the bits. */
  public final Class<?> clazz;

  /** The bytes of an element. */
  public final int size;

  private final Class<?> boxed;

  OnnxJavaType(int value, Class<?> clazz, int size) {
    this.value = value;
    this.clazz = clazz;
    this.size = size;
    this.boxed = MethodType.methodType(clazz).wrap().returnType();
  }

  public static OnnxJavaType mapFromInt(int value) {
    return Enums.find(UNKNOWN, type -> type.value == value);
  }

  public static OnnxJavaType mapFromOnnxTensorType(OnnxTensorType onnxValue) {
    return onnxValue.javaType;
  }

  /** The type for a primitive class, its box or String, and otherwise {@link #UNKNOWN}. */
  public static OnnxJavaType mapFromClass(Class<?> clazz) {
    return Enums.find(UNKNOWN, type -> type.clazz == clazz || type.boxed == clazz);
  }

  boolean isHalf() {
    return this == FLOAT16 || this == BFLOAT16;
  }

  /** The class of the elements of this type's buffers. */
  Class<?> storage() {
    return this == BOOL || this == UNKNOWN ? byte.class : clazz;
  }
}
