// ferrule check

#include "cli/distance.h"
#include "cli/model_arguments.h"
#include "cli/peer.h"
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

With --expected, it first compares the outputs with those in a folder of ONNX's test data, for each of
its sets. With --against it compares them with ONNX Runtime's instead, and with a provider, that
provider's with the CPU's.

Examples:
  ferrule check model.onnx image.npy
  ferrule check --expected model.onnx test_data_set_0
  ferrule check model.onnx --against /usr/lib/libonnxruntime.so
  ferrule check bert.onnx --dim sequence_length=128 --tolerance 1e-5
  ferrule check bert.onnx tokens.npz --precision fast)";

struct CheckArguments {
  ModelArguments model;
  double tolerance = CheckOptions().tolerance;
  bool has_expected = false;
  std::string peer;
};

void check_expected(const CheckArguments& arguments) {
  const std::vector<std::string>& given = arguments.model.inputs.inputs;
  if (given.size() != 1 || !holds_test_data(given.front()))
    refuse("--expected needs one folder of input_0.pb, output_0.pb and so on, or of test_data_set_0");
  const Session session = arguments.model.load();
  for (const std::filesystem::path& set : test_data_sets(given.front())) {
    const NamedValues found =
        session.run(named_values(gather_inputs(session.info(), {.inputs = {set.string()}}, MissingInputs::LeaveOut)));
    compare_outputs(fmt::format("ferrule and {}", quote(set.string())), expected_outputs(session.info(), set), found,
                    arguments.tolerance);
  }
}

void check_model(const CheckArguments& arguments) {
  const ModelArguments& model = arguments.model;
  if (arguments.has_expected) check_expected(arguments);
  const std::vector<Input> inputs = gather_inputs(inspect(model.path), model.inputs, MissingInputs::MakeUp);
  if (!arguments.peer.empty()) {
    const NamedValues found = model.load().run(named_values(inputs));
    const Peer peer = load_peer(arguments.peer, model.path, model.threads, named_values(inputs));
    return compare_outputs("ferrule and " + peer.name, peer.outputs(), found, arguments.tolerance);
  }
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
  std::vector<Option> options = arguments->model.options_with(
      {{"--tolerance", "SHARE", &arguments->tolerance,
        "The difference allowed, over a tensor's largest element (default: 0.001)"},
       {"--expected", "", &arguments->has_expected, "Compare with the outputs in the folder too"},
       {"--against", "LIBRARY", &arguments->peer, "Compare with the results of that libonnxruntime"}});
  std::erase_if(options, [](const Option& option) { return option.names == "--no-optimize"; });
  return {"check", "Compare the results with the plain path's, with expected ones or with ONNX Runtime's",
          fmt::format("{}{}", kInputHelp, kDetails), options, [arguments] { check_model(*arguments); }};
}

}  // namespace ferrule::cli
