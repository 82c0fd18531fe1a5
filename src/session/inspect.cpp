#include "ferrule/model_info.h"
#include "onnx/reader.h"

namespace ferrule {

ModelInfo inspect(const std::filesystem::path& path) {
  return onnx::read_model_info(path);
}

}  // namespace ferrule
