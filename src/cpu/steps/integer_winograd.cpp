#include "cpu/steps/integer_winograd.h"

#include <cstring>

#include "cpu/operators/quantized.h"
#include "cpu/packing.h"

namespace ferrule::cpu {
namespace {

using kernels::kWinogradPlaces;

constexpr int64_t kSide = 4;  // of a tile of the output

int signed_weight(const std::uint8_t* weights, int64_t index, bool is_signed) {
  return (weights[index] ^ (is_signed ? 128 : 0)) - 128;
}

bool has_light_filters(const EdgePtr& edge) {
  const Shape shape = shape_of(edge);
  const int64_t size = shape[1] * 9;
  if (size * 128 <= kernels::kHeaviestWinogradFilter) return true;
  const Tensor weights = edge->weight().load();
  const auto* bytes = static_cast<const std::uint8_t*>(TensorView(weights).memory);
  const bool is_signed = weights.dtype() == DType::Int8;
  for (int64_t first = 0; first < shape.element_count(); first += size) {
    int64_t sum = 0;
    for (int64_t i = first; i < first + size; ++i) sum += std::abs(signed_weight(bytes, i, is_signed));
    if (sum > kernels::kHeaviestWinogradFilter) return false;
  }
  return true;
}

// In bytes, of the panel that starts at this filter.
int64_t panel_offset(int64_t filters, int64_t channels, int64_t first_filter) {
  return round_up(filters * 4, kAlignment) + first_filter * kWinogradPlaces * (channels + 2) * 2;
}

std::array<std::int16_t, kWinogradPlaces> transformed(const std::array<int, 9>& taps) {
  std::array<int, 18> half{};
  for (size_t i = 0; i < half.size(); ++i) {
    const int (&terms)[3] = kernels::kWinogradFilterTerms[i / 3];
    half[i] = terms[0] * taps[i % 3] + terms[1] * taps[3 + i % 3] + terms[2] * taps[6 + i % 3];
  }
  std::array<std::int16_t, kWinogradPlaces> places{};
  for (size_t y = 0; y < 6; ++y) {
    for (size_t x = 0; x < 6; ++x) {
      const int (&terms)[3] = kernels::kWinogradFilterTerms[x];
      places[6 * y + x] =
          static_cast<std::int16_t>(terms[0] * half[3 * y] + terms[1] * half[3 * y + 1] + terms[2] * half[3 * y + 2]);
    }
  }
  return places;
}

// `sums` and `panel` are zeroed. Each place starts with the negated sums of the products of channels 0 and 2, 1 and 3,
// and so on, for the kernel that adds before it multiplies.
void pack_panel(const TensorView& weights, int64_t first, int64_t width, std::int32_t* sums, std::int16_t* panel) {
  const int64_t channels = weights.shape[1];
  const int64_t size = (channels + 2) * width;
  const auto* bytes = static_cast<const std::uint8_t*>(weights.memory);
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t column = 0; column < std::min(width, weights.shape[0] - first); ++column) {
      std::array<int, 9> taps{};
      int64_t index = ((first + column) * channels + channel) * 9;
      for (int& tap : taps) sums[first + column] += tap = signed_weight(bytes, index++, weights.dtype == DType::Int8);
      std::int16_t* to = panel + (channel / 2 + 1) * 2 * width + 2 * column + channel % 2;
      for (const std::int16_t value : transformed(taps)) *std::exchange(to, to + size) = value;
    }
  }
  for (std::int16_t* place = panel; place < panel + kWinogradPlaces * size; place += size) {
    std::array<std::uint32_t, 2 * kWidestBytePanel> terms{};
    for (const std::int16_t* steps = place + 2 * width; steps < place + size; steps += 4 * width) {
      for (int64_t i = 0; i < 2 * width; ++i) {
        terms[static_cast<size_t>(i)] -= static_cast<std::uint32_t>(steps[i] * steps[2 * width + i]);
      }
    }
    for (size_t column = 0; std::cmp_less(column, width); ++column)
      terms[column] = terms[2 * column] + terms[2 * column + 1];
    std::memcpy(place, terms.data(), static_cast<size_t>(width) * sizeof(terms[0]));
  }
}

