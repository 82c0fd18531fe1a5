// ferrule run

#include <algorithm>
#include <optional>

#include "cli/album.h"
#include "cli/files.h"
#include "cli/model_arguments.h"
#include "cli/outputs.h"
#include "cli/pictures.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "os/output.h"

namespace ferrule::cli {
namespace {

constexpr std::string_view kDetails = R"(
A folder of pictures, or several pictures for one input, take a run each.
Arrays of float64, int64 or int32 are converted to the input's type if their values fit it.

Examples:
  ferrule run model.onnx image.npy
  ferrule run wrapped.onnx cat.jpg
  ferrule run upscaler.onnx photos --output larger --format png
  ferrule run bert.onnx tokens.npz --output results.npz
  ferrule run silero_vad.onnx input=chunk.npy sr=16000 state=0
  ferrule run model.onnx --make-up --select /layer1/Relu_output_0
  ferrule run model.onnx test_data_set_0 --output results --format pb)";

struct RunArguments {
  ModelArguments model;
  std::string output;
  std::string format;
  int shown = 8;
  bool makes_up = false;

  MissingInputs missing() const { return makes_up ? MissingInputs::MakeUp : MissingInputs::LeaveOut; }
};

List<ValueInfo> select_outputs(const List<ValueInfo>& outputs, const std::vector<std::string>& names) {
  if (names.empty()) return outputs;
  std::vector<ValueInfo> selected;
  for (const std::string& name : names) selected.push_back(find_value(outputs, "output", name));
  return selected;
}

std::vector<NamedValue> run_once(const Session& session, const NamedValues& inputs, const List<ValueInfo>& wanted) {
  std::vector<NamedValue> outputs;
  for (const ValueInfo& output : wanted) outputs.push_back({output.name, {}});
  session.run(std::span(inputs.data(), inputs.size()), outputs);
  return outputs;
}

void print_outputs(const std::vector<NamedValue>& outputs, const std::vector<std::string>& places,
                   const RunArguments& arguments, const std::string& prefix = "") {
  // A summary would damage the file.
  if (os::is_standard_output(arguments.output)) return;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Table rows = summarize(outputs[i].value, arguments.shown);
    if (!places.empty()) rows.push_back({"saved to", places[i]});
    print_table(fmt::format("{}{}: {}", prefix, outputs[i].name, to_string(outputs[i].value)), rows);
  }
}

void run_single(const Session& session, const List<ValueInfo>& wanted, const RunArguments& arguments,
                std::optional<OutputWriter>& writer) {
  const NamedValues inputs = named_values(gather_inputs(session.info(), arguments.model.inputs, arguments.missing()));
  std::optional<Progress> progress("Running the model");
  const std::vector<NamedValue> outputs = run_once(session, inputs, wanted);
  std::vector<std::string> places;
  if (writer) {
    progress.emplace("Saving the outputs");
    places = writer->add(outputs);
    writer->commit();
  }
  progress.reset();
  print_outputs(outputs, places, arguments);
}

// One bad file must not cost the others' results, so it is reported and the rest go on.
void run_album(const Session& session, const List<ValueInfo>& wanted, const RunArguments& arguments,
               std::optional<OutputWriter>& writer, const Album& album) {
  std::vector<NamedValue> inputs =
      named_values(gather_inputs(album.other_inputs, album.other_arguments, arguments.missing())).to_vector();
  Value& pixels = inputs.emplace_back(NamedValue{album.input.name, {}}).value;
  std::size_t failures = 0;
  for (std::size_t done = 0; done < album.pictures.size(); ++done) {
    const std::filesystem::path& picture = album.pictures[done];
    std::optional<ProgressBar> bar(std::in_place, done, album.pictures.size());
    std::vector<NamedValue> outputs;
    try {
      pixels = picture_for(album.input, read_file(picture), picture);
    } catch (const Error& error) {
      print_error(error.what());
      ++failures;
      continue;
    }
    try {
      outputs = run_once(session, inputs, wanted);
    } catch (const RunError& error) {
      print_error(fmt::format("{}: {}", quote(picture.string()), error.what()));
      ++failures;
      continue;
    }
    const std::vector<std::string> places = writer ? writer->add(outputs, picture) : std::vector<std::string>();
    bar.reset();
    print_outputs(outputs, places, arguments, picture.string() + ": ");
  }
  if (writer) writer->commit();
  if (failures > 0) refuse("{} of {} pictures failed", failures, album.pictures.size());
}

void run(const RunArguments& arguments) {
  if (arguments.output.empty() && !arguments.format.empty()) refuse("--format needs --output");
  const Session session = arguments.model.load();
  const List<ValueInfo> wanted = select_outputs(session.outputs(), arguments.model.extra_outputs);
  const std::optional<Album> album = find_album(session.info(), arguments.model.inputs);
  std::optional<OutputWriter> writer;
  if (!arguments.output.empty()) {
    writer.emplace(arguments.output, arguments.format, wanted, album.value_or(Album()).pictures);
  }
  album ? run_album(session, wanted, arguments, writer, *album) : run_single(session, wanted, arguments, writer);
}

}  // namespace

Command run_command() {
  const auto arguments = std::make_shared<RunArguments>();
  return {"run", "Run a model once, then summarise or save its outputs", fmt::format("{}{}", kInputHelp, kDetails),
          arguments->model.options_with({
              {"-o,--output", "PATH", &arguments->output, "Save to a .npz, .npy, .pb or .png file, a folder or a pipe"},
              {"--format", "npy|npz|pb|png", &arguments->format, "The format for a folder or a pipe (default: npy)"},
              {"--select", "NAME", &arguments->model.extra_outputs,
               "Give only this output, or this inner tensor; may be repeated"},
              {"--make-up", "", &arguments->makes_up, "Make up the inputs that are not given, as `ferrule bench` does"},
              {"--values", "N", &arguments->shown, "Print the first N elements of each output (default: 8)"},
          }),
          [arguments] { run(*arguments); }};
}

}  // namespace ferrule::cli
