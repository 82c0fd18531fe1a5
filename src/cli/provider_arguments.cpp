#include "cli/provider_arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "cli/json.h"
#include "cli/terminal.h"

namespace ferrule::cli {

std::vector<Option> ProviderArguments::options_after(std::vector<Option> others) {
  others.push_back({"--provider", "NAME", &provider, "cpu (the default), cuda, or one in the library"});
  others.push_back({"--provider-library", "FILE", &library, "One of ONNX Runtime's provider plug-ins"});
  others.push_back({"--provider-option", "KEY=VALUE", &settings, "One of the provider's own options"});
  return others;
}

std::optional<Device> ProviderArguments::device() const {
  Device::Options options;
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) refuse("--provider-option takes KEY=VALUE, found {}", quote(setting));
    options[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  if (!library.empty()) return Device::from_library(library, provider, options);

  std::string name = provider;
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  name = name.substr(0, name.find("executionprovider"));
  if (name == "cuda") return Device::cuda(options);
  if (!name.empty() && name != "cpu") refuse("the provider {} needs --provider-library", quote(provider));
  if (!options.empty()) refuse("--provider-option needs a provider other than the CPU");
  return std::nullopt;
}

void print_placement(const List<PlacedNode>& nodes, bool as_json) {
  Json list = Json::array();
  std::map<std::string, std::map<std::string, std::size_t>> counts;
  for (const auto& [node, op, domain, provider, part] : nodes) {
    list.push_back({{"node", node}, {"op", op}, {"domain", domain}, {"provider", provider}, {"part", part}});
    ++counts[provider][op];
  }
  if (as_json) return print_json(list);
  for (const auto& [provider, operators] : counts) {
    Table rows;
    for (const auto& [op, count] : operators) rows.push_back({op, std::to_string(count)});
    print_table(fmt::format("On {} ({} of {} nodes)", provider,
                            std::ranges::count(nodes, provider, &PlacedNode::provider), nodes.size()),
                rows);
  }
}

}  // namespace ferrule::cli
