// The stated limits, besides Shape's own on rank and element count.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::limits {

// Graphs within graphs, and functions within functions. It bounds recursion, and so the stack that a load needs.
constexpr int kGraphDepth = 32;
constexpr int kTypeDepth = 16;
// Nodes in a model, after its functions are inlined.
constexpr std::size_t kNodes = 2'000'000;
constexpr std::size_t kNodeAttributes = 256;
// The names and attributes that inlining functions copies. Tensors are shared, and do not count.
constexpr std::size_t kInlinedBytes = std::size_t{512} << 20;
// A model's sparse tensors together, once they are dense.
constexpr std::size_t kSparseBytes = std::size_t{2} << 30;
// Folding makes no constant that is larger than both this and its inputs together; the node runs instead.
constexpr std::size_t kFoldedBytes = std::size_t{16} << 20;
// RoiAlign's sampling_ratio: the samples along each side of a bin.
constexpr int kRegionSamples = 256;
constexpr int kThreads = 1024;
// The parts that SplitToSequence makes, and the maps that ZipMap does.
constexpr std::int64_t kSequenceItems = std::int64_t{1} << 24;
// The pixels that ImageDecoder gives.
constexpr std::int64_t kImagePixels = std::int64_t{1} << 27;

}  // namespace ferrule::limits
