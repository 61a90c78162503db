// Comes before Highway's headers. Each target lengthens the build, so only these are compiled:
// AVX-512, AVX2, NEON and one that is portable.
#pragma once

// Naming those that stay also shuts out what later versions add, such as AVX-512 for Zen 4, which the
// kernels' tests of HWY_TARGET would not know. The bit above NEON's is NEON without AES.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | (HWY_NEON << 1) | HWY_EMU128 | HWY_SCALAR))

#define WEFT_UNROLL _Pragma("GCC unroll 32")
