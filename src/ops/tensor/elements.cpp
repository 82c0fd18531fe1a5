#include "ops/tensor/elements.h"

#include <algorithm>
#include <cstring>

namespace ferrule {

void fill(const TensorView& view, const void* element) {
  const auto bytes = static_cast<int64_t>(view.byte_size());
  const auto* first = static_cast<const std::byte*>(element);
  const std::span pattern(first, element_size(view.dtype));
  const bool is_text = view.dtype == DType::String;
  if (bytes > 0 && !is_text && std::ranges::count(pattern, *first) == std::ssize(pattern)) {
    std::memset(view.memory, static_cast<int>(*first), view.byte_size());
    return;
  }
  // The start is filled one by one, and the rest copied from it, in pieces that stay in the first-level cache.
  const int64_t count = is_text ? view.size() : std::min<int64_t>(view.size(), 64);
  dispatch_by_size(view.dtype, [&]<class T>(const T&) {
    std::fill_n(elements_of<T>(view), count, T(*static_cast<const T*>(element)));
  });
  for (int64_t done = count * std::ssize(pattern), piece = 0; done < bytes; done += piece) {
    piece = std::min({done, bytes - done, int64_t{16} << 10});
    std::memcpy(view.bytes() + done, view.memory, static_cast<size_t>(piece));
  }
}

}  // namespace ferrule
