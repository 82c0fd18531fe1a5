#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "ferrule/error.h"

namespace ferrule {

// A read-only array that shares ownership of its elements. Indexing is checked and returns a copy, and a temporary
// List gives out no pointers, so `for (auto size : session.inputs()[0].type.shape())` is safe.
template <class T>
class List {
 public:
  using value_type = T;

  List() = default;
  List(std::shared_ptr<const T> first, std::size_t size) : first_(std::move(first)), size_(size) {}
  List(std::initializer_list<T> items) : List(std::vector<T>(items)) {}
  List(std::vector<T> items) : size_(items.size()) {  // NOLINT(google-explicit-constructor)
    auto owner = std::make_shared<const std::vector<T>>(std::move(items));
    first_ = std::shared_ptr<const T>(owner, owner->data());
  }

  std::size_t size() const noexcept { return first_ ? size_ : 0; }
  bool empty() const noexcept { return size() == 0; }
  T operator[](std::size_t index) const {
    if (index >= size()) detail::throw_bad_index(index, size());
    return first_.get()[index];
  }
  std::vector<T> to_vector() const { return std::vector<T>(begin(), end()); }

  const T* data() const& noexcept { return first_.get(); }
  const T* begin() const& noexcept { return first_.get(); }
  const T* end() const& noexcept { return first_.get() + size(); }
  void data() const&& = delete;
  void begin() const&& = delete;
  void end() const&& = delete;

 private:
  friend struct TensorAccess;

  std::shared_ptr<const T> first_;
  std::size_t size_ = 0;
};

}  // namespace ferrule
