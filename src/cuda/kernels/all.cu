// The kernels' entry points. Each runs the function of its name in the namespace `body`.
#include "cuda/kernels/attention.cuh"
#include "cuda/kernels/caches.cuh"
#include "cuda/kernels/chain.cuh"
#include "cuda/kernels/images.cuh"
#include "cuda/kernels/movement.cuh"
#include "cuda/kernels/product.cuh"
#include "cuda/kernels/recurrent.cuh"
#include "cuda/kernels/reduce.cuh"
#include "cuda/kernels/rows.cuh"

namespace ferrule::cuda {

#define KERNEL(name, Arguments, threads)                                                                         \
  extern "C" __global__ void __launch_bounds__(threads, 1) ferrule_##name(__grid_constant__ const Arguments p) { \
    body::name(p);                                                                                               \
  }
#include "cuda/kernels/kernels.inc"
#undef KERNEL

}  // namespace ferrule::cuda
