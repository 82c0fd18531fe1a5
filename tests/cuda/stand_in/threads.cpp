#include "threads.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

namespace stand_in {
namespace {

constexpr unsigned kWarp = 32;
constexpr std::size_t kStackBytes = 64 << 10;
constexpr std::size_t kMostSharedBytes = 48 << 10;
constexpr std::size_t kPage = 64 << 10;

struct Fibre {
  std::jmp_buf place;
  std::vector<std::byte> stack = std::vector<std::byte>(kStackBytes);
  unsigned meetings = 0;
};

struct Warp {
  std::vector<unsigned> waiting;
  // In turn, since a lane may come to the next meeting before the others have read this one.
  std::array<std::array<Lane, kWarp>, 2> lanes;
};

struct Grid {  // NOLINT(bugprone-random-generator-seed): a failure should repeat
  const Function* function = nullptr;
  const void* arguments = nullptr;
  std::deque<Fibre> fibres;
  std::array<Warp, 1024 / kWarp> warps;
  // The last is next, so that one warp gets as far ahead as it can.
  std::vector<unsigned> ready;
  std::vector<unsigned> at_barrier;
  unsigned finished = 0;
  bool has_trapped = false;
  std::jmp_buf scheduler;
  sigjmp_buf failure;
  std::byte* shared_end = nullptr;
  std::size_t shared_bytes = 0;
  std::minstd_rand random;
};
Grid& grid = *new Grid;
thread_local bool is_in_kernel = false;

// Goes on with another thread, or else with the scheduler.
[[gnu::noinline]] void pause_thread() {
  if (_setjmp(grid.fibres[thread_index.x].place) != 0) return;
  if (grid.ready.empty()) _longjmp(grid.scheduler, 1);
  thread_index.x = grid.ready.back();
  grid.ready.pop_back();
  _longjmp(grid.fibres[thread_index.x].place, 1);
}

void fibre_main() {
  for (pause_thread();; pause_thread()) {
    grid.function->run(grid.arguments);
    ++grid.finished;
  }
}

// swapcontext makes a system call, so it only starts a fibre.
void add_fibre() {
  thread_index.x = static_cast<unsigned>(grid.fibres.size());
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {grid.fibres.emplace_back().stack.data(), 0, kStackBytes};
  makecontext(&context, fibre_main, 0);
  if (_setjmp(grid.scheduler) == 0) setcontext(&context);
}

void run_until_all_wait() {
  std::ranges::shuffle(grid.ready, grid.random);
  thread_index.x = grid.ready.back();
  grid.ready.pop_back();
  if (_setjmp(grid.scheduler) == 0) _longjmp(grid.fibres[thread_index.x].place, 1);
}

void run_block(unsigned threads) {
  std::memset(grid.shared_end - grid.shared_bytes, 0xff, grid.shared_bytes);
  grid.finished = 0;
  grid.ready.resize(threads);
  std::iota(grid.ready.begin(), grid.ready.end(), 0);
  for (unsigned thread = 0; thread < threads; ++thread) grid.fibres[thread].meetings = 0;
  for (run_until_all_wait(); grid.finished < threads; run_until_all_wait()) {
    // Some have ended, or wait for their warp. A GPU may hang.
    if (grid.at_barrier.size() < threads) trap(CUDA_ERROR_LAUNCH_FAILED);
    grid.ready.swap(grid.at_barrier);
  }
}

// A bad address in a kernel is the grid's error. Any other stays the program's.
class FaultHandler {
 public:
  FaultHandler() {
    struct sigaction action{};
    action.sa_handler = [](int) {
      if (is_in_kernel) trap(CUDA_ERROR_ILLEGAL_ADDRESS);
      sigaction(SIGSEGV, &previous, nullptr);
    };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, &previous);
    is_in_kernel = true;
  }
  FaultHandler(const FaultHandler&) = delete;
  FaultHandler& operator=(const FaultHandler&) = delete;
  ~FaultHandler() {
    is_in_kernel = false;
    sigaction(SIGSEGV, &previous, nullptr);
  }

 private:
  static inline struct sigaction previous;
};

void prepare(const Function& function, unsigned threads, const void* arguments) {
  if (grid.shared_end == nullptr) {
    grid.shared_end =
        static_cast<std::byte*>(mmap(nullptr, 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) + kPage;
    mprotect(grid.shared_end - kPage, kPage, PROT_READ | PROT_WRITE);
  }
  if (std::exchange(grid.has_trapped, false)) grid.fibres.clear();
  grid.ready.clear();
  grid.at_barrier.clear();
  for (Warp& warp : grid.warps) warp.waiting.clear();
  while (grid.fibres.size() < threads) add_fibre();
  grid.function = &function;
  grid.arguments = arguments;
  grid.shared_bytes = 0;
  block_size.x = threads;
}

}  // namespace

CUresult run_grid(const Function& function, unsigned blocks, unsigned threads, const void* arguments) {
  prepare(function, threads, arguments);
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, grid.random);
  const FaultHandler handler;
  if (const int error = sigsetjmp(grid.failure, 0)) return static_cast<CUresult>(error);
  for (const unsigned block : order) {
    block_index.x = block;
    run_block(threads);
  }
  return CUDA_SUCCESS;
}

void trap(CUresult error) {
  grid.has_trapped = true;
  siglongjmp(grid.failure, error);
}

void wait_for_block() {
  grid.at_barrier.push_back(thread_index.x);
  pause_thread();
}

void* shared_memory(std::size_t bytes) {
  if (grid.shared_bytes == 0)
    std::memset(grid.shared_end - (grid.shared_bytes = std::min(bytes, kMostSharedBytes)), 0xff, bytes);
  // A second object would lie on the first.
  if (bytes != grid.shared_bytes) trap(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  return grid.shared_end - bytes;
}

const Lane* meet_warp(const Lane& own, void (*finish)(Lane*)) {
  Warp& warp = grid.warps[thread_index.x / kWarp];
  Lane* lanes = warp.lanes[grid.fibres[thread_index.x].meetings++ % 2].data();
  lanes[thread_index.x % kWarp] = own;
  if (warp.waiting.size() + 1 < kWarp) {
    warp.waiting.push_back(thread_index.x);
    pause_thread();
    return lanes;
  }
  if (finish != nullptr) finish(lanes);
  grid.ready.insert(grid.ready.end(), warp.waiting.begin(), warp.waiting.end());
  warp.waiting.clear();
  return lanes;
}

}  // namespace stand_in
