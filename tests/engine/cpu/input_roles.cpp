#include "engine/cpu/input_roles.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>

#include "base/convert.h"
#include "ferrule/session.h"

namespace ferrule::testing {
namespace {

enum class Role { Constant, Fed, Computed };

// One input of one node.
struct Place {
  size_t node;
  size_t input;
};

// A value for the place, and the outputs that it leads to.
struct Trial {
  Tensor value;
  NamedValues expected;
};

Tensor reversed(const Tensor& tensor) {
  const TensorView from = tensor;
  const Tensor result = tensor.clone();
  const size_t size = element_size(from.dtype);
  for (size_t offset = 0; offset < from.byte_size(); offset += size) {
    std::copy_n(from.bytes() + offset, size, TensorView(result).bytes() + from.byte_size() - offset - size);
  }
  return result;
}

// Other values of the same type and shape, the most likely to be valid first.
std::vector<Tensor> alternatives(const Tensor& tensor) {
  const auto mapped = [&](double factor, double offset) {
    std::vector<double> values = to_doubles(tensor);
    for (double& value : values) value = value * factor + offset;
    return converted(Tensor::from(tensor.shape(), values), tensor.dtype());
  };
  if (Tensor other = reversed(tensor); tensor.size() > 8 && !identical(other, tensor)) return {other};
  if (types::kFloats.contains(tensor.dtype())) return {mapped(0.5, 0), mapped(1, 1)};
  return {reversed(tensor), mapped(1, -1), mapped(1, 1)};
}

class Sweep {
 public:
  Sweep(const TestModel& model, const std::vector<NamedValue>& inputs, Place place, const Tensor& value)
      : model_(model), inputs_(inputs), place_(place), value_(value) {}

  void run(bool was_constant, Expectation expect) const {
    const std::vector<std::byte> fed = variant(Role::Fed);
    std::vector<Trial> trials{{value_, plain(fed, feed(Role::Fed, value_))}};
    for (const Tensor& other : alternatives(value_)) {
      if (trials.size() > 1 || identical(other, value_)) continue;
      try {
        trials.push_back({other, plain(fed, feed(Role::Fed, other))});
      } catch (const Error&) {
        continue;  // It is not valid here, as for an axis past the last.
      }
    }
    for (const Role role : {Role::Fed, Role::Computed, Role::Constant}) {
      // That is the model as it was.
      if (role == Role::Constant && was_constant) continue;
      SCOPED_TRACE(role == Role::Fed ? "fed" : role == Role::Computed ? "computed" : "as a constant");
      const Session session = Session::from_bytes(variant(role), {.threads = 1});
      const auto check = [&](const std::vector<NamedValue>& given, const NamedValues& expected) {
        const NamedValues found = session.run(given);
        for (size_t index = 0; index < found.size(); ++index) expect(found[index].tensor(), expected[index].tensor());
      };
      check(feed(role, value_), trials.front().expected);
      if (role != Role::Constant) {
        check(feed(role, trials.back().value), trials.back().expected);
      } else {
        check(with_other_floats(feed(role, value_)), plain(fed, with_other_floats(feed(Role::Fed, value_))));
      }
    }
  }

 private:
  static NamedValues plain(const std::vector<std::byte>& bytes, const std::vector<NamedValue>& inputs) {
    return Session::from_bytes(bytes, {.threads = 1, .optimize = false}).run(inputs);
  }

  // A constant cannot change, so the model's own inputs do.
  std::vector<NamedValue> with_other_floats(std::vector<NamedValue> given) const {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      const Tensor tensor = given[index].value.tensor();
      if (types::kFloats.contains(tensor.dtype())) given[index].value = reversed(tensor);
    }
    return given;
  }

  // A computed value is gathered from a fed stack of one, at a fed index. No rewrite can see through that.
  static Ints stacked(const Shape& shape) {
    Ints sizes = shape.to_vector();
    sizes.insert(sizes.begin(), 1);
    return sizes;
  }

  std::vector<NamedValue> feed(Role role, const Tensor& value) const {
    std::vector<NamedValue> given = inputs_;
    if (role == Role::Fed) given.push_back({"swept", value});
    if (role == Role::Computed) {
      given.push_back({"swept", value.reshaped(stacked(value.shape()))});
      given.push_back({"index", Tensor::scalar<int64_t>(0)});
    }
    return given;
  }

  std::vector<std::byte> variant(Role role) const {
    TestModel copy;
    copy.model.info = model_.model.info;
    copy_graph(*model_.model.graph, *copy.model.graph);
    Node& node = *std::next(copy.model.graph->nodes().begin(), static_cast<std::ptrdiff_t>(place_.node));
    EdgePtr source = Edge::constant(value_);
    if (role == Role::Fed) source = copy.input("swept", value_.dtype(), value_.shape().to_vector());
    if (role == Role::Computed) {
      const EdgePtr stack = copy.input("swept", value_.dtype(), stacked(value_.shape()));
      const Builder add(node, copy.model.info.opsets[0].version);
      source = add("Gather", {stack, copy.input("index", DType::Int64, {})});
    }
    node.set_input(place_.input, source);
    return copy.bytes();
  }

  const TestModel& model_;
  const std::vector<NamedValue>& inputs_;
  Place place_;
  Tensor value_;
};

// Nothing for an input that is omitted, or that another node computes already.
std::optional<Tensor> value_of(const EdgePtr& edge, const std::vector<NamedValue>& inputs) {
  if (!edge || edge->producer() != nullptr) return std::nullopt;
  if (edge->constant() != nullptr) return *edge->constant();
  return NamedValues(inputs)[edge->name].tensor();
}

// The same for two nodes that differ only in sizes and numbers.
std::string form_of(const Node& node) {
  std::string text = node.op_type;
  for (const EdgePtr& input : node.inputs()) text += !input ? '-' : input->constant() != nullptr ? 'c' : 'v';
  for (const auto& [name, value] : node.attributes.entries()) {
    if (const auto* mode = std::get_if<std::string>(&value)) text += *mode;
  }
  return text;
}

}  // namespace

void sweep_input_roles(const TestModel& model, const std::vector<NamedValue>& inputs, std::set<std::string>& done,
                       Expectation expect) {
  size_t position = 0;
  for (const Node& node : model.model.graph->nodes()) {
    for (size_t input = 0; input < node.inputs().size(); ++input) {
      const std::optional<Tensor> value = value_of(node.input(input), inputs);
      if (!value || !done.insert(format_text("{} {} {}", form_of(node), input, value->dtype())).second) continue;
      SCOPED_TRACE(format_text("input {} of node {}, a {}", input, position, node.op_type));
      Sweep(model, inputs, {position, input}, *value).run(node.input(input)->constant() != nullptr, expect);
    }
    ++position;
  }
}

}  // namespace ferrule::testing
