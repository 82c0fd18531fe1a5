// Lines of the tables of element-wise operators.
#pragma once

#include "ops/listed.h"
#include "ops/math/binary.h"
#include "ops/math/unary.h"

namespace ferrule {

// For a function's type or for a lambda.
template <class Function, class Types = FloatTypes>
[[gnu::always_inline]] inline OperatorSpec unary(ListedName name, int64_t since,
                                                 const AttributeSpecs& attributes = {}) {
  return {.name = name.text,
          .since = since,
          .traits = kWidenHalves,
          .make = if_listed(name, make<Unary<Types, Function>>),
          .attributes = attributes};
}
template <class Types = FloatTypes, class Function>
[[gnu::always_inline]] inline OperatorSpec unary(ListedName name, int64_t since, Function /*lambda*/) {
  return unary<Function, Types>(name, since);
}

template <const BinaryFunction& kFunction>
[[gnu::always_inline]] inline OperatorSpec binary(ListedName name, int64_t since, Arity inputs = {2},
                                                  const AttributeSpecs& attributes = {}) {
  return {.name = name.text,
          .since = since,
          .inputs = inputs,
          .traits = kWidenHalves,
          .make = if_listed(name, make<Binary, &kFunction>),
          .attributes = attributes};
}

}  // namespace ferrule
