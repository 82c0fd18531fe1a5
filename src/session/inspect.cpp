#include "ferrule/model_info.h"
#include "onnx/reader.h"
#include "session/loading.h"

namespace ferrule {

ModelInfo inspect(const std::filesystem::path& path) {
  return onnx::read_model_info(path, default_operators());
}

}  // namespace ferrule
