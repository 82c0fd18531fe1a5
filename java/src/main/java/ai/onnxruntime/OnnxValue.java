package ai.onnxruntime;

import java.util.Map;

/**
 * What a model takes or gives. Closing one frees its native memory; a second close does nothing.
 */
public interface OnnxValue extends AutoCloseable {
  /** The kinds of value. */
  enum OnnxValueType {
    ONNX_TYPE_UNKNOWN,
    ONNX_TYPE_TENSOR,
    ONNX_TYPE_SEQUENCE,
    ONNX_TYPE_MAP,
    ONNX_TYPE_OPAQUE,
    ONNX_TYPE_SPARSETENSOR,
    ONNX_TYPE_OPTIONAL;

    public final int value = ordinal();
  }

  OnnxValueType getType();

  /** A copy of the contents, as Java's own objects. */
  Object getValue() throws OrtException;

  ValueInfo getInfo();

  boolean isClosed();

  @Override
  void close();

  static void close(Iterable<? extends OnnxValue> itr) {
    itr.forEach(value -> value.close());
  }

  static void close(Map<String, ? extends OnnxValue> map) {
    close(map.values());
  }
}
