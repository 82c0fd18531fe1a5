#include "cli/outputs.h"

#include "cli/files.h"
#include "cli/inputs.h"
#include "cli/npy/npy.h"
#include "cli/npz.h"
#include "cli/numbers.h"
#include "cli/pictures.h"
#include "cli/terminal.h"
#include "ferrule/value_file.h"
#include "os/file.h"
#include "os/output.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

bool is_known(const std::string& extension) {
  return extension == ".npz" || extension == ".npy" || extension == ".pb" || extension == ".png";
}

// A name that stays inside a folder, also when an archive is unpacked.
std::string safe_name(const std::string& wanted) {
  constexpr std::size_t kLongest = 200;  // leaves room for a suffix in the usual limit of 255 bytes
  std::string name = wanted.empty() ? "_" : wanted.substr(0, kLongest);
  const bool is_text = printable(name) == name;
  for (char& letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '/' || letter == '\\' || (!is_text && (byte < ' ' || byte > '~'))) letter = '_';
  }
  if (name.front() == '.') name.front() = '_';
  return name;
}

[[noreturn]] void refuse_for_numpy(const std::string& name, const std::string& found) {
  refuse("output {} is {}, which a NumPy file cannot hold; use a folder with --format pb, or --select", quote(name),
         found);
}

Tensor numpy_array(const NamedValue& output) {
  if (output.value.kind() != Kind::Tensor) refuse_for_numpy(output.name, to_string(output.value));
  const Tensor tensor = output.value.tensor();
  if (numpy_has(tensor.dtype())) return tensor;
  const DType wider = is_floating(tensor.dtype()) ? DType::Float32 : DType::Int8;
  print_note(fmt::format("saving output {} as {}, as NumPy has no {}", quote(output.name), to_string(wider),
                         to_string(tensor.dtype())));
  return cast(tensor, wider);
}

}  // namespace

OutputWriter::OutputWriter(fs::path target, const std::string& format, List<ValueInfo> outputs,
                           const std::vector<fs::path>& pictures)
    : target_(std::move(target)), outputs_(std::move(outputs)), extension_(lowercase_extension(target_)) {
  if (!format.empty() && !is_known("." + format))
    refuse("expected --format npy, npz, pb or png, found {}", quote(format));
  // A name such as /dev/stdout does not tell the format.
  if (!is_known(extension_) && os::is_stream(target_)) {
    extension_ = !format.empty() ? "." + format : outputs_.size() == 1 && pictures.empty() ? ".npy" : ".npz";
  }
  is_folder_ = !is_known(extension_);
  if (is_folder_) {
    if (format == "npz") refuse("--format npz is for a file, a pipe or a device; a folder takes npy, pb or png");
    // `--output scores.csv` asks for a format, not for a folder of that name.
    if (std::error_code absent; !extension_.empty() && !fs::is_directory(target_, absent)) {
      refuse("cannot save as {}: expected .npz, .npy, .pb, .png or a folder (end its name with '/')",
             quote(extension_));
    }
    extension_ = format.empty() ? ".npy" : "." + format;
  } else if (!format.empty() && extension_ != "." + format) {
    refuse("--format {} disagrees with the file name {}", format, quote(target_.string()));
  } else if (extension_ != ".npz" && !pictures.empty()) {
    refuse("a {} file holds the result of one picture; use a .npz file, or a folder with --format {}", extension_,
           extension_.substr(1));
  } else if (extension_ != ".npz" && outputs_.size() != 1) {
    refuse("a {} file holds one output, but there are {}: {}; use a .npz file, a folder or --select", extension_,
           outputs_.size(), quote_names(outputs_));
  }
  for (const ValueInfo& output : outputs_) {
    if (extension_ == ".png") check_picture_output(output.name, output.type);
    if (extension_ != ".pb" && (output.type.kind() == Kind::Sequence || output.type.kind() == Kind::Map)) {
      refuse_for_numpy(output.name, to_string(output.type));
    }
  }
  for (const fs::path& picture : pictures) pictures_.insert(os::real_path(picture));
  pictures_.erase(fs::path());
}

std::string OutputWriter::distinct_name(const std::string& wanted) {
  const std::string name = safe_name(wanted);
  std::string distinct = name;
  for (int copy = 2; !taken_names_.insert(distinct).second; ++copy) distinct = fmt::format("{}_{}", name, copy);
  return distinct;
}

std::vector<std::string> OutputWriter::add(const std::vector<NamedValue>& values, const fs::path& picture) {
  if (!files_) files_.emplace(is_folder_ ? target_ : target_.parent_path());
  std::vector<std::string> places;
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::string name = extension_ == ".pb" ? fmt::format("output_{}", i) : values[i].name;
    if (!picture.empty()) name = picture.stem().string() + (values.size() > 1 ? "." + name : "");
    name = distinct_name(name);
    const fs::path path = is_folder_ ? target_ / (name + extension_) : target_;
    if (pictures_.contains(os::real_path(path))) {
      refuse("{} is one of the pictures; save to another folder", quote(path.string()));
    }
    places.push_back(path.string());
    if (extension_ == ".pb") {
      write_value(files_->add(path.filename()), values[i], outputs_[i].type);
    } else if (extension_ == ".npy") {
      write_file(files_->add(path.filename()), to_npy(numpy_array(values[i])));
    } else if (extension_ == ".png") {
      const std::vector<std::byte> png = png_of(values[i]);
      write_file(files_->add(path.filename()), {reinterpret_cast<const char*>(png.data()), png.size()});
    } else {
      archived_.push_back({name, numpy_array(values[i])});
      places.back() += ", as " + quote(name);
    }
  }
  return places;
}

void OutputWriter::commit() {
  if (!files_) return;
  if (extension_ == ".npz") write_npz(files_->add(target_.filename()), archived_);
  files_->commit();
}

}  // namespace ferrule::cli
