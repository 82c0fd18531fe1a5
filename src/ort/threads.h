// The ways in which a program controls the threads of a pool.
#pragma once

#include "exec/thread_pool.h"
#include "ort/structs.h"

namespace ferrule::ort {

struct ThreadHooks {
  OrtCustomCreateThreadFn create = nullptr;
  OrtCustomJoinThreadFn join = nullptr;
  void* context = nullptr;
  std::string affinities{};  // such as "1,2;3-4", where the first processor is 1

  bool operator==(const ThreadHooks&) const = default;
};

// Refuses what is not of that form.
std::vector<std::vector<int>> parse_affinities(std::string_view text);
// For a pool of `threads`, or with 0 of the usual size. `callbacks` may be null.
ThreadSetup thread_setup(const ThreadHooks& hooks, int threads,
                         const OrtThreadPoolCallbacksConfig* callbacks = nullptr);

}  // namespace ferrule::ort
