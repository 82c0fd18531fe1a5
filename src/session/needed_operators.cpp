// A small build needs the operators that a model names, and each that a rewrite makes on the way to the lowered graph.
#include <set>

#include "cpu/backend.h"
#include "ferrule/diagnose.h"
#include "onnx/reader.h"
#include "ops/family_list.h"
#include "session/compile.h"
#include "session/loading.h"

namespace ferrule {

std::map<std::string, List<std::string>> needed_operators(const List<std::filesystem::path>& models) {
  std::map<std::string, std::set<std::string>> used;
  OperatorFamily watched = cpu::CpuBackend().operators();
  for (const NamedFamily& family : built_families()) {
    for (OperatorSpec& spec : family.operators()) {
      const auto note = [&used, group = std::string(family.name), name = spec.name] { used[group].insert(name); };
      const auto watch = [&]<class Function>(Function& function) {
        if (function) function = [note, inner = function](auto& node) { return note(), inner(node); };
      };
      watch(spec.make);
      watch(spec.expand);
      // The executor runs If and Loop itself.
      if (!spec.make && !spec.expand) note();
      watched.push_back(std::move(spec));
    }
  }
  OperatorRegistry registry;
  registry.add(std::move(watched));

  for (const std::filesystem::path& path : models) {
    // A session may rewrite the graph or not, and the precision changes what it becomes.
    for (const SessionOptions& options :
         {SessionOptions{.precision = Precision::Default}, {.precision = Precision::Fast, .rewrite = false}}) {
      Model model = onnx::read_model(path, read_options(options, registry));
      analyze(*model.graph);
      fix_defaults(model);
      Workers caller_alone;
      optimize(*model.graph, options, caller_alone);
    }
  }
  std::map<std::string, List<std::string>> needed;
  for (const auto& [family, names] : used) needed[family] = std::vector(names.begin(), names.end());
  return needed;
}

}  // namespace ferrule
