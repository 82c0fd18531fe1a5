#include "ferrule/value_file.h"

#include "base/error.h"
#include "base/file.h"
#include "onnx/value_proto.h"

namespace ferrule {

NamedValue read_value(const std::filesystem::path& path, const Type& type) {
  return with_context([&] { return "cannot read " + quote_path(path); },
                      [&] { return onnx::read_value_proto(path, type); });
}

void write_value(const std::filesystem::path& path, const NamedValue& value, const Type& type) {
  const bool is_tensor = value.value.kind() == Kind::Tensor;
  const NamedValue on_host{value.name, is_tensor ? value.value.tensor().to_host() : value.value};
  with_context([&] { return "cannot write " + quote_path(path); },
               [&] { write_file(path, onnx::serialize_value(on_host, type)); });
}

}  // namespace ferrule
