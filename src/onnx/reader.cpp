#include "onnx/reader.h"

#include "onnx/importer.h"
#include "onnx/survey.h"

namespace ferrule::onnx {
namespace {

Model read(const std::shared_ptr<ModelFiles>& files, const ReadOptions& options) {
  files->external_files().add(options.files_in_memory);
  Source& source = files->source();
  ModelOutline outline = read_outline(source);
  const Survey found = survey(source, outline, options);
  if (!found.refusals.empty()) {
    const Error& first = found.refusals.front();
    throw_error(first.code(), first.what(), first.detail());
  }
  sort_nodes(outline.graph);
  for (auto& [key, function] : outline.functions) {
    GraphOutline& body = function.body;
    with_context([&] { return "function " + quote(body.name); }, [&] { sort_nodes(body); });
  }
  Model model = import_model(*files, outline, found.info, options);
  model.external_data_files = files->external_files().opened();
  model.files = files;
  return model;
}

ModelInfo read_info(ModelFiles files, const OperatorRegistry& operators) {
  return survey(files.source(), read_outline(files.source()), {operators}).info;
}

}  // namespace

Model read_model(const std::filesystem::path& path, const ReadOptions& options) {
  Model model = with_context([&] { return "cannot load " + quote_path(path); },
                             [&] { return read(std::make_shared<ModelFiles>(path, options.stop), options); });
  model.path = path;
  return model;
}

Model read_model(const GivenBytes& bytes, const ReadOptions& options) {
  return with_context(
      [] { return "cannot load the model from bytes"; },
      [&] { return read(std::make_shared<ModelFiles>(bytes, options.external_data_folder, options.stop), options); });
}

ModelInfo read_model_info(const std::filesystem::path& path, const OperatorRegistry& operators) {
  return with_context([&] { return "cannot read " + quote_path(path); },
                      [&] { return read_info(ModelFiles(path, {}), operators); });
}

ModelInfo read_model_info(const GivenBytes& bytes, const OperatorRegistry& operators) {
  return with_context([] { return "cannot read the model from bytes"; },
                      [&] { return read_info(ModelFiles(bytes, {}, {}), operators); });
}

}  // namespace ferrule::onnx
