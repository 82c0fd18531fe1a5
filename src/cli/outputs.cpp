#include "cli/outputs.h"

#include <set>

#include "cli/files.h"
#include "cli/inputs.h"
#include "cli/npy/npy.h"
#include "cli/npz.h"
#include "cli/numbers.h"
#include "cli/terminal.h"
#include "ferrule/value_file.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

// Names that are distinct, and that stay inside a folder, also when an archive is unpacked.
class FileNamer {
 public:
  std::string name_for(const std::string& output) {
    constexpr std::size_t kLongest = 200;  // leaves room for a suffix in the usual limit of 255 bytes
    std::string name = output.empty() ? "_" : output.substr(0, kLongest);
    const bool is_text = printable(name) == name;
    for (char& letter : name) {
      const auto byte = static_cast<unsigned char>(letter);
      if (letter == '/' || letter == '\\' || (!is_text && (byte < ' ' || byte > '~'))) letter = '_';
    }
    if (name.front() == '.') name.front() = '_';

    std::string distinct = name;
    for (int copy = 2; !taken_.insert(distinct).second; ++copy) distinct = fmt::format("{}_{}", name, copy);
    return distinct;
  }

 private:
  std::set<std::string> taken_;
};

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

OutputWriter::OutputWriter(fs::path target, const std::string& format, List<ValueInfo> outputs)
    : target_(std::move(target)), outputs_(std::move(outputs)), extension_(lowercase_extension(target_)) {
  if (!format.empty() && format != "npy" && format != "pb")
    refuse("expected --format npy or pb, found {}", quote(format));
  is_folder_ = extension_ != ".npz" && extension_ != ".npy" && extension_ != ".pb";
  if (is_folder_) {
    // `--output scores.csv` asks for a format, not for a folder of that name.
    if (std::error_code absent; !extension_.empty() && !fs::is_directory(target_, absent)) {
      refuse("cannot save as {}: expected .npz, .npy, .pb or a folder (end its name with '/')", quote(extension_));
    }
    extension_ = format.empty() ? ".npy" : "." + format;
  } else if (!format.empty() && extension_ != "." + format) {
    refuse("--format {} disagrees with the file name {}", format, quote(target_.string()));
  } else if (extension_ != ".npz" && outputs_.size() != 1) {
    refuse("a {} file holds one output, but there are {}: {}; use a .npz file, a folder or --select", extension_,
           outputs_.size(), quote_names(outputs_));
  }
  for (const ValueInfo& output : outputs_) {
    if (extension_ != ".pb" && (output.type.kind() == Kind::Sequence || output.type.kind() == Kind::Map)) {
      refuse_for_numpy(output.name, to_string(output.type));
    }
  }
}

std::vector<std::string> OutputWriter::save(const std::vector<NamedValue>& values) const {
  const Progress progress("Saving the outputs");
  StagedFiles files(is_folder_ ? target_ : target_.parent_path());
  FileNamer namer;
  std::vector<NamedValue> archived;
  std::vector<std::string> places;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::string name = extension_ == ".pb" ? fmt::format("output_{}", i) : namer.name_for(values[i].name);
    const fs::path path = is_folder_ ? target_ / (name + extension_) : target_;
    places.push_back(path.string());
    if (extension_ == ".pb") {
      write_value(files.add(path.filename()), values[i], outputs_[i].type);
    } else if (extension_ == ".npy") {
      write_file(files.add(path.filename()), to_npy(numpy_array(values[i])));
    } else {
      archived.push_back({name, numpy_array(values[i])});
      places.back() += ", as " + quote(name);
    }
  }
  if (extension_ == ".npz") write_npz(files.add(target_.filename()), archived);
  files.commit();
  return places;
}

}  // namespace ferrule::cli
