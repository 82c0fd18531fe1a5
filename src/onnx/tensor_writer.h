// Writing TensorProto and TypeProto.
#pragma once

#include <protozero/pbf_writer.hpp>

#include "base/file.h"
#include "graph/attributes.h"

namespace ferrule::onnx {

using MessageWriter = protozero::pbf_writer;

// No protobuf message may be larger.
constexpr size_t kMessageBytes = (size_t{2} << 30) - 1;

// Where a tensor's bytes lie outside its model.
struct ExternalBytes {
  std::string location;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  // As a TensorProto's external_data.
  std::vector<std::pair<std::string, std::string>> entries() const;
};

// Stores a tensor's bytes and says where, or gives nothing to leave them inside the model.
using TensorStore = std::function<std::optional<ExternalBytes>(std::string_view name, const TensorView& tensor,
                                                               std::string_view bytes)>;

// A file beside the model, for its large tensors.
struct DataFile {
  OutputFile file;
  std::string location;
  // Smaller tensors stay inside the model, which is the only place where other tools' shape inference reads them.
  size_t threshold = 1024;

  // The usual one: the model's name with ".data" added.
  static std::filesystem::path path_for(const std::filesystem::path& model);
  static DataFile beside(const std::filesystem::path& model);
  // Pads the file to where the next tensor's bytes go, and gives that offset.
  uint64_t start_tensor();
  // The result refers to this file.
  TensorStore store();
};

// Each writes the fields of a message that the caller has opened.
void write_tensor(MessageWriter& message, std::string_view name, const TensorView& tensor,
                  const TensorStore& store = {});
void write_value_info(MessageWriter& graph, std::uint32_t field, const std::string& name, const Type& type);
void write_type(MessageWriter& message, const Type& type);
void write_attribute(MessageWriter& message, const std::string& name, const Attribute& attribute);

void write_text(MessageWriter& message, std::uint32_t field, std::string_view text);
void write_property(MessageWriter& message, std::uint32_t field, std::string_view key, std::string_view value);

// Fails where a message of this size could not be read back.
void check_message_size(size_t bytes);

}  // namespace ferrule::onnx
