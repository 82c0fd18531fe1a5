#include "ort/results.h"

#include <algorithm>
#include <cstring>

#include "ort/handles.h"

namespace ferrule::ort {
namespace {

using namespace std::string_view_literals;

// These read what their last pointers lead to, although it is not const, or tell a size there even when they fail.
constexpr std::array kSlotsThatRead{"Run"sv, "GetSessionConfigEntry"sv, "SetGraphInputs"sv, "UseBlockSparseIndices"sv,
                                    "SetGraphOutputs"sv, "SharedPrePackedWeightCache_StoreWeightData"sv, "ReadOpAttr"sv,
                                    "KernelInfoGetAttribute_string"sv, "KernelInfoGetAttributeArray_float"sv,
                                    "KernelInfoGetAttributeArray_int64"sv, "KernelInfo_GetInputName"sv,
                                    "KernelInfo_GetOutputName"sv, "KernelInfo_GetNodeName"sv,
                                    "KernelInfo_GetOperatorDomain"sv, "KernelInfo_GetOperatorType"sv,
                                    // Kernels put a default there first.
                                    "KernelInfoGetAttribute_float"sv, "KernelInfoGetAttribute_int64"sv};

}  // namespace

// The ABI puts results last: either single ones, as in (graph, size_t* count), or arrays and then their length, as in
// (graph, const OrtNode** nodes, size_t count).
void clear_raw_results(std::string_view slot, Arrays arrays, std::span<RawArgument> arguments) noexcept {
  if (arguments.empty() || std::ranges::find(kSlotsThatRead, slot) != kSlotsThatRead.end()) return;
  // (node, graphs, count, names) has its length between two arrays.
  if (slot == "Node_GetSubgraphs") std::swap(arguments[2], arguments[3]);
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
