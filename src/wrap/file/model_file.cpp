#include "wrap/file/model_file.h"

#include <algorithm>
#include <map>

#include "onnx/tensor_reader.h"
#include "onnx/tensor_writer.h"
#include "wrap/file/graphs.h"

namespace ferrule::wrapping {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBlockBytes = size_t{1} << 20;

std::vector<Proto*> external_tensors(Proto& model) {
  std::vector<Proto*> found;
  const auto take_dense = [&](Proto& holder, Proto::Number number) {
    for (Proto* tensor : holder.children(number)) {
      if (tensor->integer(tensor_field::kDataLocation) == 1) found.push_back(tensor);
    }
  };
  const auto take_sparse = [&](Proto& holder, Proto::Number number) {
    for (Proto* sparse : holder.children(number)) {
      for (const auto part : {sparse_field::kValues, sparse_field::kIndices}) take_dense(*sparse, part);
    }
  };
  const auto take_attributes = [&](Proto& holder, Proto::Number number) {
    using namespace attribute_field;
    for (Proto* attribute : holder.children(number)) {
      for (const auto value : {kTensor, kTensors}) take_dense(*attribute, value);
      for (const auto value : {kSparseTensor, kSparseTensors}) take_sparse(*attribute, value);
    }
  };
  for (const Body outermost : outermost_bodies(model)) {
    for_each_body(outermost, [&](Body body) {
      for (Proto* node : body.nodes()) take_attributes(*node, node_field::kAttribute);
      if (body.is_function) return take_attributes(*body.proto, function_field::kDefault);
      take_dense(*body.proto, graph_field::kInitializer);
      take_sparse(*body.proto, graph_field::kSparseInitializer);
    });
  }
  return found;
}

ExternalPlace place_of(const Proto& tensor, ExternalFiles& files) {
  const std::string bytes = tensor.bytes();
  Source source(std::as_bytes(std::span(bytes)));
  return with_context([&] { return "tensor " + quote(tensor.text(tensor_field::kName)); },
                      [&] { return find_external_data(Message(source), files); });
}

void refer_to(Proto& tensor, const DataFile& data, Extent extent) {
  const auto entries = ExternalBytes{data.location, extent.offset, extent.size}.entries();
  tensor.erase_if(tensor_field::kExternalData, [&](const Proto& entry) {
    const std::string key = entry.text(pair_field::kKey);
    // A checksum is that of the whole file that the tensor was in.
    return key == "checksum" || std::ranges::any_of(entries, [&](const auto& pair) { return pair.first == key; });
  });
  for (const auto& [key, value] : entries) {
    Proto& entry = tensor.add(tensor_field::kExternalData, Proto());
    entry.set(pair_field::kKey, key);
    entry.set(pair_field::kValue, value);
  }
}

// Gives the offset of the copy.
uint64_t copy_extent(Source& from, Extent extent, DataFile& to) {
  const uint64_t offset = to.start_tensor();
  std::string block;
  for (uint64_t done = 0; done < extent.size; done += block.size()) {
    block.resize(std::min<uint64_t>(kBlockBytes, extent.size - done));
    from.read({extent.offset + done, block.size()}, block.data());
    to.file.write(block);
  }
  return offset;
}

void write_message(const Proto& model, OutputFile& file) {
  check_message_size(model.byte_size());
  std::string pending;
  model.write([&](std::string_view piece) {
    if (pending.size() + piece.size() < kBlockBytes) return void(pending += piece);
    file.write(std::exchange(pending, {}));
    file.write(piece);
  });
  file.write(pending);
}

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

}  // namespace

Proto read_proto(const fs::path& path) {
  const InputFile file(path);
  check_message_size(file.size());
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return Proto(std::move(bytes));
}

void write_proto(Proto& model, const fs::path& origin, const fs::path& path) {
  const fs::path data_path = DataFile::path_for(path);
  const std::vector<Proto*> tensors = external_tensors(model);
  ExternalFiles files = ExternalFiles::beside(origin);
  const bool is_beside = is_same_file(folder_of(origin), folder_of(path));
  bool data_stays = is_beside && is_same_file(origin, path);
  std::vector<ExternalPlace> places;
  for (const Proto* tensor : tensors) {
    places.push_back(place_of(*tensor, files));
    const fs::path source = folder_of(origin) / places.back().location;
    if (is_same_file(source, path)) {
      fail(ErrorCode::InvalidArgument, "{} holds the model's external data", quote_path(path));
    }
    data_stays |= is_beside && is_same_file(source, data_path);
  }

  const auto context = [&] { return "cannot write " + quote_path(path); };
  with_context(context, [&] {
    OutputFile file(path);
    if (file.is_stream() && !tensors.empty()) {
      fail(ErrorCode::InvalidArgument, "it is a pipe or a device, but the model's external data needs a second file");
    }
    // Not an optional: an OutputFile cannot move.
    const std::unique_ptr<DataFile> data(tensors.empty() || data_stays ? nullptr
                                                                       : new DataFile(DataFile::beside(path)));
    std::map<std::tuple<std::string, uint64_t, uint64_t>, uint64_t> copies;  // tensors may share their bytes
    for (size_t index = 0; data && index < tensors.size(); ++index) {
      const auto& [location, extent] = places[index];
      const auto [copy, is_new] = copies.try_emplace({location, extent.offset, extent.size});
      if (is_new) copy->second = copy_extent(files.open(location), extent, *data);
      refer_to(*tensors[index], *data, {copy->second, extent.size});
    }
    write_message(model, file);
    if (data) data->file.commit();
    file.commit();
  });
}

}  // namespace ferrule::wrapping