Geometry in_whole_tiles(Geometry geometry) {
  for (WindowAxis* axis : {&geometry.height, &geometry.width}) axis->output = round_up(axis->output, kSide);
  return geometry;
}

}  // namespace

const kernels::IntegerWinogradKernels* winograd_kernels_for(const Node& node, const Machine& machine) {
  const Attributes& attributes = node.attributes;
  const EdgePtr& weights = node.input(ProductInput::kWeights);
  const Shape shape = shape_of(weights);
  if (!is_internal(node, kNhwcInt8Conv) || shape.rank() != 4 || shape[2] != 3 || shape[3] != 3) return nullptr;
  const Window window(attributes);
  if (window.stride(0) != 1 || window.stride(1) != 1 || window.dilation(0) != 1 || window.dilation(1) != 1)
    return nullptr;
  if (attributes.get<int64_t>("group") != 1 || !attributes.has("output_scale")) return nullptr;
  // With fewer channels the transforms cost more than the products save.
  if (shape[0] < 32 || shape[1] < 48 || shape[1] % 4 != 0 || !node.output()->fact.has_rank(4)) return nullptr;

  // The weights grow eightfold, so large ones need many pixels. A size that is unknown counts as a modest one.
  double pixels = 1;
  double tiled = 1;
  const size_t first_axis = attributes.flag("gives_channels_first") ? 2 : 1;
  for (const Dim& size : std::span(*node.output()->fact.dims).subspan(first_axis, 2)) {
    pixels *= static_cast<double>(size.is_number() ? size.number() : 12);
    tiled *= static_cast<double>(size.is_number() ? ceil_divide(size.number(), kSide) : 3) * kSide;
  }
  const int64_t pairs = shape[0] * shape[1];
  if (tiled > 1.4 * pixels || pixels < (pairs <= 128 * 128 ? 144 : pairs <= 256 * 256 ? 196 : 576)) return nullptr;
  const kernels::IntegerWinogradKernels* found = kernels::integer_winograd_kernels(machine.features);
  return found != nullptr && has_light_filters(weights) ? found : nullptr;
}

std::shared_ptr<const std::byte> pack_for_winograd(const Lowering& lowering,
                                                   const kernels::IntegerWinogradKernels& kernels,
                                                   const EdgePtr& weights) {
  const Shape shape = shape_of(weights);
  const int64_t padded = round_up(shape[0], kernels.lanes);
  const auto fill = [&](std::byte* packed) {
    const TensorView source = lowering.reader.whole(weights->weight());
    lowering.workers.run(ceil_divide(padded, kernels.panel_width), [&](int64_t panel, int /*worker*/) {
      const int64_t first = panel * kernels.panel_width;
      pack_panel(source, first, std::min(kernels.panel_width, padded - first), reinterpret_cast<std::int32_t*>(packed),
                 reinterpret_cast<std::int16_t*>(packed + panel_offset(shape[0], shape[1], first)));
    });
  };
  return find_or_pack<std::byte>(lowering, {weights}, "int8 winograd", panel_offset(shape[0], shape[1], padded), fill);
}

IntegerWinogradLoops::IntegerWinogradLoops(const Machine& machine, const kernels::IntegerWinogradKernels& kernels,
                                           const Geometry& geometry, int64_t filters, InputForm input,
                                           bool gives_channels_first, int workers, ScratchLayout scratch)
    : kernels_(kernels),
      bytes_(kernels::byte_kernels(machine.isa)),
      geometry_(geometry),
      filters_(filters),
      image_(machine, in_whole_tiles(geometry), input, {.padding = true, .slack = false}, scratch),
      tiles_(image_.geometry().output_pixels() / (kSide * kSide)) {
  // A block's inputs and sums share the second-level cache with the weights. Weights too large to stay there are read
  // again for each block, which then has as many tiles as fit.
  const int64_t tile_bytes = kWinogradPlaces * (2 * geometry.channels + 4 * kernels.panel_width);
  const bool weights_stay = panel_offset(filters, geometry.channels, filters) < block_cache_bytes() / 2;
  const int64_t most = std::max(block_cache_bytes() / (weights_stay ? 3 : 1) / tile_bytes, 3 * kernels.tile_rows);
  tile_blocks_ = ceil_divide(tiles_, most);
  if (tile_blocks_ < workers) {
    filter_blocks_ = std::min(ceil_divide(workers, tile_blocks_), ceil_divide(filters, kernels.panel_width));
  }
  if (filter_blocks_ == 1) tile_blocks_ = std::min(round_up(tile_blocks_, workers), tiles_);
  const int64_t tiles = ceil_divide(tiles_, tile_blocks_);
  // An odd number of cache lines, so that the places fall into different sets of the cache.
  place_stride_ = (ceil_divide(tiles * geometry.channels, 32) | 1) * 32;
  inputs_ = scratch.add<std::int16_t>(kWinogradPlaces * place_stride_, workers);
  row_terms_ = scratch.add<std::int32_t>(kWinogradPlaces * tiles + kernels::kColumnSlack, workers);
  if (gives_channels_first) untransposed_ = scratch.add<std::uint8_t>(geometry.output_pixels() * filters);
  sums_ = scratch.add<std::int32_t>(kWinogradPlaces * tiles * kernels.panel_width, workers);
}

