// In a run an optional is its content or nothing, so these rules see the type `optional` only at load, or when empty.
#include "ops/families.h"

namespace ferrule {
namespace {

bool has_element(const Call& call) {
  return call.has_input(0) && (call.input(0).dtype != DType::Undefined || call.operand(0).value.kind() != Kind::None);
}

class Optional final : public Operator {
 public:
  explicit Optional(const Node& node)
      : empty_(node.input(0) ? Fact() : Fact::of_type(node.attributes.get<Type>("type"))) {}

  void infer_types(const Inference& node) const override {
    // The two sides of an If or a Loop may differ in the shapes inside a container.
    node.set_container(0, Type::optional(without_shapes((node.has_input(0) ? node.input(0) : empty_).type())));
  }
  void infer_shapes(const Inference& /*node*/) const override {}
  void run(const Call& call) const override { call.set_output(0, call.has_input(0) ? call.value(0) : Value()); }

 private:
  Fact empty_;
};

class OptionalHasElement final : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, DType::Bool); }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, {}); }
  void run(const Call& call) const override { *call.output().data<std::uint8_t>() = has_element(call) ? 1 : 0; }
};

class OptionalGetElement final : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    const Fact& input = node.input(0);
    const Type type = input.container.kind() == Kind::Optional ? input.container.element() : input.type();
    if (type.kind() == Kind::Tensor) return node.set_dtype(0, type.dtype());
    node.set_container(0, type);
  }
  void infer_shapes(const Inference& /*node*/) const override {}

  void run(const Call& call) const override {
    require(has_element(call), "the optional is empty");
    call.set_output(0, call.value(0));
  }
};

}  // namespace

OperatorFamily optional_operators() {
  return {
      {.name = "Optional",
       .since = 15,
       .inputs = {0, 1},
       .traits = kAnyKind,
       .make = make<Optional>,
       .attributes = {"type:type"}},
      {.name = "OptionalGetElement", .since = 15, .traits = kAnyKind, .make = make<OptionalGetElement>},
      {.name = "OptionalHasElement",
       .since = 15,
       .inputs = {0, 1},
       .traits = kAnyKind | kAnyRank,
       .make = make<OptionalHasElement>,
       .older = {.before = 18}},
  };
}

}  // namespace ferrule
