#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "ort/mutex.h"

namespace ferrule::ort {

// Knows every block that ferrule's allocators gave out, so that a foreign or freed pointer never reaches the system's.
//
// Programs keep a name's pointer after freeing it. So a freed string is parked, with its text in place, until the same
// text is wanted again. Blocks come from malloc because other programs pass names to free().
class Heap {
 public:
  // `token` lives as long as the block.
  void* allocate(size_t bytes, std::shared_ptr<void> token = nullptr);
  char* copy(const std::string& text);
  // For memory that its token owns, such as a device's.
  void adopt(void* memory, std::shared_ptr<void> token);
  void free(void* memory);

 private:
  struct Block {
    std::unique_ptr<const std::string> text{};
    std::shared_ptr<void> token{};
    bool is_adopted = false;
  };

  void track(void* memory, Block block);
  char* take_parked(const std::string& text);

  Mutex mutex_;
  std::unordered_map<void*, Block> blocks_;
  std::unordered_multimap<std::string, char*> parked_;
  size_t parked_bytes_ = 0;
};

}  // namespace ferrule::ort
