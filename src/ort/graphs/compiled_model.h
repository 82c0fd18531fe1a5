// Saving a model in which the parts that providers compiled are EPContext nodes.
#pragma once

#include "onnx/tensor_writer.h"
#include "ort/key_values.h"
#include "session/access.h"

namespace ferrule::ort {

struct CompiledOutput {
  // Where the model goes: to `write` if that is set, or else to the file.
  std::filesystem::path path{};
  std::function<void(std::string_view)> write{};
  bool refuses_existing_file = false;
  bool needs_compiled_nodes = false;

  // Where its initializers go: to `store`, or else those of `threshold` bytes or more to a file beside the model.
  onnx::TensorStore store{};
  std::filesystem::path data_file{};
  size_t threshold = 0;
};

// "m_ctx.onnx" for "m.onnx".
std::filesystem::path default_output_path(const ModelSource& source);
// Without compiled parts, it saves the model as the providers saw it.
void save_compiled(const Model& model, const CompiledOutput& output);
// What the entries ep.context_enable and so on ask for, if anything.
std::function<void(const Model&)> saver_from_config(const KeyValues& config, const ModelSource& source);

}  // namespace ferrule::ort
