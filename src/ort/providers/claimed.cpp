#include "ort/providers/claimed.h"

#include "ort/providers/schemas.h"
#include "session/loading.h"

namespace ferrule::ort {
namespace {

std::vector<Type> output_types(const Node& node) {
  std::vector<Type> types;
  for (const EdgePtr& output : node.outputs()) types.push_back(output->fact.type());
  return types;
}

void finish(Node& node) {
  const auto claimed = std::dynamic_pointer_cast<const Claimed>(node.op);
  if (!claimed)
    unsupported("Could not find an implementation: it needs a provider, and none of the session's takes it");
  // The kernel keeps its rule, and must not keep what making it needed.
  node.op = std::make_shared<FixedRule>(claimed->outputs());
  claimed->make_kernel(node, claimed->where);
}

OperatorSpec spec_for(std::string name, std::string_view domain) {
  return {.name = std::move(name),
          .domain = foreign_domain(domain),
          .inputs = {0, kVariadic},
          .outputs = {0, kVariadic},
          .traits = kForeign,
          .make = [](const Node& node) { return std::make_shared<FixedRule>(node.declared_outputs); },
          .finish = finish};
}

void make_foreign(Node& node, std::shared_ptr<const Operator> op) {
  struct Taken {
    OperatorSpec spec = spec_for("Taken", "");
  };
  node.domain = foreign_domain(written_domain(node.domain));
  node.spec = &process_wide<Taken>().spec;
  node.op = std::move(op);
}

}  // namespace

void FixedRule::infer_types(const Inference& node) const {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Type& type = outputs_[index];
    if (type.kind() != Kind::Tensor) {
      if (type.kind() != Kind::None) node.set_container(index, without_shapes(type));
      continue;
    }
    node.set_dtype(index, type.dtype());
    if (!type.has_shape()) continue;
    Dims dims;
    for (const Dimension& dimension : type.shape()) dims.push_back(dimension.size >= 0 ? Dim(dimension.size) : Dim());
    node.set_dims(index, std::move(dims));
  }
}

void FixedRule::run(const Call& /*call*/) const {
  unsupported("its kernel has not been made");
}

Claimed::Claimed(const Node& node, Assignment placed) : FixedRule(output_types(node)), where(std::move(placed)) {}

void fix_rule(Node& node) {
  make_foreign(node, std::make_shared<FixedRule>(output_types(node)));
}

void claim(Node& node, std::shared_ptr<const Claimed> claimed) {
  make_foreign(node, std::move(claimed));
}

OperatorFamily provider_only_operators() {
  OperatorFamily family;
  for (const Schema& schema : all_schemas()) {
    const bool is_known = default_operators().find(schema.domain, schema.name, kNewestOpset) != nullptr;
    if (is_known || (!family.empty() && family.back().name == schema.name)) continue;
    family.push_back(spec_for(schema.name, schema.domain));
  }
  return family;
}

}  // namespace ferrule::ort
