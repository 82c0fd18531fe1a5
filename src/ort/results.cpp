#include "ort/results.h"

#include <algorithm>
#include <cstring>

#include "ort/handles.h"

namespace ferrule::ort {
namespace {

using namespace std::string_view_literals;

// These read what their last pointers lead to, although it is not const.
constexpr std::array kSlotsThatRead{"Run"sv,
                                    "GetSessionConfigEntry"sv,
                                    "SetGraphInputs"sv,
                                    "UseBlockSparseIndices"sv,
                                    "SetGraphOutputs"sv,
                                    "SharedPrePackedWeightCache_StoreWeightData"sv};

}  // namespace

// The ABI puts results last: either single ones, as in (graph, size_t* count), or arrays and then their length, as in
// (graph, const OrtNode** nodes, size_t count).
void clear_raw_results(std::string_view slot, Arrays arrays, std::span<RawArgument> arguments) noexcept {
  if (arguments.empty() || std::ranges::find(kSlotsThatRead, slot) != kSlotsThatRead.end()) return;
  // (node, graphs, count, names) has its length between two arrays.
  if (slot == "Node_GetSubgraphs") std::swap(arguments[2], arguments[3]);
  // (..., values, size_t* count): a count of zero says that no values were written.
  if (slot == "KernelInfoGetAttributeArray_float" || slot == "KernelInfoGetAttributeArray_int64") {
    arguments = arguments.last(1);
  }
  size_t count = 1;
  if (arguments.back().is_count) {
    if (arrays == Arrays::Keep) return;
    count = arguments.back().count;
    arguments = arguments.first(arguments.size() - 1);
  }
  for (auto argument = arguments.rbegin(); argument != arguments.rend() && argument->target_size > 0; ++argument) {
    if (argument->target == nullptr || handles::is_handle(argument->target)) continue;
    std::memset(argument->target, 0, argument->target_size * count);
  }
}

}  // namespace ferrule::ort
