#include "session/heap_share.h"

#include <algorithm>
#include <atomic>

#include "os/system.h"

namespace ferrule {
namespace {

// A program that makes many tiny sessions should not pay for a trim after each.
constexpr std::size_t kFewestWorthTrimming = 256;

std::atomic<std::size_t> live_nodes = 0;
std::atomic<std::size_t> released_nodes = 0;

}  // namespace

HeapShare::HeapShare(std::size_t nodes) : nodes_(nodes) {
  live_nodes += nodes_;
}

void HeapShare::trim_after_loading() const {
  if (nodes_ >= std::max(live_nodes - nodes_, kFewestWorthTrimming)) os::trim_heap();
}

HeapShare::~HeapShare() {
  const std::size_t live = live_nodes -= nodes_;
  const std::size_t released = released_nodes += nodes_;
  if (released < std::max(live, kFewestWorthTrimming)) return;
  released_nodes = 0;
  os::trim_heap();
}

}  // namespace ferrule
