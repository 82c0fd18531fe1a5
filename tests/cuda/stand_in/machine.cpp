#include "machine.h"

#include <cstdlib>

namespace stand_in {
namespace {

long setting(const char* name, long usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtol(text, nullptr, 10) : usual;
}

}  // namespace

Machine::Machine()
    : version(static_cast<int>(setting("STAND_IN_VERSION", 80))),
      free_bytes(static_cast<std::size_t>(setting("STAND_IN_MEMORY", 4L << 30))) {
  streams[nullptr];
}

Machine& machine() {
  static auto* const one = new Machine;
  return *one;
}

std::vector<CUcontext>& context_stack() {
  // Never freed, since a program may call after this thread's destructors.
  static thread_local auto* const stack = new std::vector<CUcontext>;
  return *stack;
}

CUresult in_context(const std::function<CUresult()>& call) {
  const std::scoped_lock lock(machine().mutex);
  if (!machine().is_initialized) return CUDA_ERROR_NOT_INITIALIZED;
  if (context_stack().empty() || machine().context_references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return machine().lasting_error != CUDA_SUCCESS ? machine().lasting_error : call();
}

CUresult enqueue(CUstream stream, std::function<CUresult()> work) {
  const auto found = machine().streams.find(stream);
  if (found == machine().streams.end()) return CUDA_ERROR_INVALID_HANDLE;
  found->second.push_back(std::move(work));
  return CUDA_SUCCESS;
}

CUresult finish(Queue& queue) {
  CUresult& error = machine().lasting_error;
  if (queue.empty()) return error;
  open_memory();
  for (; !queue.empty(); queue.pop_front()) {
    if (error == CUDA_SUCCESS) error = queue.front()();
  }
  if (!close_memory()) error = CUDA_ERROR_ILLEGAL_ADDRESS;
  return error;
}

}  // namespace stand_in

// For tests, which load this library themselves.
extern "C" void stand_in_lose_device() {
  const std::scoped_lock lock(stand_in::machine().mutex);
  stand_in::machine().lasting_error = CUDA_ERROR_ECC_UNCORRECTABLE;
}

extern "C" unsigned long stand_in_launches(bool of_graphs) {
  const std::scoped_lock lock(stand_in::machine().mutex);
  return of_graphs ? stand_in::machine().graph_launches : stand_in::machine().launches;
}
