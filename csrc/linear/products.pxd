# distutils: extra_compile_args = --param=max-completely-peeled-insns=1000
# The matrix product for blocks that are in the cache: out[i, j] += sum over t of a[i, t] b[t, j].
# The line above lets GCC unroll a whole block, without which its sums leave the registers.

from cython cimport floating

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.simd cimport DOUBLE_LANES, Vec, add_to_doubles


cdef extern from "inlining.h":
    pass

cdef enum:
    HEIGHT = DOUBLE_LANES  # rows of `out` that are found together
    SPAN = 3               # and vectors of each row


# In cells: a[i, t] is at i * a_row + t * a_step, vector v of b[t] at t * b_step + v * b_vector,
# and out[i, j] at i * out_row + j.
cdef struct Layout:
    Py_ssize_t steps, a_row, a_step, b_step, b_vector, out_row


cdef inline void add_strip(
    const floating* a, const floating* b, double* out, Layout layout, int height, Py_ssize_t n_vectors
) noexcept nogil:
    """`height` rows of out, which is HEIGHT or 1 and should be a constant."""
    cdef Py_ssize_t lanes = Vec[floating].lanes()
    while n_vectors >= SPAN and n_vectors != SPAN + 1:
        add_block(a, b, out, layout, height, SPAN)
        b, out, n_vectors = b + SPAN * layout.b_vector, out + SPAN * lanes, n_vectors - SPAN
    while n_vectors >= 2:
        add_block(a, b, out, layout, height, 2)
        b, out, n_vectors = b + 2 * layout.b_vector, out + 2 * lanes, n_vectors - 2
    if n_vectors:
        add_block(a, b, out, layout, height, 1)


cdef inline void add_block(
    const floating* a, const floating* b, double* out, Layout layout, int height, int span
) noexcept nogil:
    cdef Vec[floating] sums[HEIGHT * SPAN]
    cdef Vec[floating] row[SPAN]
    cdef Py_ssize_t i, t, v, lanes = Vec[floating].lanes()
    for i in range(height):
        for v in range(span):
            sums[i * SPAN + v] = Vec[floating].all(0)
    for i in range(height):
        for v in range(span * lanes // DOUBLE_LANES):
            prefetch(out + i * layout.out_row + v * DOUBLE_LANES)
    for t in range(layout.steps):
        for v in range(span):
            row[v] = Vec[floating].load(b + t * layout.b_step + v * layout.b_vector)
        for i in range(height):
            for v in range(span):
                sums[i * SPAN + v] = sums[i * SPAN + v] + row[v] * a[i * layout.a_row + t * layout.a_step]
    for i in range(height):
        for v in range(span):
            add_to_doubles(sums[i * SPAN + v], out + i * layout.out_row + v * lanes)
