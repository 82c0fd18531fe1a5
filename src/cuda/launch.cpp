#include "cuda/launch.h"

#include <bit>

namespace ferrule::cuda {
namespace {

constexpr size_t kAlignment = 256;

}  // namespace

int narrow(int64_t number) {
  if (number > INT32_MAX || number < -INT32_MAX) unsupported("the GPU takes sizes below 2^31, found {}", number);
  return static_cast<int>(number);
}

Launch::Launch(const Context& context, const Call& call, Needs& needs)
    : Launch(context, call, needs.tables, static_cast<std::byte*>(made_up_address())) {
  needs_ = &needs;
  for (size_t index = 0; index < call.input_count(); ++index) narrow(has_input(index) ? input(index).size() : 0);
  for (size_t index = 0; index < call.output_count(); ++index) narrow(output(index).size());
}

Launch::Launch(const Context& context, const Call& call, const std::vector<Tensor>& tables, std::byte* scratch)
    : context_(context), call_(call), tables_(tables), scratch_(scratch) {}

void* Launch::made_up_address() {
  return std::bit_cast<void*>(std::uintptr_t{kAlignment});
}

TensorView Launch::scratch(DType dtype, const Shape& shape) {
  narrow(shape.element_count());
  const TensorView view(dtype, shape, scratch_ + scratch_used_, context_.queue.get());
  scratch_used_ += (view.byte_size() + kAlignment - 1) / kAlignment * kAlignment;
  if (needs_ != nullptr) needs_->scratch_bytes = scratch_used_;
  return view;
}

TensorView Launch::table(FunctionRef<Tensor()> make) {
  if (needs_ != nullptr) needs_->tables.push_back(moved_to(make(), context_.queue.get()));
  return tables_.at(tables_used_++);
}

}  // namespace ferrule::cuda
