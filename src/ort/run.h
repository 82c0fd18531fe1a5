#pragma once

#include <span>
#include <vector>

#include "ort/options.h"
#include "ort/session.h"
#include "ort/value.h"

namespace ferrule::ort {

// An input or an output of a run. An output has no value until the run makes one, unless the caller preallocated it.
struct Argument {
  std::string name;
  std::shared_ptr<ValueObject> value;
  // For an output without a value: where the run makes it. Null is the host.
  std::shared_ptr<const DeviceMemory> device{};
};
using Arguments = std::vector<Argument>;

// A run of the engine's values, with the session's profile and log. Python's arrays take this way.
void run(SessionObject& session, const RunSettings& settings, std::span<const NamedValue> inputs,
         std::span<NamedValue> outputs, bool keeps_on_device = false);

// A run of the ABI's values.
void run(SessionObject& session, const RunSettings& settings, const Arguments& inputs, Arguments& outputs);

// Opens a handle for each entry of `handles` that is null: for all of them, or after a failure for none.
void publish_outputs(const Arguments& outputs, OrtValue** handles);

}  // namespace ferrule::ort
