#pragma once

namespace ferrule {

// A static object that is never destroyed, since other threads may use it while the process exits.
template <class T>
union Immortal {
  constexpr Immortal() : value() {}
  ~Immortal() {}
  Immortal(const Immortal&) = delete;
  Immortal& operator=(const Immortal&) = delete;

  T value;
};

}  // namespace ferrule