void IntegerWinogradLoops::run(const IntegerOperands& operands, Workers& workers, std::byte* scratch) const {
  const std::uint8_t* image = image_.read(operands.input, operands.scale, workers, scratch);
  workers.run(tile_blocks_ * filter_blocks_,
              [&](int64_t index, int worker) { run_block(operands, image, index, worker, scratch); });
  if (!untransposed_) return;
  transpose_images(bytes_, untransposed_->in(scratch), geometry_.images, geometry_.output_pixels() / geometry_.images,
                   filters_, static_cast<std::uint8_t*>(operands.target.data), workers);
}

void IntegerWinogradLoops::run_block(const IntegerOperands& operands, const std::uint8_t* image, int64_t index,
                                     int worker, std::byte* scratch) const {
  const Geometry& padded = image_.geometry();
  const int64_t channels = padded.channels;
  const int64_t first = tiles_ * (index % tile_blocks_) / tile_blocks_;
  const int64_t count = tiles_ * (index % tile_blocks_ + 1) / tile_blocks_ - first;
  // Calls body(tile, image, y, x) with the first pixel of each.
  const auto for_each_tile = [&](const auto& body) {
    const int64_t across = padded.width.output / kSide;
    const int64_t down = padded.height.output / kSide;
    Geometry::Place at{first / across / down, 0, first / across % down * kSide, first % across * kSide};
    for (int64_t tile = 0; tile < count; ++tile) {
      body(tile, at);
      at.x = at.x + kSide < padded.width.output ? at.x + kSide : 0;
      if (at.x == 0) at.y = at.y + kSide < padded.height.output ? at.y + kSide : 0;
      if (at.x == 0 && at.y == 0) ++at.image;
    }
  };
  kernels::WinogradBlock block{inputs_.in(scratch, worker),    place_stride_, count, channels,
                               row_terms_.in(scratch, worker), nullptr,       0,     sums_.in(scratch, worker)};
  const int64_t stride = padded.width.input * channels;
  for_each_tile([&](int64_t tile, const Geometry::Place& at) {
    kernels_.transform(image + (at.image * padded.height.input + at.y) * stride + at.x * channels, stride, block, tile);
  });
  kernels_.prepare(block);

  kernels::SumTarget whole = operands.target;
  whole.stride = filters_;
  if (untransposed_) whole.data = untransposed_->in(scratch);
  const int64_t height = geometry_.height.output;
  const int64_t width = geometry_.width.output;
  const int64_t panels = ceil_divide(filters_, kernels_.panel_width);
  const int64_t share = index / tile_blocks_;
  for (int64_t panel = panels * share / filter_blocks_; panel < panels * (share + 1) / filter_blocks_; ++panel) {
    const int64_t column = panel * kernels_.panel_width;
    block.weights = reinterpret_cast<const std::int16_t*>(operands.packed + panel_offset(filters_, channels, column));
    block.columns = std::min(kernels_.panel_width, filters_ - column);
    kernels_.multiply(block);
    const kernels::SumTarget target = whole.at(0, column);
    for_each_tile([&](int64_t tile, const Geometry::Place& at) {
      kernels_.finish(block, tile,
                      {(at.image * height + at.y) * width + at.x, width, std::min(kSide, height - at.y),
                       std::min(kSide, width - at.x)},
                      target);
    });
  }
}

}  // namespace ferrule::cpu
