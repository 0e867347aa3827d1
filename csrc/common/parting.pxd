# Parting rows in two without branches: the left ones forwards from the start, the right ones backwards from the end.

from libc.stdint cimport uint8_t, uint16_t, uint32_t

from fastml._native.common.simd cimport part_eight

ctypedef fused SideCode:
    uint8_t
    uint16_t


cdef inline Py_ssize_t place(
    uint32_t row, size_t side, uint32_t* out, Py_ssize_t count, Py_ssize_t placed, Py_ssize_t left
) noexcept nogil:
    """Write a row at both ends of the free space, and keep the one on its side. Returns the new left count."""
    out[left] = row
    out[count - 1 - placed + left] = row
    return left + 1 - side


cdef inline Py_ssize_t part_rows(
    const uint32_t* rows, Py_ssize_t count, SideCode* codes, const uint8_t* sides, uint32_t* out
) noexcept nogil:
    """The side of rows[i] (1 for right) is sides[codes[rows[i]]], or with no codes sides[i]. Returns the left count."""
    cdef Py_ssize_t i, placed = 0, left = 0
    cdef unsigned mask
    while placed + 16 <= count:  # the writes at the two ends must not meet
        mask = 0
        for i in reversed(range(8)):
            mask = 2 * mask + sides[codes[rows[placed + i]] if codes else placed + i]
        left += part_eight(rows + placed, mask, out + left, out + count - 8 - placed + left)
        placed += 8
    for i in range(placed, count):
        left = place(rows[i], sides[codes[rows[i]] if codes else i], out, count, i, left)
    return left
