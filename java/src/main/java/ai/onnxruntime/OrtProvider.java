package ai.onnxruntime;

import ai.onnxruntime.OrtException.OrtErrorCode;

/** ONNX Runtime's execution providers. See {@link OrtEnvironment#getAvailableProviders}. */
public enum OrtProvider {
  CPU("CPU"),
  CUDA("CUDA"),
  DNNL("Dnnl"),
  OPEN_VINO("OpenVINO"),
  VITIS_AI("VitisAI"),
  TENSOR_RT("Tensorrt"),
  NNAPI("Nnapi"),
  RK_NPU("Rknpu"),
  DIRECT_ML("Dml"),
  MI_GRAPH_X("MIGraphX"),
  ACL("ACL"),
  ROCM("ROCM"),
  CORE_ML("CoreML"),
  XNNPACK("Xnnpack"),
  AZURE("Azure"),
  QNN("QNN"),
  WEBGPU("WebGpu");

  private final String shortName;

  OrtProvider(String shortName) {
    this.shortName = shortName;
  }

  public String getName() {
    return shortName + "ExecutionProvider";
  }

  public static OrtProvider mapFromName(String name) {
    OrtProvider found = Enums.find(CPU, provider -> provider.getName().equals(name));
    if (!found.getName().equals(name)) {
      throw new IllegalArgumentException("Unknown execution provider - " + name);
    }
    return found;
  }

  /** What asking for this provider throws. The code is that of a CPU-only ONNX Runtime. */
  OrtException absence() {
    switch (this) {
      case CUDA:
      case DNNL:
      case OPEN_VINO:
      case ROCM:
      case TENSOR_RT:
        return new OrtException(
            OrtErrorCode.ORT_EP_FAIL,
            "Failed to find " + shortName + " shared provider: it has no device here");
      default:
        return absence(shortName);
    }
  }

  static OrtException absence(String name) {
    return new OrtException(
        OrtErrorCode.ORT_INVALID_ARGUMENT,
        name + " execution provider is not supported in this build: register its plug-in library");
  }
}
