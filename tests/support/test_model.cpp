#include "support/test_model.h"

#include "onnx/writer.h"
#include "session/loading.h"

namespace ferrule::testing {
namespace {

void append(List<ValueInfo>& list, ValueInfo info) {
  std::vector<ValueInfo> items = list.to_vector();
  items.push_back(std::move(info));
  list = std::move(items);
}

}  // namespace

TestModel::TestModel(int64_t opset) : add(model.graph->result(), opset) {
  model.graph->use_operators(default_operators());
  model.info.ir_version = 10;
  model.info.opsets = {{"ai.onnx", opset}};
}

EdgePtr TestModel::input(const std::string& name, DType dtype, const Ints& sizes) {
  std::vector<Dimension> dimensions;
  for (const int64_t size : sizes) dimensions.push_back({size, ""});
  return input(name, Type::tensor(dtype, std::move(dimensions)));
}

EdgePtr TestModel::input(const std::string& name, const Type& type) {
  append(model.info.inputs, {name, type});
  return model.graph->add_input(name, Fact::of_type(type));
}

EdgePtr TestModel::optional_input(const std::string& name, const Tensor& fallback) {
  const Fact fact = Fact::of_tensor(fallback.dtype(), fallback.shape());
  append(model.info.optional_inputs, {name, fact.type()});
  model.defaults[name] = fallback;
  return model.graph->add_input(name, fact);
}

void TestModel::output(const std::string& name, const EdgePtr& edge, const Type& type) {
  append(model.info.outputs, {name, type.kind() == Kind::None ? edge->fact.type() : type});
  model.graph->add_output(edge);
}

std::vector<std::byte> TestModel::bytes() const {
  const std::string text = onnx::serialize_model(model);
  const auto view = std::as_bytes(std::span(text));
  return {view.begin(), view.end()};
}

std::string step_name(std::string kernel) {
  for (size_t at = kernel.find(" ("); at != std::string::npos; at = kernel.find(" (")) {
    kernel.erase(at, kernel.find(')', at) + 1 - at);
  }
  return kernel;
}

}  // namespace ferrule::testing
