package ai.onnxruntime.providers;

import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtProvider;
import ferrule.internal.Library;

/** Settings of the CUDA provider. The constructors throw, as on a CPU-only ONNX Runtime. */
public final class OrtCUDAProviderOptions extends StringConfigProviderOptions {
  static {
    // An older jar of ONNX Runtime in front may lack this class, but have its base.
    Library.load();
  }

  public OrtCUDAProviderOptions() throws OrtException {
    this(0);
  }

  public OrtCUDAProviderOptions(int deviceId) throws OrtException {
    super(OrtProvider.CUDA);
  }

  @Override
  public OrtProvider getProvider() {
    return OrtProvider.CUDA;
  }
}
