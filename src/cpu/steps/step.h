// What tuned operators are made of.
#pragma once

#include <optional>
#include <vector>

#include "base/memory.h"
#include "cpu/lowering.h"

namespace ferrule::cpu {

// Lays out a plan's scratch memory.
class ScratchLayout {
 public:
  // Room for `count` elements, for each of `copies` workers.
  template <class T>
  struct Part {
    size_t offset = 0;
    size_t stride = 0;
    T* in(std::byte* scratch, int copy = 0) const {
      return reinterpret_cast<T*>(scratch + offset + static_cast<size_t>(copy) * stride);
    }
  };

  explicit ScratchLayout(Plan& plan) : bytes_(plan.scratch_bytes) {}
  explicit ScratchLayout(size_t& bytes) : bytes_(bytes) {}

  template <class T = float>
  Part<T> add(int64_t count, int copies = 1) {
    const int64_t stride = checked_multiply(ceil_divide(checked_multiply(count, sizeof(T)), kAlignment), kAlignment);
    const Part<T> part{bytes_, static_cast<size_t>(stride)};
    bytes_ = static_cast<size_t>(checked_add(static_cast<int64_t>(bytes_), checked_multiply(stride, copies)));
    return part;
  }

 private:
  size_t& bytes_;
};

template <class T = float>
using ScratchPart = ScratchLayout::Part<T>;

// The floats of an operand whose type the rule has checked.
inline float* floats(const TensorView& view) {
  return static_cast<float*>(view.memory);
}

// The plan of an operator whose kernel needs nothing but a closure.
template <class Body>
std::unique_ptr<Plan> make_plan(std::string_view kernel, std::uint32_t in_place, Body body) {
  class BodyPlan final : public Plan {
   public:
    BodyPlan(std::string_view name, Body&& closure) : Plan(name), body_(std::move(closure)) {}
    void run(const Call& call, std::byte* /*scratch*/) const override { body_(call); }

   private:
    Body body_;
  };
  auto plan = std::make_unique<BodyPlan>(kernel, std::move(body));
  plan->in_place = in_place;
  return plan;
}

}  // namespace ferrule::cpu
