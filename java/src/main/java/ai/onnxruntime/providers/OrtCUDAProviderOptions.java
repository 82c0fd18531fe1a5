package ai.onnxruntime.providers;

import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtProvider;
import ferrule.internal.Library;

/** Settings of the CUDA provider. Without a GPU the constructors throw, as in ONNX Runtime. */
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
    if (deviceId < 0) {
      throw new IllegalArgumentException("Expected a device's number, found " + deviceId);
    }
    add("device_id", Integer.toString(deviceId));
  }

  @Override
  public OrtProvider getProvider() {
    return OrtProvider.CUDA;
  }
}
