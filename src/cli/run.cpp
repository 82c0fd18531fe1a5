// ferrule run

#include <algorithm>
#include <optional>

#include "cli/model_arguments.h"
#include "cli/outputs.h"
#include "cli/summary.h"
#include "cli/terminal.h"

namespace ferrule::cli {
namespace {

constexpr std::string_view kDetails = R"(
Arrays of float64, int64 or int32 are converted to the input's type if their values fit it.

Examples:
  ferrule run model.onnx image.npy
  ferrule run bert.onnx tokens.npz --output results.npz
  ferrule run silero_vad.onnx input=chunk.npy sr=16000 state=0
  ferrule run model.onnx test_data_set_0 --output results --format pb)";

struct RunArguments {
  ModelArguments model;
  std::string output;
  std::string format;
  std::vector<std::string> selected;
  int shown = 8;
};

List<ValueInfo> select_outputs(const List<ValueInfo>& outputs, const std::vector<std::string>& names) {
  if (names.empty()) return outputs;
  std::vector<ValueInfo> selected;
  for (const std::string& name : names) selected.push_back(find_value(outputs, "output", name));
  return selected;
}

void run(const RunArguments& arguments) {
  if (arguments.output.empty() && !arguments.format.empty()) refuse("--format needs --output");
  const Session session = arguments.model.load();
  const List<ValueInfo> wanted = select_outputs(session.outputs(), arguments.selected);
  std::optional<OutputWriter> writer;
  if (!arguments.output.empty()) writer.emplace(arguments.output, arguments.format, wanted);

  const NamedValues inputs =
      named_values(gather_inputs(session.info(), arguments.model.inputs, MissingInputs::LeaveOut));
  std::vector<NamedValue> outputs;
  for (const ValueInfo& output : wanted) outputs.push_back({output.name, {}});
  {
    const Progress progress("Running the model");
    session.run(std::span(inputs.data(), inputs.size()), outputs);
  }

  const std::vector<std::string> places = writer ? writer->save(outputs) : std::vector<std::string>();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Table rows = summarize(outputs[i].value, arguments.shown);
    if (writer) rows.push_back({"saved to", places[i]});
    print_table(fmt::format("{}: {}", outputs[i].name, to_string(outputs[i].value)), rows);
  }
}

}  // namespace

Command run_command() {
  const auto arguments = std::make_shared<RunArguments>();
  return {"run", "Run a model once, then summarise or save its outputs", fmt::format("{}{}", kInputHelp, kDetails),
          arguments->model.options_with({
              {"-o,--output", "PATH", &arguments->output, "Save to a .npz, .npy or .pb file, or to a folder"},
              {"--format", "npy|pb", &arguments->format, "The kind of files in that folder (default: npy)"},
              {"--select", "NAME", &arguments->selected, "Give only this output; may be repeated"},
              {"--values", "N", &arguments->shown, "Print the first N elements of each output (default: 8)"},
          }),
          [arguments] { run(*arguments); }};
}

}  // namespace ferrule::cli
