// For kernels whose loops unroll, and whose sums stay in registers, only once an argument is a constant.
#pragma once
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
