// What a step sees while it queues its kernels.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "cuda/queue.h"
#include "ops/broadcast.h"
#include "ops/call_shapes.h"

namespace ferrule::cuda {

// Kernels count in ints. Fails for a number that is too large.
int narrow(int64_t number);

template <int kTensors>
Walk<kTensors> walk_of(const StridedWalk& strided) {
  const Ints& sizes = strided.sizes();
  if (sizes.size() > kMostAxes) unsupported("the GPU takes up to {} axes, found {}", kMostAxes, sizes.size());
  Walk<kTensors> walk{};
  walk.rank = static_cast<int>(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    walk.sizes[axis] = narrow(sizes[axis]);
    for (size_t tensor = 0; tensor < kTensors; ++tensor)
      walk.strides[tensor][axis] = narrow(strided.strides(tensor)[axis]);
  }
  return walk;
}

// A step is called once to plan, with made-up addresses and no launch, and then for each run that is not replayed. It
// must ask for the same scratch and tables each time.
class Launch {
 public:
  struct Context {
    std::shared_ptr<const Queue> queue;
    Settings settings;
    Reporter reporter;
  };
  // What planning leaves for the runs.
  struct Needs {
    size_t scratch_bytes = 0;
    std::vector<Tensor> tables{};
  };

  // To plan.
  Launch(const Context& context, const Call& call, Needs& needs);
  // To run.
  Launch(const Context& context, const Call& call, const std::vector<Tensor>& tables, std::byte* scratch);

  static void* made_up_address();

  // Only the inputs that decide a shape lie on the host.
  CallShapes shapes() const { return CallShapes::of_run(call_); }
  bool has_input(size_t index) const { return call_.has_input(index); }
  bool has_output(size_t index) const { return call_.has_output(index); }
  const TensorView& input(size_t index) const { return call_.input(index); }
  const TensorView& output(size_t index = 0) const { return call_.output(index); }
  // Null for one that is omitted.
  template <class T = float>
  const T* in(size_t index) const {
    return has_input(index) ? static_cast<const T*>(input(index).memory) : nullptr;
  }
  template <class T = float>
  T* out(size_t index = 0) const {
    return has_output(index) ? static_cast<T*>(output(index).memory) : nullptr;
  }

  TensorView scratch(DType dtype, const Shape& shape);
  float* scratch(int64_t count) { return scratch(DType::Float32, {count}).data<float>(); }
  // What `make` gave while planning, on the device.
  TensorView table(FunctionRef<Tensor()> make);

  template <class Arguments>
  void blocks(Kernel<Arguments> kernel, int64_t count, const Arguments& arguments) const {
    const auto grid = static_cast<unsigned>(narrow(count));
    if (needs_ == nullptr && grid > 0) context_.queue->launch(kernel.id, grid, &arguments);
  }
  template <class Arguments>
  void threads(Kernel<Arguments> kernel, int64_t count, const Arguments& arguments) const {
    blocks(kernel, ceil_divide(narrow(count), kernel.info().threads), arguments);
  }

  const Reporter& reporter() const { return context_.reporter; }
  const Settings& settings() const { return context_.settings; }
  const GpuInfo& gpu() const { return context_.queue->gpu().info(); }

 private:
  const Context& context_;
  const Call& call_;
  Needs* needs_ = nullptr;
  const std::vector<Tensor>& tables_;
  std::byte* scratch_;
  size_t scratch_used_ = 0;
  size_t tables_used_ = 0;
};

// How the GPU does a node.
struct Step {
  std::string_view kernel;  // for profiles
  std::function<void(Launch&)> launch;
  // Constant inputs in a form of the step's own, by their position. The others go to the device as they are.
  std::map<size_t, Tensor> prepared{};
};

}  // namespace ferrule::cuda
