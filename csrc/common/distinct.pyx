"""Numbers the distinct values of an array of text or objects, in the order that they first appear."""

cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()


def number_objects(list values):
    """(each value's number, the distinct values)."""
    cdef Py_ssize_t[::1] codes = np.empty(len(values), np.intp)
    cdef dict numbers = {}
    cdef Py_ssize_t row
    for row, value in enumerate(values):
        number = numbers.get(value)
        if number is None:
            number = numbers[value] = len(numbers)
        codes[row] = number
    return codes.base, list(numbers)


def number_strings(cnp.ndarray values):
    """The same for a contiguous array of NumPy's fixed-width strings, with the distinct ones as an array."""
    cdef Py_ssize_t[::1] codes = np.empty(values.shape[0], np.intp)
    cdef Strings strings = Strings(<const uint32_t*>cnp.PyArray_DATA(values), cnp.PyArray_ITEMSIZE(values) // 4)
    cdef vector[Py_ssize_t] firsts, slots = vector[Py_ssize_t](256, -1)  # slots hold rows, and are mostly empty
    cdef Py_ssize_t row, first
    cdef Py_ssize_t* slot
    with nogil:
        for row in range(codes.shape[0]):
            slot = find(strings, row, slots)
            if slot[0] >= 0:
                codes[row] = codes[slot[0]]
                continue
            slot[0], codes[row] = row, firsts.size()
            firsts.push_back(row)
            if 4 * firsts.size() > slots.size():
                slots = vector[Py_ssize_t](4 * slots.size(), -1)
                for first in firsts:
                    find(strings, first, slots)[0] = first
    return codes.base, values.take(firsts)


cdef struct Strings:
    const uint32_t* letters
    Py_ssize_t width


cdef inline Py_ssize_t* find(Strings strings, Py_ssize_t row, vector[Py_ssize_t]& slots) noexcept nogil:
    """The slot that holds a row with the same string, or the empty one where it belongs."""
    cdef const uint32_t* string = strings.letters + row * strings.width
    cdef uint64_t slot = 0
    cdef Py_ssize_t i
    for i in range(strings.width):
        slot = slot * 129 + string[i]
    slot = (slot * 0x9E3779B97F4A7C15ULL >> 32) & (slots.size() - 1)
    while slots[slot] >= 0 and memcmp(string, strings.letters + slots[slot] * strings.width, 4 * strings.width):
        slot = (slot + 1) & (slots.size() - 1)
    return &slots[slot]
