// ferrule check

#include "cli/distance.h"
#include "cli/model_arguments.h"
#include "cli/precision_cost.h"
#include "cli/terminal.h"
#include "ferrule/diagnose.h"

namespace ferrule::cli {
namespace {

constexpr std::string_view kDetails = R"(
Inputs that are not given are made up, as for `ferrule bench`. Where the outputs differ, it names the
first node after which the two paths do, and exits with 8.

With --precision fast it does that at the default precision, and then shows what `fast` costs and gains
against `exact`. That error is expected, and does not change the exit code.

With a provider, it compares that provider's outputs with the CPU's instead.

Examples:
  ferrule check model.onnx image.npy
  ferrule check bert.onnx --dim sequence_length=128 --tolerance 1e-5
  ferrule check bert.onnx tokens.npz --precision fast)";

struct CheckArguments {
  ModelArguments model;
  double tolerance = CheckOptions().tolerance;
};

void check_model(const CheckArguments& arguments) {
  const ModelArguments& model = arguments.model;
  const std::vector<Input> inputs = gather_inputs(inspect(model.path), model.inputs, MissingInputs::MakeUp);
  const Precision precision = model.chosen_precision();
  if (const std::optional<Device> device = model.provider.device()) {
    const Session session = model.load();
    print_placement(session.placement());
    const Session on_cpu(model.path, {.threads = model.threads, .precision = Precision::Exact});
    return compare_outputs(device->provider() + " and the CPU", on_cpu.run(named_values(inputs)),
                           session.run(named_values(inputs)), arguments.tolerance);
  }
  const CheckOptions options{.tolerance = arguments.tolerance,
                             .threads = model.threads,
                             .precision = precision == Precision::Fast ? Precision::Default : precision};
  const CheckReport report = [&] {
    const Progress progress("Running both paths");
    return check(model.path, named_values(inputs), options);
  }();

  Table rows;
  if (!report.agrees) rows = {{"first node", report.node}, {"finding", report.finding}};
  if (report.agrees && !report.finding.empty()) rows = {{"note", report.finding}};
  rows.push_back({"outputs", fmt::format("differ by {:.2g} of their largest element; the tolerance is {}",
                                         report.difference, arguments.tolerance)});
  for (const Input& input : inputs) {
    rows.push_back({"input", fmt::format("{}: {}, {}", input.name, to_string(input.value), input.origin)});
  }
  rows.push_back({"ferrule", fmt::format("{} ({})", version(), instruction_set())});
  print_table(fmt::format("The optimised and the plain path {}", report.agrees ? "agree" : "part"), rows);
  if (!report.agrees) throw PathsPart(fmt::format("the paths part at {}", report.node));
  if (precision == Precision::Fast) print_cost_of_fast(model, named_values(inputs));
}

}  // namespace

Command check_command() {
  const auto arguments = std::make_shared<CheckArguments>();
  std::vector<Option> options =
      arguments->model.options_with({{"--tolerance", "SHARE", &arguments->tolerance,
                                      "The difference allowed, over a tensor's largest element (default: 0.001)"}});
  std::erase_if(options, [](const Option& option) { return option.names == "--no-optimize"; });
  return {"check", "Compare the optimised path with the plain one, and find the node where they part",
          fmt::format("{}{}", kInputHelp, kDetails), options, [arguments] { check_model(*arguments); }};
}

}  // namespace ferrule::cli
