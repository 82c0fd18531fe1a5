package ai.onnxruntime;

import java.util.Arrays;
import java.util.stream.Stream;

/** Shapes, and Java's nested arrays. */
public final class OrtUtil {
  private OrtUtil() {}

  /** The shape as the lengths of nested arrays. */
  public static int[] transformShape(long[] shape) {
    if (shape.length == 0 || !NestedArrays.canHold(shape)) {
      throw new IllegalArgumentException(
          "Invalid shape for a Java array: expected 1 to 8 sizes from 0 to Integer.MAX_VALUE, found "
              + Arrays.toString(shape));
    }
    int[] lengths = new int[shape.length];
    Arrays.setAll(lengths, axis -> (int) shape[axis]);
    return lengths;
  }

  public static long[] transformShape(int[] shape) {
    long[] sizes = Arrays.stream(shape).asLongStream().toArray();
    if (shape.length == 0 || !validateShape(sizes)) {
      throw new IllegalArgumentException(
          "Invalid shape for a Java array: expected 1 to 8 positive sizes, found "
              + Arrays.toString(shape));
    }
    return sizes;
  }

  /** Whether nested arrays can have this shape, with none of them empty. */
  public static boolean validateShape(long[] shape) {
    return NestedArrays.canHold(shape) && Arrays.stream(shape).allMatch(size -> size > 0);
  }

  /** The product of the sizes. It refuses a negative size, and a product past the range of long. */
  public static long elementCount(long[] shape) {
    long count = 1;
    for (long size : shape) {
      if (size < 0 || (size > 0 && count > Long.MAX_VALUE / size)) {
        throw new IllegalArgumentException(
            "A size is negative or too large in the shape " + Arrays.toString(shape));
      }
      count *= size;
    }
    return count;
  }

  /** The strings of nested arrays, in order. */
  public static String[] flattenString(Object o) {
    return strings(o).toArray(String[]::new);
  }

  private static Stream<String> strings(Object array) {
    if (array instanceof String[]) {
      return Arrays.stream((String[]) array);
    }
    if (array instanceof Object[]) {
      return Arrays.stream((Object[]) array).flatMap(OrtUtil::strings);
    }
    throw new IllegalStateException("Expected arrays of strings, found " + array.getClass());
  }

  public static Object newBooleanArray(long[] shape) {
    return NestedArrays.allocate(boolean.class, shape);
  }

  public static Object newByteArray(long[] shape) {
    return NestedArrays.allocate(byte.class, shape);
  }

  public static Object newShortArray(long[] shape) {
    return NestedArrays.allocate(short.class, shape);
  }

  public static Object newIntArray(long[] shape) {
    return NestedArrays.allocate(int.class, shape);
  }

  public static Object newLongArray(long[] shape) {
    return NestedArrays.allocate(long.class, shape);
  }

  public static Object newFloatArray(long[] shape) {
    return NestedArrays.allocate(float.class, shape);
  }

  public static Object newDoubleArray(long[] shape) {
    return NestedArrays.allocate(double.class, shape);
  }

  public static Object newStringArray(long[] shape) {
    return NestedArrays.allocate(String.class, shape);
  }

  public static Object reshape(boolean[] input, long[] shape) {
    return NestedArrays.nest(input, shape);
  }

  public static Object reshape(byte[] input, long[] shape) {
    return NestedArrays.nest(input, shape);
  }

  public static Object reshape(short[] input, long[] shape) {
    return NestedArrays.nest(input, shape);
  }

  public static Object reshape(int[] input, long[] shape) {
    return NestedArrays.nest(input, shape);
  }

  public static Object reshape(long[] input, long[] shape) {
    return NestedArrays.nest(input, shape);
  }

  public static Object reshape(float[] input, long[] shape) {
    return NestedArrays.nest(input, shape);
  }

  public static Object reshape(double[] input, long[] shape) {
    return NestedArrays.nest(input, shape);
  }

  public static Object reshape(String[] input, long[] shape) {
    return NestedArrays.nest(input, shape);
  }
}
