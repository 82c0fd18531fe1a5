#include "onnx/model_files.h"

#include <algorithm>

#include "base/parts.h"
#include "graph/load_budget.h"
#include "onnx/ort_format.h"

namespace ferrule::onnx {

ModelFiles::ModelFiles(const std::filesystem::path& path, std::stop_token stop)
    : source_(std::in_place, path),
      external_files_(ExternalFiles::beside(path)),
      description_(quote_path(path)),
      stop_(std::move(stop)) {
  convert_other_formats();
}

ModelFiles::ModelFiles(const GivenBytes& bytes, const std::filesystem::path& folder, std::stop_token stop)
    : source_(std::in_place, bytes),
      external_files_(ExternalFiles::in_folder(folder)),
      description_("the model from bytes"),
      stop_(std::move(stop)) {
  convert_other_formats();
}

void ModelFiles::convert_other_formats() {
  if (!is_ort_format(*source_)) return;
  require_part(BuildPart::OrtFormat);
  converted_ = ort_format_to_onnx(*source_);
  source_.emplace(std::as_bytes(std::span(converted_)));
}

std::shared_ptr<ModelFiles> ModelFiles::checked(const std::weak_ptr<ModelFiles>& files) {
  std::shared_ptr<ModelFiles> open = files.lock();
  if (!open) fail(ErrorCode::FileAccess, "a weight cannot be read, since its model's files have been closed");
  check_load_stop(open->stop_);
  return open;
}

Weight ModelFiles::weight(const RawTensor& raw, const std::string& name) {
  return {raw.dtype, raw.shape, [files = weak_from_this(), raw, name](uint64_t offset, std::span<std::byte> into) {
            const std::shared_ptr<ModelFiles> open = checked(files);
            with_context([&] { return format_text("cannot load {}: constant {}", open->description_, quote(name)); },
                         [&] { open->read(raw, offset, into); });
          }};
}

Weight ModelFiles::borrow(const Tensor& tensor) {
  if (tensor.byte_size() <= kLargestSmallConstant || stored_bits(tensor.dtype()) < 8) return tensor.clone();
  return {tensor.dtype(), tensor.shape(),
          [files = weak_from_this(), tensor](uint64_t offset, std::span<std::byte> into) {
            checked(files);
            std::copy_n(TensorView(tensor).bytes() + offset, into.size(), into.data());
          }};
}

void ModelFiles::read(const RawTensor& raw, uint64_t offset, std::span<std::byte> into) {
  if (raw.location.empty()) return source_->read_unchanged(raw.offset + offset, into);
  with_context([&] { return "external data file " + quote(raw.location); },
               [&] {
                 std::unique_lock lock(opening_);
                 const std::shared_ptr<const Source> file = external_files_.share(raw.location);
                 lock.unlock();
                 file->read_unchanged(raw.offset + offset, into);
               });
}

}  // namespace ferrule::onnx
