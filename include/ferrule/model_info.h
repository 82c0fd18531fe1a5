#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <string>

#include "ferrule/type.h"

namespace ferrule {

struct ValueInfo {
  std::string name;
  Type type;
  std::string denotation{};  // what the value stands for, such as "IMAGE"; usually empty
};

// "input_ids: int64[batch, sequence]"
FERRULE_API std::ostream& operator<<(std::ostream& stream, const ValueInfo& info);

struct Opset {
  std::string domain;  // "ai.onnx" for the standard operators
  std::int64_t version = 0;
};

struct Property {
  std::string key;
  std::string value;
};

struct OperatorCount {
  std::string domain;
  std::string name;
  std::int64_t count = 0;  // nodes in subgraphs included
  bool supported = true;
};

// What a model file says of itself.
struct ModelInfo {
  List<ValueInfo> inputs;           // those that a run must be given
  List<ValueInfo> optional_inputs;  // those that have an initializer as their default
  List<ValueInfo> outputs;

  std::int64_t ir_version = 0;
  List<Opset> opsets;
  List<OperatorCount> operators;

  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::int64_t model_version = 0;
  bool has_model_version = false;
  List<Property> metadata;

  // Why a Session would refuse the model (too new a version, unknown operators), a sentence each.
  List<std::string> unsupported;
};

// Describes a model without preparing it to run, so it works on models that ferrule does not support.
FERRULE_API ModelInfo inspect(const std::filesystem::path& path);

}  // namespace ferrule
