#include "ferrule/custom_operator.h"

#include "session/access.h"

namespace ferrule {
namespace {

class TypedOperator final : public Operator {
 public:
  using Kernel = std::function<void(const NodeAttributes&, const Tensor*, std::optional<Tensor>*)>;

  TypedOperator(const Node& node, std::vector<DType> inputs, std::vector<DType> outputs, Kernel kernel)
      : attributes_(node.attributes),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        kernel_(std::move(kernel)) {}

  void infer_types(const Inference& node) const override {
    for (size_t index = 0; index < inputs_.size(); ++index) node.check_dtype(index, inputs_[index]);
    for (size_t index = 0; index < outputs_.size(); ++index) node.set_dtype(index, outputs_[index]);
  }
  void infer_shapes(const Inference& /*node*/) const override {}

  void run(const Call& call) const override {
    std::vector<Tensor> inputs;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const TensorView& view = call.input(index);
      inputs.push_back(TensorAccess::adopt(view.dtype, view.shape, {std::shared_ptr<void>(), view.memory}));
    }
    std::vector<std::optional<Tensor>> outputs(outputs_.size());
    try {
      kernel_(NodeAttributes(attributes_), inputs.data(), outputs.data());
    } catch (const LimitError&) {
      throw;
    } catch (const std::exception& error) {
      fail(ErrorCode::RunFailed, "{}", error.what());
    } catch (...) {
      fail(ErrorCode::RunFailed, "the kernel threw an exception");
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index]) call.set_output(index, *outputs[index]);
    }
  }

 private:
  Attributes attributes_;
  std::vector<DType> inputs_;
  std::vector<DType> outputs_;
  Kernel kernel_;
};

}  // namespace

NodeAttributes::Value NodeAttributes::read(const std::string& name, Value fallback, bool is_required) const {
  if (!is_required && !attributes_.has(name)) return fallback;
  std::visit([&]<class T>(T& value) { value = attributes_.get<T>(name); }, fallback);
  // The kernel could write to a tensor that other runs share.
  if (auto* tensor = std::get_if<Tensor>(&fallback)) *tensor = tensor->clone();
  return fallback;
}

OperatorSpec SessionAccess::spec_of(const CustomOperator& custom) {
  const auto kernel = [typed = custom.kernel_](const NodeAttributes& attributes, const Tensor* inputs,
                                               std::optional<Tensor>* outputs) {
    typed(attributes, {inputs, outputs});
  };
  return {.name = custom.name_,
          .domain = foreign_domain(custom.domain_),
          .inputs = {custom.inputs_.size()},
          .outputs = {1, custom.outputs_.size()},
          .traits = kForeign,
          .make = [kernel, inputs = custom.inputs_, outputs = custom.outputs_](const Node& node) {
            return std::make_shared<TypedOperator>(node, inputs, outputs, kernel);
          }};
}

}  // namespace ferrule
