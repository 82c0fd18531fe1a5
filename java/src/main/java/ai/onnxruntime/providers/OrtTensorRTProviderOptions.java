package ai.onnxruntime.providers;

import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtProvider;
import ferrule.internal.Library;

/** Settings of the TensorRT provider. The constructors throw, as on a CPU-only ONNX Runtime. */
public final class OrtTensorRTProviderOptions extends StringConfigProviderOptions {
  static {
    // An older jar of ONNX Runtime in front may lack this class, but have its base.
    Library.load();
  }

  public OrtTensorRTProviderOptions() throws OrtException {
    this(0);
  }

  public OrtTensorRTProviderOptions(int deviceId) throws OrtException {
    super(OrtProvider.TENSOR_RT);
  }

  @Override
  public OrtProvider getProvider() {
    return OrtProvider.TENSOR_RT;
  }
}
