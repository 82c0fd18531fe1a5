// Seeing what optimisation does to a model.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "ferrule/model_info.h"
#include "ferrule/precision.h"
#include "ferrule/value.h"

namespace ferrule {

// The graph in Graphviz's DOT language: as the file has it, or as a Session runs it.
FERRULE_API std::string to_dot(const std::filesystem::path& model, bool optimized = false);

// A node as the file has it, with what can be told of it without a run.
struct NodeInfo {
  std::string node;  // its name, which may be empty
  std::string op;
  List<ValueInfo> inputs;
  List<ValueInfo> outputs;
  std::int64_t parameters = 0;  // elements of the constants that no earlier node uses
  // Two for each multiply-add of a product, and otherwise one for each element. Unset where the shapes do not tell.
  std::optional<double> operations{};
};

// Subgraphs included. `dimension_sizes` is as for a Session.
FERRULE_API List<NodeInfo> list_nodes(const std::filesystem::path& model,
                                      const std::map<std::string, std::int64_t>& dimension_sizes = {});

// A rewrite whose pattern a node fitted, and why it was not applied. The texts are for people, and may change.
struct DeclinedRewrite {
  std::string node;     // such as "Conv node 'stem'"
  std::string rewrite;  // such as "int8 convolution"
  std::string reason;   // such as "it has several groups"
};

// Optimises the model as a Session does, and lists those.
FERRULE_API List<DeclinedRewrite> declined_rewrites(const std::filesystem::path& model);

// A node that is left without a tuned kernel.
struct PlainNode {
  std::string node;  // its name, which may be empty
  std::string op;    // such as "Conv"
};

// Optimises the model as a Session does, and lists those that compute on a run's data. A tuned kernel may still leave
// an unusual shape to the plain one, which only a profile shows.
FERRULE_API List<PlainNode> plain_nodes(const std::filesystem::path& model);

// What a small build must have to run these models: families, each with the operators of it that they use, and
// other parts, with none. It loads each model about thirty times.
FERRULE_API std::map<std::string, List<std::string>> needed_operators(const List<std::filesystem::path>& models);

struct CheckOptions {
  // How far a value may lie from the plain path's, as a share of the largest in its tensor.
  double tolerance = 1e-3;
  int threads = 0;  // as for a Session
  // Of the optimised path. FERRULE_PRECISION does not count here, and Precision::Fast needs a wider tolerance.
  Precision precision = Precision::Default;
};

struct CheckReport {
  bool agrees = true;
  double difference = 0;  // the largest among the model's outputs, measured as the tolerance is
  // Where the paths do not agree: the first node after which they differ, such as "Conv node 'stem'", and how.
  // Where they agree although `difference` is over the tolerance, `finding` says why.
  std::string node{};
  std::string finding{};
};

// Runs the model with optimisation and without. Where the outputs differ, it runs ever closer parts of it to find why.
FERRULE_API CheckReport check(const std::filesystem::path& model, const NamedValues& inputs,
                              const CheckOptions& options = {});

}  // namespace ferrule
