// The context in which a custom operator tells the shapes of its outputs.
#include "ort/custom/attributes.h"
#include "ort/custom/domains.h"
#include "ort/foreign.h"

namespace ferrule::ort {
namespace {

struct ShapeContextObject : Object<OrtShapeInferContext, HandleKind::ShapeInferContext> {
  Mutex mutex;
  std::vector<OrtTensorTypeAndShapeInfo*> inputs;
  std::map<std::string, const OrtOpAttr*, std::less<>> attributes;
  std::vector<Type> outputs;
};
using Context = Locked<ShapeContextObject>;

using Symbols = std::map<std::string, Dim>;

Type named_type(const Fact& fact, Symbols& symbols) {
  if (!fact.dims) return Type::tensor(fact.dtype);
  std::vector<Dimension> shape;
  for (const Dim& dim : *fact.dims) {
    const bool is_symbolic = !dim.is_number() && !dim.is_unknown();
    shape.push_back({dim.is_number() ? dim.number() : -1, is_symbolic ? to_string(dim) : ""});
    if (is_symbolic) symbols[shape.back().name] = dim;
  }
  return Type::tensor(fact.dtype, std::move(shape));
}

Fact fact_of(const Type& type, const Symbols& symbols) {
  Fact fact{.dtype = type.dtype()};
  if (!type.has_shape()) return fact;
  fact.dims.emplace();
  // The C++ header gives a named size the number 0.
  for (const auto& [size, name] : type.shape()) {
    const auto symbol = symbols.find(name);
    fact.dims->push_back(symbol != symbols.end() ? symbol->second : size >= 0 && name.empty() ? Dim(size) : Dim());
  }
  return fact;
}

}  // namespace

std::vector<Fact> infer_with(const CustomOp& op, const std::string& label, const Attributes& attributes,
                             const Inference& node) {
  std::vector<Fact> facts(node.output_count());
  // Such a function cannot tell a scalar from a tensor of unknown rank.
  if (op.infer == nullptr || !node.has_ranks()) return facts;
  LentHandles lent;
  Symbols symbols;
  const auto context = std::make_shared<ShapeContextObject>();
  for (size_t index = 0; index < node.input_count(); ++index) {
    context->inputs.push_back(
        lend_shape_info(named_type(node.has_input(index) ? node.input(index) : Fact(), symbols), lent));
  }
  for (const auto& [name, value] : attributes.entries())
    context->attributes[name] = lent.lend(std::make_shared<AttributeObject>(name, value));
  context->outputs.resize(facts.size());
  call_foreign(label, [&, handle = lent.lend(context)] { return op.infer(op.c, handle); });
  const std::scoped_lock lock(context->mutex);
  std::ranges::transform(context->outputs, facts.begin(), [&](const Type& type) { return fact_of(type, symbols); });
  return facts;
}

void ShapeInferContext_GetInputCount(const OrtShapeInferContext* context, size_t* out) {
  result(out) = Context(context)->inputs.size();
}

void ShapeInferContext_GetInputTypeShape(const OrtShapeInferContext* handle, size_t index,
                                         OrtTensorTypeAndShapeInfo** out) {
  const Context context(handle);
  check_index(index, context->inputs.size());
  result(out) = context->inputs[index];
}

void ShapeInferContext_GetAttribute(const OrtShapeInferContext* handle, const char* name, const OrtOpAttr** out) {
  const Context context(handle);
  const auto found = context->attributes.find(required(name, "the name"));
  if (found == context->attributes.end()) refuse("Attribute does not exist: " + quote(name));
  result(out) = found->second;
}

// One that the node does not have is ignored.
void ShapeInferContext_SetOutputTypeShape(const OrtShapeInferContext* handle, size_t index,
                                          const OrtTensorTypeAndShapeInfo* info) {
  const Type type = type_in(info);
  const Context context(handle);
  if (index < context->outputs.size()) context->outputs[index] = type;
}

}  // namespace ferrule::ort
