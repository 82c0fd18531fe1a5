// Adding an operator to a session. docs/cpp.md has an example.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

class Attributes;

// The attributes of the node that is running.
class FERRULE_API NodeAttributes {
 public:
  using Value = std::variant<std::int64_t, float, std::string, Tensor, std::vector<std::int64_t>, std::vector<float>,
                             std::vector<std::string>>;

  explicit NodeAttributes(const Attributes& attributes) : attributes_(attributes) {}
  NodeAttributes(const NodeAttributes&) = delete;
  NodeAttributes& operator=(const NodeAttributes&) = delete;
  ~NodeAttributes() = default;

  // T is one of Value's types. Both throw if the attribute has another, and the first if it is absent.
  template <class T>
  T get(const std::string& name) const {
    return std::get<T>(read(name, T(), true));
  }
  template <class T>
  T get(const std::string& name, const T& fallback) const {
    return std::get<T>(read(name, fallback, false));
  }

 private:
  Value read(const std::string& name, Value fallback, bool is_required) const;

  const Attributes& attributes_;
};

// Valid until the kernel returns.
template <class T>
struct KernelInput {
  Shape shape;
  std::span<const T> values;
};

template <class T>
class KernelOutput {
 public:
  explicit KernelOutput(std::optional<Tensor>& tensor) : tensor_(&tensor) {}

  // Zeros, or empty strings, for the kernel to write until it returns. A run fails unless each output gets a shape.
  std::span<T> allocate(const Shape& shape) const {
    if (*tensor_) throw ArgumentError(ErrorCode::InvalidArgument, "an output was allocated twice");
    Tensor& tensor = tensor_->emplace(dtype_of<T>, shape);
    return {tensor.data<T>(), tensor.size()};
  }

 private:
  std::optional<Tensor>* tensor_;
};

class CustomOperator {
 public:
  // `kernel` takes the attributes, and then a KernelInput or a KernelOutput for each of the node's, whose types the
  // model must have. Runs call it from any number of threads at once. What it throws fails the run.
  template <class Kernel>
  CustomOperator(std::string domain, std::string name, const Kernel& kernel)
      : domain_(std::move(domain)), name_(std::move(name)) {
    adopt(std::function(kernel));
  }

 private:
  friend struct SessionAccess;

  struct Cursor {
    const Tensor* input;
    std::optional<Tensor>* output;
  };

  template <class T>
  void declare(const KernelInput<T>* /*type*/) {
    inputs_.push_back(dtype_of<T>);
  }
  template <class T>
  void declare(const KernelOutput<T>* /*type*/) {
    outputs_.push_back(dtype_of<T>);
  }
  template <class T>
  static KernelInput<T> next(Cursor& cursor, const KernelInput<T>* /*type*/) {
    const Tensor& tensor = *cursor.input++;
    return {tensor.shape(), {tensor.data<T>(), tensor.size()}};
  }
  template <class T>
  static KernelOutput<T> next(Cursor& cursor, const KernelOutput<T>* /*type*/) {
    return KernelOutput<T>(*cursor.output++);
  }

  template <class... Operands>
  void adopt(std::function<void(const NodeAttributes&, Operands...)> kernel) {
    (declare(static_cast<std::decay_t<Operands>*>(nullptr)), ...);
    kernel_ = [kernel = std::move(kernel)](const NodeAttributes& attributes, Cursor cursor) {
      // Braces evaluate in order.
      std::apply(kernel, std::tuple<const NodeAttributes&, std::decay_t<Operands>...>{
                             attributes, next(cursor, static_cast<std::decay_t<Operands>*>(nullptr))...});
    };
  }

  std::string domain_;
  std::string name_;
  std::vector<DType> inputs_;
  std::vector<DType> outputs_;
  std::function<void(const NodeAttributes&, Cursor)> kernel_;
};

}  // namespace ferrule
