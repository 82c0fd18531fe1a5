// Writing ONNX files.
#pragma once

#include <filesystem>
#include <string>

#include "graph/model.h"
#include "onnx/tensor_writer.h"

namespace ferrule::onnx {

// Leaves room for the graph below protobuf's limit of 2 GiB.
constexpr size_t kInlineTensorBytes = size_t{1900} << 20;

// The nodes must be of the opsets in model.info. The file is written whole or not at all. If the constants take more
// than `inline_bytes`, the large ones go to a second file, whose name has ".data" added.
void write_model(const Model& model, const std::filesystem::path& path, size_t inline_bytes = kInlineTensorBytes);

// Always writes a second file, with the constants of `threshold` bytes or more. `data_name` is relative to the folder
// of `path`, and must stay inside it, as readers demand.
void write_model_and_data(const Model& model, const std::filesystem::path& path, const std::filesystem::path& data_name,
                          size_t threshold);

// The bytes of such a file, with every tensor inside that `store` does not take.
std::string serialize_model(const Model& model, const TensorStore& store = {});

}  // namespace ferrule::onnx
