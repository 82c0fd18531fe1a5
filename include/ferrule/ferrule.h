// The whole C++ API.
#pragma once

#include "ferrule/custom_operator.h"
#include "ferrule/device.h"
#include "ferrule/diagnose.h"
#include "ferrule/environment.h"
#include "ferrule/error.h"
#include "ferrule/model_info.h"
#include "ferrule/picture.h"
#include "ferrule/precision.h"
#include "ferrule/session.h"
#include "ferrule/tensor.h"
#include "ferrule/value.h"
#include "ferrule/value_file.h"
#include "ferrule/wrap.h"

#if defined(__linux__) && defined(__GLIBCXX__)
#include <unwind.h>

namespace ferrule::detail {
// The portable libferrule.so has its own copy of the C++ runtime. A program that has one too aborts on ferrule's first
// exception, unless its unwinder has set itself up, which it does at its first walk of the stack.
[[gnu::visibility("hidden"), maybe_unused]] inline const auto kFirstWalk =
    _Unwind_Backtrace([](_Unwind_Context* /*frame*/, void* /*unused*/) { return _URC_END_OF_STACK; }, nullptr);
}  // namespace ferrule::detail
#endif
