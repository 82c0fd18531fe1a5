// What a provider can ask of an operator's signature.
#include "ort/handles.h"
#include "ort/providers/schemas.h"

namespace ferrule::ort {
namespace {

struct ConstraintObject : Object<OrtOpSchemaTypeConstraint, HandleKind::OpSchemaTypeConstraint> {
  const char* name = nullptr;
  std::vector<const char*> allowed;
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
};
using Constraint = Pin<ConstraintObject>;

std::vector<size_t> positions_of(const std::string& type, const std::vector<Schema::Operand>& operands) {
  std::vector<size_t> positions;
  for (size_t index = 0; index < operands.size(); ++index) {
    if (operands[index].type == type) positions.push_back(index);
  }
  return positions;
}

struct SchemaObject : Object<OrtOpSchema, HandleKind::OpSchema> {
  explicit SchemaObject(const Schema& of) : schema(&of) {
    for (const auto& [name, allowed] : of.constraints) {
      auto constraint = std::make_shared<ConstraintObject>();
      constraint->name = name.c_str();
      for (const std::string& type : *allowed) constraint->allowed.push_back(type.c_str());
      constraint->inputs = positions_of(name, of.inputs);
      constraint->outputs = positions_of(name, of.outputs);
      constraints.push_back(lent.lend(std::move(constraint)));
    }
  }

  // Null for an operand of one fixed type.
  const OrtOpSchemaTypeConstraint* constraint_of(const Schema::Operand& operand) const {
    const auto found = std::ranges::find(schema->constraints, operand.type, &Schema::Constraint::name);
    return found != schema->constraints.end() ? constraints[static_cast<size_t>(found - schema->constraints.begin())]
                                              : nullptr;
  }

  const Schema* schema;
  std::vector<const OrtOpSchemaTypeConstraint*> constraints;
  LentHandles lent;
};
using SchemaPin = Pin<SchemaObject>;

template <class T>
const T& at(const std::vector<T>& items, size_t index) {
  check_index(index, items.size());
  return items[index];
}

template <class T>
void lend_list(const std::vector<T>& items, const T** first, size_t* count) {
  result(first) = items.data();
  result(count) = items.size();
}

}  // namespace

void GetOpSchema(const char* name, int opset, const char* domain, OrtOpSchema** out) {
  result(out) = nullptr;
  const Schema* schema = find_schema(required(domain, "the domain"), required(name, "the name"), opset);
  if (schema != nullptr) publish(out, std::make_shared<SchemaObject>(*schema));
}

void ReleaseOpSchema(OrtOpSchema* schema) {
  release<SchemaObject>(schema);
}

void OpSchema_GetSinceVersion(const OrtOpSchema* schema, int* out) {
  result(out) = SchemaPin(schema)->schema->since;
}

void OpSchema_GetNumInputs(const OrtOpSchema* schema, size_t* out) {
  result(out) = SchemaPin(schema)->schema->inputs.size();
}

void OpSchema_GetNumOutputs(const OrtOpSchema* schema, size_t* out) {
  result(out) = SchemaPin(schema)->schema->outputs.size();
}

void OpSchema_GetInputName(const OrtOpSchema* schema, size_t index, const char** out) {
  result(out) = at(SchemaPin(schema)->schema->inputs, index).name.c_str();
}

void OpSchema_GetOutputName(const OrtOpSchema* schema, size_t index, const char** out) {
  result(out) = at(SchemaPin(schema)->schema->outputs, index).name.c_str();
}

void OpSchema_GetInputTypeConstraint(const OrtOpSchema* handle, size_t index, const OrtOpSchemaTypeConstraint** out) {
  const SchemaPin object(handle);
  result(out) = object->constraint_of(at(object->schema->inputs, index));
}

void OpSchema_GetOutputTypeConstraint(const OrtOpSchema* handle, size_t index, const OrtOpSchemaTypeConstraint** out) {
  const SchemaPin object(handle);
  result(out) = object->constraint_of(at(object->schema->outputs, index));
}

void OpSchema_GetTypeConstraintCount(const OrtOpSchema* schema, size_t* out) {
  result(out) = SchemaPin(schema)->constraints.size();
}

void OpSchema_GetTypeConstraint(const OrtOpSchema* schema, size_t index, const OrtOpSchemaTypeConstraint** out) {
  result(out) = at(SchemaPin(schema)->constraints, index);
}

void OpSchemaTypeConstraint_GetTypeParamName(const OrtOpSchemaTypeConstraint* constraint, const char** out) {
  result(out) = Constraint(constraint)->name;
}

void OpSchemaTypeConstraint_GetAllowedTypes(const OrtOpSchemaTypeConstraint* constraint, const char* const** out,
                                            size_t* count) {
  lend_list(Constraint(constraint)->allowed, out, count);
}

void OpSchemaTypeConstraint_GetInputIndices(const OrtOpSchemaTypeConstraint* constraint, const size_t** out,
                                            size_t* count) {
  lend_list(Constraint(constraint)->inputs, out, count);
}

void OpSchemaTypeConstraint_GetOutputIndices(const OrtOpSchemaTypeConstraint* constraint, const size_t** out,
                                             size_t* count) {
  lend_list(Constraint(constraint)->outputs, out, count);
}

}  // namespace ferrule::ort
