#include "support/direct_session.h"

#include "onnx/reader.h"
#include "session/compile.h"
#include "session/loading.h"
#include "session/runner.h"

namespace ferrule::testing {

struct DirectSession::Parts {
  Parts(const Model& model, Workers& workers)
      : info(model.info),
        inputs(all_inputs(info), "input"),
        outputs(info.outputs.to_vector(), "output"),
        runner(model, inputs, outputs, workers) {}

  ModelInfo info;
  Signature inputs;
  Signature outputs;
  Runner runner;
};

DirectSession::DirectSession(std::span<const std::byte> bytes, Workers& workers, void (*edit)(Graph&)) {
  const Model model = onnx::read_model(bytes, read_options());
  analyze(*model.graph);
  edit != nullptr ? edit(*model.graph) : optimize(*model.graph, {}, workers);
  parts_ = std::make_unique<Parts>(model, workers);
}

DirectSession::~DirectSession() = default;

NamedValues DirectSession::run(const NamedValues& inputs, const RunOptions& options) {
  std::vector<NamedValue> results;
  for (const ValueInfo& output : parts_->info.outputs) results.push_back({output.name, {}});
  parts_->runner.run(std::span(inputs.data(), inputs.size()), results, options);
  return results;
}

}  // namespace ferrule::testing
