// Small models for tests:
//
//   TestModel model;
//   const EdgePtr x = model.input("x", DType::Float32, {-1, 3});
//   model.output("y", model.add("Add", {x, scalar_edge(1.0F)}));
//   const Session session = Session::from_bytes(model.bytes());
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "graph/model.h"
#include "ops/builder.h"

namespace ferrule::testing {

class TestModel {
 public:
  explicit TestModel(int64_t opset = kNewestOpset);

  Model model;
  // Appends a node. For a subgraph, use Builder(subgraph.result(), opset).
  const Builder add;

  // A size of -1 is free.
  EdgePtr input(const std::string& name, DType dtype, const Ints& sizes);
  EdgePtr input(const std::string& name, const Type& type);
  // An input with an initializer. These come after all other inputs.
  EdgePtr optional_input(const std::string& name, const Tensor& fallback);
  // Without a `type`, it is declared as what is known of the edge.
  void output(const std::string& name, const EdgePtr& edge, const Type& type = {});

  // The model as an ONNX file.
  std::vector<std::byte> bytes() const;
};

// A profile's name for a step, less its product kernels: "conv+relu" for "conv+relu (avx2_float32)".
std::string step_name(std::string kernel);

}  // namespace ferrule::testing
