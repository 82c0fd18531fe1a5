// What an operator is: its attributes, one rule for types and shapes, and a plain kernel.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/dispatch.h"
#include "base/workers.h"
#include "graph/graph.h"

namespace ferrule {

// What a rule sees of a node. At load, sizes may be symbolic or unknown. Before a kernel runs, the same rule runs on
// numbers, and the kernel's memory safety rests on the checks that it makes then.
class Inference {
 public:
  Inference(std::span<const Fact* const> inputs, std::span<Fact> outputs) : inputs_(inputs), outputs_(outputs) {}
  // For handing the same outputs to another rule.
  Inference with_inputs(std::span<const Fact* const> inputs) const { return {inputs, outputs_}; }

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  const Fact& input(size_t index) const;

  DType dtype(size_t index) const { return input(index).dtype; }
  // The input's type, which must be in `allowed`. An omitted input passes, as Undefined.
  DType check_dtype(size_t index, DTypeSet allowed) const;
  // The same for several inputs that must have one type; by default, all of them.
  DType check_same_dtype(DTypeSet allowed, std::initializer_list<size_t> indices = {}) const;

  const Dims& dims(size_t index) const;
  // The same, where the rank must be `rank`.
  const Dims& dims(size_t index, size_t rank) const;
  // For rules with kAnyRank: whether every input has a rank, and an input's sizes even where it has none.
  bool has_ranks() const;
  Dims dims_or_unknown(size_t index, size_t rank) const { return input(index).dims ? dims(index, rank) : Dims(rank); }
  // Where the input is present, its sizes must be these.
  void check_dims(size_t index, const Dims& expected) const;
  // Where the input is present, it must hold one element.
  void check_scalar(size_t index) const;

  // An input's contents, where they are known. List inputs that decide a shape in OperatorSpec::shape_inputs.
  const Tensor* constant(size_t index) const;
  std::optional<Ints> integers(size_t index) const;
  // The same with symbolic and unknown elements. Nothing where even their count is unknown, or is too large for a
  // list of sizes.
  std::optional<Dims> elements(size_t index) const;

  // Setting an output that the node does not have does nothing.
  size_t output_count() const { return outputs_.size(); }
  void set_dtype(size_t index, DType dtype) const;
  void set_dims(size_t index, Dims dims) const;
  void set_container(size_t index, const Type& type) const;

 private:
  std::span<const Fact* const> inputs_;
  std::span<Fact> outputs_;
};

// A kernel's input or output.
struct Operand {
  TensorView view;  // its dtype is Undefined unless this is a tensor
  Value value;      // a sequence or a map; or what keeps `view` alive, where the operand owns it

  void hold(const Value& held);
};

// What a kernel sees of a node. Outputs whose shapes the rule gave are allocated, uninitialised and apart from the
// inputs (but see Operator::updated_input). The kernel gives the others with set_output.
class Call {
 public:
  Call(std::span<const Operand* const> inputs, std::span<Operand* const> outputs, Workers& workers)
      : inputs_(inputs), outputs_(outputs), workers_(&workers) {}

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  const TensorView& input(size_t index) const { return operand(index).view; }
  // Null where the input is omitted.
  const TensorView* find_input(size_t index) const { return has_input(index) ? &input(index) : nullptr; }
  // An input of any kind, to keep. A tensor is copied.
  Value value(size_t index) const;
  const Operand& operand(size_t index) const {
    require(has_input(index), "input {} is missing", index);
    return *inputs_[index];
  }

  size_t output_count() const { return outputs_.size(); }
  bool has_output(size_t index) const { return index < outputs_.size(); }
  const TensorView& output(size_t index = 0) const {
    require(has_output(index), "output {} is missing", index);
    return outputs_[index]->view;
  }
  // Only for an output that the rule left open. It does nothing if the node does not have that output.
  void set_output(size_t index, const Value& value) const;

  Workers& workers() const { return *workers_; }

 private:
  std::span<const Operand* const> inputs_;
  std::span<Operand* const> outputs_;
  Workers* workers_;
};

// Says that a device's provider runs an operator, and where its operands lie.
struct Assignment {
  struct NodeName {
    std::string name;
    std::string op_type;
    std::string domain;
  };

  std::string provider{};         // empty for a copy between two memories
  std::vector<NodeName> nodes{};  // those of the model that it stands for
  // Null, or past the end, is the host's memory.
  std::vector<const DeviceMemory*> inputs{};
  std::vector<const DeviceMemory*> outputs{};
};

// Made once from a node, whose attributes its constructor checks and copies. It is immutable, and outlives the node.
class Operator {
 public:
  Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  // Checks the inputs' types and sets the outputs'. It is called once every input has a type.
  virtual void infer_types(const Inference& node) const = 0;
  // The same for shapes. It is called once every tensor input has a rank as well.
  virtual void infer_shapes(const Inference& node) const = 0;
  // The plain kernel: the oracle for tuned ones, the constant folder and the fallback. It is not called when every
  // output is an empty tensor.
  virtual void run(const Call& call) const = 0;
  // The input that an output is a changed copy of, such as a cache with one more row. Where nothing else needs that
  // input and both have one size, the executor may give them the same memory, and the kernel then skips the copy.
  virtual std::optional<size_t> updated_input(size_t /*output*/) const { return std::nullopt; }
  // Null for the CPU's.
  virtual const Assignment* assignment() const { return nullptr; }

  const DeviceMemory* input_memory(size_t index) const;
  const DeviceMemory* output_memory(size_t index) const;
};

// An operator whose first output is its first input's elements, in order, under another shape. The executor makes
// that an alias, so a subclass has only a rule.
class ViewOperator : public Operator {
 public:
  void infer_types(const Inference& node) const override { node.set_dtype(0, node.dtype(0)); }
  void run(const Call& call) const final;
};

}  // namespace ferrule
