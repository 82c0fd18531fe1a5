package ai.onnxruntime;

import java.lang.reflect.Array;
import java.util.Arrays;

/** Between Java's arrays of arrays and one flat array in row-major order. */
final class NestedArrays {
  private NestedArrays() {}

  static boolean canHold(long[] shape) {
    for (long size : shape) {
      if (size < 0 || size > Integer.MAX_VALUE) {
        return false;
      }
    }
    return shape.length <= TensorInfo.MAX_DIMENSIONS;
  }

  static Object allocate(Class<?> element, long[] shape) {
    return Array.newInstance(element, OrtUtil.transformShape(shape));
  }

  static TensorInfo describe(Object data) throws OrtException {
    Class<?> element = data.getClass();
    int rank = 0;
    for (; element.isArray(); rank++) {
      element = element.getComponentType();
    }
    OnnxJavaType type = OnnxJavaType.mapFromClass(element);
    if (type == OnnxJavaType.UNKNOWN || (rank > 0 && element != type.clazz)) {
      throw new OrtException(
          "Cannot create an OnnxTensor from a "
              + data.getClass().getTypeName()
              + ": expected a number, a boolean or a string, or arrays of primitives or strings");
    }
    if (rank > TensorInfo.MAX_DIMENSIONS) {
      throw new OrtException("Arrays may nest to no more than 8 dimensions, found " + rank);
    }
    long[] shape = new long[rank];
    if (rank > 0) {
      measure(data, shape, 0);
    }
    return new TensorInfo(type, shape);
  }

  private static void measure(Object array, long[] shape, int axis) throws OrtException {
    int length = Array.getLength(array);
    if (length == 0) {
      throw new OrtException(
          "Supplied array has a zero dimension at "
              + axis
              + "; an empty tensor needs a buffer and a shape");
    }
    if (shape[axis] != 0 && shape[axis] != length) {
      throw new OrtException(
          "Supplied array is ragged, expected " + shape[axis] + ", found " + length);
    }
    shape[axis] = length;
    if (axis + 1 < shape.length) {
      for (Object inner : (Object[]) array) {
        measure(inner, shape, axis + 1);
      }
    }
  }

  /** The elements of what {@link #describe} took. The result may be one of the caller's arrays. */
  static Object flatten(Object data, TensorInfo info) {
    int length = info.flatLength(1);
    int rank = info.shape.length;
    if (rank > 0 && info.shape[rank - 1] == length) {
      Object row = data;
      for (int axis = 1; axis < rank; axis++) {
        row = ((Object[]) row)[0];
      }
      return row;
    }
    Object flat = Array.newInstance(info.type.clazz, length);
    if (rank == 0) {
      Array.set(flat, 0, data);
    } else {
      copy(data, rank, flat, 0, true);
    }
    return flat;
  }

  static Object nest(Object flat, long[] shape) {
    int[] lengths = OrtUtil.transformShape(shape);
    if (OrtUtil.elementCount(shape) > Array.getLength(flat)) {
      throw new IllegalArgumentException(
          Array.getLength(flat) + " elements do not fill the shape " + Arrays.toString(shape));
    }
    Object nested = Array.newInstance(flat.getClass().getComponentType(), lengths);
    copy(nested, shape.length, flat, 0, false);
    return nested;
  }

  /** Copies in either direction, and gives the next place in the flat array. */
  private static int copy(Object nested, int rank, Object flat, int start, boolean isToFlat) {
    if (rank > 1) {
      int next = start;
      for (Object inner : (Object[]) nested) {
        next = copy(inner, rank - 1, flat, next, isToFlat);
      }
      return next;
    }
    int length = Array.getLength(nested);
    if (isToFlat) {
      System.arraycopy(nested, 0, flat, start, length);
    } else {
      System.arraycopy(flat, start, nested, 0, length);
    }
    return start + length;
  }
}
