// Preparing a segment: following the steps for as long as shapes and conditions can be told without running a kernel
// on the run's data.
//
// While it does, every value that a step reads is in one of three states:
//   known    Its contents follow from constants and the key. They were computed while preparing, and are kept.
//   ready    An input, or the result of an earlier segment. Its contents can be read now, but change from run to run.
//   pending  The result of a task of this segment. It has a shape, and no contents yet.
//
// Invariants:
//   1. Nothing but the key decides what a segment is. So a ready value's contents join the key before they are read,
//      and a pending value's are never read: a step that needs them begins the next segment.
//   2. A segment is prepared just after those before it have run, and is dropped when any of them is.
//   3. Each task's rule has passed on the exact shapes that it will run on. Kernels rely on that for memory safety.
//   4. A slot's `changed_at` advances whenever its type, its shape, its being known, or contents that are known or in a
//      key change. A step that was prepared since its inputs last changed keeps its plan, or its computed outputs.
//   5. Every segment takes at least one step, since nothing is pending at its start.
//   6. A failure leaves no segment behind, and the failed step unprepared, so the next run starts afresh from there.
//
// For example, with x float32[2, 3] and n int64[1] as inputs:
//
//   0  s = Shape(x)         Reads only a shape, so it is computed now. s is known.
//   1  a = Relu(x)          A task. a is pending.
//   2  t = Concat(n, s)     Feeds a shape, and n is small and ready: n's contents join the key, and t is known.
//   3  b = Expand(a, t)     A task, since its rule can read t.
//   4  i = NonZero(b)       Only its kernel can tell its shape. It is the dynamic step, and ends the first segment.
//   5  y = Transpose(i)     A task of the second segment, whose key is the shape of i.
//
// The first key is the shapes of x and n, and the contents of n. While it matches, a run executes 1, 3 and 4 and
// nothing else. When n changes, 2 and 3 are prepared again, while 0 keeps its result and 1 its plan.
#pragma once

#include "exec/frame_state.h"
#include "exec/run_monitor.h"

namespace ferrule {

// Prepares the segment that follows frame.segments, which have just run. `monitor` may stop it before any step that it
// computes.
Segment prepare_segment(FrameState& frame, const RunMonitor& monitor);

}  // namespace ferrule
