cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libcpp.vector cimport vector

from fastml._native.common.team cimport Team


cdef enum Mark:
    OUT_OF_BAG
    IN_BAG
    AMPLIFIED


@cython.final
cdef class Bag:
    cdef uint8_t[::1] marks
    cdef readonly double amplification
    cdef Team team
    cdef uint64_t seed
    cdef Py_ssize_t size
    cdef double steep, chance
    cdef vector[double*] gradients  # for each output: a gradient and a hessian for each row

    cdef void draw_block(self, Py_ssize_t block, int thread) noexcept nogil
    cdef void draw_block_by_gradient(self, Py_ssize_t block, int thread) noexcept nogil
