// Lets a small build keep single operators of a large family. Only for the files that CMake gives the list to.
#pragma once

#include "base/parts.h"
#include "ops/family_list.h"

namespace ferrule {

struct ListedName {
  // NOLINTNEXTLINE(google-explicit-constructor): tables give plain names
  consteval ListedName(const char* name) : text(name), is_listed(is_built(name)) {}

  const char* text;
  bool is_listed;
};

[[gnu::always_inline]] inline auto if_listed(ListedName name, std::shared_ptr<const Operator> (*maker)(const Node&)) {
  return name.is_listed ? maker : refuse_unlisted;
}

}  // namespace ferrule
