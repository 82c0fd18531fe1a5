// Steps that move or make up elements.
#include "ops/movement.h"

#include <cstring>

#include "base/convert.h"
#include "cuda/steps/steps.h"

namespace ferrule::cuda {
namespace {

// Takes two neighbours as one element, where the walk keeps all such pairs together.
bool double_elements(CopyArguments& p) {
  const int last = p.walk.rank - 1;
  const auto bytes = 2 * static_cast<size_t>(p.element_size);
  if (bytes > 16 || p.walk.sizes[last] % 2 != 0 || !is_aligned(p.from, bytes) || !is_aligned(p.to, bytes)) return false;
  for (const auto& strides : p.walk.strides) {
    if (strides[last] != 1 || std::any_of(strides, strides + last, [](int stride) { return stride % 2 != 0; }))
      return false;
  }
  for (auto& strides : p.walk.strides) std::for_each(strides, strides + last, [](int& stride) { stride /= 2; });
  p.walk.sizes[last] /= 2;
  p.count /= 2;
  p.element_size *= 2;
  return true;
}

void copy_region(Launch& launch, const Region& region) {
  if (std::ranges::count(region.sizes, 0) > 0) return;
  check_region(region, launch.shapes());
  const TensorView& to = launch.output(region.to.tensor);
  const size_t size = element_size(to.dtype);
  const auto start = [&](const TensorView& tensor, const Placement& place) {
    return tensor.bytes() + place.offset * static_cast<int64_t>(size);
  };
  copy_strided(launch, StridedWalk(region.sizes, {region.from.strides, region.to.strides}), size,
               region.from.tensor == Region::kZeros ? nullptr : start(launch.input(region.from.tensor), region.from),
               start(to, region.to));
}

std::optional<Step> fill(const Node& node) {
  CopyArguments fixed{};
  const size_t size = element_size(node.output()->fact.dtype);
  if (size > sizeof(fixed.pattern)) return std::nullopt;
  if (const auto* value = node.attributes.find<Tensor>("value")) std::memcpy(&fixed.pattern, value->raw_data(), size);
  fixed.element_size = static_cast<int>(size);
  return Step{"fill", [fixed](Launch& launch) {
                CopyArguments p = fixed;
                p.to = launch.out<void>();
                p.count = narrow(launch.output().size());
                p.walk = walk_of<2>(StridedWalk({p.count}, {{0}, {1}}));
                launch.threads(kernel::copy, p.count, p);
              }};
}

void launch_range(Launch& launch) {
  RangeArguments p{launch.out<void>(),
                   launch.output().dtype,
                   narrow(launch.output().size()),
                   to_doubles(launch.input(0))[0],
                   to_doubles(launch.input(2))[0],
                   0,
                   0};
  if (p.dtype != DType::Float32) {
    p.start = to_integers(launch.input(0))[0];
    p.step = to_integers(launch.input(2))[0];
  }
  launch.threads(kernel::range, p.count, p);
}

}  // namespace

void copy_strided(Launch& launch, const StridedWalk& walk, size_t element_size, const void* from, void* to) {
  CopyArguments p{
      from, to, walk_of<2>(walk), static_cast<int>(element_size), narrow(walk.row_count() * walk.row_length()), 0};
  while (double_elements(p)) {
  }
  launch.threads(kernel::copy, p.count, p);
}

std::optional<Step> movement_step(const Node& node) {
  if (node.is("ConstantOfShape")) return fill(node);
  constexpr DTypeSet kRangeTypes{DType::Float32, DType::Int32, DType::Int64};
  if (node.is("Range") && kRangeTypes.contains(node.output()->fact.dtype)) return Step{"range", launch_range};
  auto mover = std::dynamic_pointer_cast<const MovementOperator>(node.op);
  if (!mover) return std::nullopt;
  return Step{"copy", [mover = std::move(mover)](Launch& launch) {
                mover->for_each_region(launch.shapes(), [&](const Region& region) { copy_region(launch, region); });
              }};
}

}  // namespace ferrule::cuda
