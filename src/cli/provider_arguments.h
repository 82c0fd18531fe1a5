// The arguments that choose a device.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "ferrule/ferrule.h"

namespace ferrule::cli {

struct ProviderArguments {
  std::string provider;
  std::string library;
  std::vector<std::string> settings;

  // Adds these arguments' options to the subcommand's own.
  std::vector<Option> options_after(std::vector<Option> others);
  // Nothing for the CPU.
  std::optional<Device> device() const;
};

// Which provider takes how many nodes of each operator. As JSON, it lists every node.
void print_placement(const List<PlacedNode>& nodes, bool as_json = false);

}  // namespace ferrule::cli
