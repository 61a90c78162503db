// Comes first in a file whose unrolled loops are long chains of arithmetic. On x86, GCC would otherwise emit
// one chain after the other, and the processor cannot look far enough ahead to overlap them.
#pragma once

#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
