// Common subexpressions. Exporters give each use of a small constant a copy of its own, so those count by contents.
#include <bit>

#include "passes/simplify.h"

namespace ferrule::passes {
namespace {

constexpr size_t kLargestComparedBytes = 256;

const Tensor* small_constant(const EdgePtr& edge) {
  const Tensor* tensor = edge && edge->fact.constant ? edge->constant() : nullptr;
  const bool is_small = tensor != nullptr && tensor->byte_size() <= kLargestComparedBytes;
  return is_small && tensor->dtype() != DType::String ? tensor : nullptr;
}

class Hash {
 public:
  size_t value() const { return value_; }

  void add(std::string_view bytes) { value_ = value_ * 31 + std::hash<std::string_view>()(bytes); }
  template <class T>
  void add_bytes(const T* first, size_t count = 1) {
    add({reinterpret_cast<const char*>(first), count * sizeof(T)});
  }
  void add_edge(const EdgePtr& edge) {
    if (const Tensor* tensor = small_constant(edge)) {
      value_ += tensor->shape().rank();
      return add({static_cast<const char*>(tensor->raw_data()), tensor->byte_size()});
    }
    const auto address = reinterpret_cast<std::uintptr_t>(edge.get());
    add_bytes(&address);
  }

 private:
  size_t value_ = 0;
};

// Sizes that are known to be the same are one value, whichever tensors they were read from. That leaves fewer users of
// the tensors inside patterns.
bool gives_known_sizes(const Node& node) {
  if (node.outputs().size() != 1) return false;
  const std::optional<Dims>& elements = node.output()->fact.elements;
  return elements && std::ranges::none_of(*elements, &Dim::is_unknown);
}

bool gives_same_sizes(const Node& a, const Node& b) {
  if (!gives_known_sizes(a) || !gives_known_sizes(b)) return false;
  const Fact& first = a.output()->fact;
  const Fact& second = b.output()->fact;
  return first.dtype == second.dtype && surely_equal(*first.dims, *second.dims) &&
         surely_equal(*first.elements, *second.elements);
}

// Attributes of the rarer types are left to the comparison.
size_t hash_of(const Node& node) {
  Hash hash;
  if (gives_known_sizes(node)) {
    hash.add(to_string(node.output()->fact) + to_string(*node.output()->fact.elements));
    return hash.value();
  }
  hash.add(node.op_type);
  for (const EdgePtr& input : node.inputs()) hash.add_edge(input);
  for (const auto& [name, value] : node.attributes.entries()) {
    if (const auto* integer = std::get_if<int64_t>(&value)) hash.add_bytes(integer);
    if (const auto* real = std::get_if<float>(&value)) hash.add_bytes(real);
    if (const auto* list = std::get_if<Ints>(&value)) hash.add_bytes(list->data(), list->size());
  }
  return hash.value();
}

template <class T>
bool are_equal(const Attribute& a, const Attribute& b) {
  return std::holds_alternative<T>(a) && std::get<T>(a) == std::get<T>(b);
}

bool is_same_attribute(const Attributes::Entry& first, const Attributes::Entry& second) {
  const Attribute& a = first.second;
  const Attribute& b = second.second;
  if (first.first != second.first || a.index() != b.index()) return false;
  if (const auto* tensor = std::get_if<Tensor>(&a)) return identical(*tensor, std::get<Tensor>(b));
  if (const auto* real = std::get_if<float>(&a)) {
    return std::bit_cast<std::uint32_t>(*real) == std::bit_cast<std::uint32_t>(std::get<float>(b));
  }
  return are_equal<int64_t>(a, b) || are_equal<Ints>(a, b) || are_equal<std::string>(a, b) || are_equal<Strings>(a, b);
}

bool is_same_input(const EdgePtr& a, const EdgePtr& b) {
  if (a == b) return true;
  return small_constant(a) != nullptr && small_constant(b) != nullptr && identical(*a->constant(), *b->constant());
}

bool is_same_node(const Node& a, const Node& b) {
  if (gives_same_sizes(a, b)) return true;
  return a.spec == b.spec && a.opset == b.opset && a.outputs().size() == b.outputs().size() &&
         std::ranges::equal(a.inputs(), b.inputs(), is_same_input) &&
         std::ranges::equal(a.attributes.entries(), b.attributes.entries(), is_same_attribute);
}

}  // namespace

bool Repeats::reuse_earlier(Node& node) {
  if (node.spec->has(kRandom)) return false;
  Node*& earlier = seen_[hash_of(node)];
  if (earlier == nullptr || earlier == &node || earlier->is_removed() || !is_same_node(*earlier, node)) {
    earlier = &node;
    return false;
  }
  for (size_t index = 0; index < node.outputs().size(); ++index) {
    replace_edge(node.output(index), earlier->output(index));
  }
  return true;
}

}  // namespace ferrule::passes
