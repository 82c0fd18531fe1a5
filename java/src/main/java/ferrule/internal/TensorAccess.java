package ferrule.internal;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import java.lang.reflect.Field;

/** Lets the package ferrule reach a tensor's memory, without adding to ONNX Runtime's API. */
public interface TensorAccess {
  /** Native code that works on a tensor. */
  interface Use {
    void accept(Handle tensor) throws OrtException;
  }

  /** A tensor that the caller must fill. */
  OnnxTensor allocate(OnnxJavaType type, long[] shape) throws OrtException;

  void use(OnnxTensor tensor, boolean writes, Use use) throws OrtException;

  static TensorAccess get() {
    Library.load();
    try {
      Field field = OnnxTensor.class.getDeclaredField("ACCESS");
      field.setAccessible(true);
      return (TensorAccess) field.get(null);
    } catch (ReflectiveOperationException e) {
      throw new AssertionError(e);
    }
  }
}
