package ai.onnxruntime;

import ai.onnxruntime.OnnxValue.OnnxValueType;
import ai.onnxruntime.TensorInfo.OnnxTensorType;
import ferrule.internal.Handle;
import ferrule.internal.Native;
import java.util.Arrays;

/** Reads the numbers with which description.h describes a type or a value. */
final class Description {
  private static final OnnxValueType[] KINDS = OnnxValueType.values();

  /** The kind, the element type and the rank come before the sizes. */
  private static final int SIZES = 3;

  private Description() {}

  /** The names are those of a declared tensor's dimensions, and otherwise null. */
  static ValueInfo info(long[] numbers, String[] dimensionNames) {
    OnnxTensorType element = OnnxTensorType.ofNumber(numbers[1]);
    int end = SIZES + (int) numbers[2];
    switch (KINDS[(int) numbers[0]]) {
      case ONNX_TYPE_SEQUENCE:
        return new SequenceInfo((int) numbers[SIZES], content(numbers, end));
      case ONNX_TYPE_MAP:
        return new MapInfo(
            (int) numbers[SIZES], element.javaType, elementType(content(numbers, end)));
      default:
        return new TensorInfo(element, Arrays.copyOfRange(numbers, SIZES, end), dimensionNames);
    }
  }

  private static ValueInfo content(long[] numbers, int start) {
    return info(Arrays.copyOfRange(numbers, start, numbers.length), null);
  }

  static OnnxJavaType elementType(ValueInfo info) {
    return info instanceof TensorInfo ? ((TensorInfo) info).type : OnnxJavaType.UNKNOWN;
  }

  /** Takes over a new handle, and releases it if that fails. An empty optional gives null. */
  static OnnxValue adopt(long id) {
    Handle handle = TensorMemory.adopt(id);
    OnnxValue value = null;
    try {
      value = valueOf(handle);
      return value;
    } finally {
      if (value == null) {
        handle.close();
      }
    }
  }

  private static OnnxValue valueOf(Handle handle) {
    long[] numbers = Native.describe(handle);
    ValueInfo info = info(numbers, null);
    switch (KINDS[(int) numbers[0]]) {
      case ONNX_TYPE_TENSOR:
        return new OnnxTensor(TensorMemory.of(handle, (TensorInfo) info));
      case ONNX_TYPE_SPARSETENSOR:
        return new OnnxSparseTensor(
            handle, (TensorInfo) info, OnnxSparseTensor.SparseTensorType.COO);
      case ONNX_TYPE_SEQUENCE:
        return new OnnxSequence(handle, (SequenceInfo) info);
      case ONNX_TYPE_MAP:
        return new OnnxMap(handle, (MapInfo) info);
      default:
        return null;
    }
  }
}
