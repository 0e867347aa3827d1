"""The rows that a round's trees learn from."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport uint8_t, uint64_t

from fastml._native.common.random cimport random_bits, random_fraction
from fastml._native.common.team cimport Task, Team, blocks

import numpy as np


cdef extern from "simd.h":  # for a build at each instruction set, which vectorises the draws
    pass

cdef enum:
    BLOCK_ROWS = 2048


@cython.final
cdef class Bag:
    def __init__(self, Py_ssize_t n_rows, Team team):
        # Vectors read a little past the end.
        self.marks, self.team, self.amplification = np.zeros(n_rows + 8, np.uint8)[:n_rows], team, 1

    def draw(self, uint64_t seed, Py_ssize_t size):
        """Exactly `size` rows, each as likely as any other."""
        self.seed, self.size = seed, size
        with nogil:
            self.team.run(<Task>Bag.draw_block, self, blocks(self.marks.shape[0], BLOCK_ROWS), self.marks.shape[0])

    def draw_by_gradient(self, uint64_t seed, list gradients, double steep, double chance):
        """Every row whose |gradient|, over all outputs, reaches `steep`, and each other one by `chance`.

        The others' gradients are amplified in place, to stand for the rows that were left out.
        """
        cdef double[:, ::1] pairs
        self.seed, self.steep, self.chance, self.amplification = seed, steep, chance, 1 / chance
        self.gradients.clear()
        for pairs in gradients:
            self.gradients.push_back(&pairs[0, 0])
        with nogil:
            self.team.run(
                <Task>Bag.draw_block_by_gradient, self, blocks(self.marks.shape[0], BLOCK_ROWS), self.marks.shape[0]
            )

    cdef void draw_block(self, Py_ssize_t block, int thread) noexcept nogil:
        """Selection sampling (Knuth's algorithm S) of the block's quota, which is rounded at random."""
        cdef Py_ssize_t n_rows = self.marks.shape[0], row, start = block * BLOCK_ROWS
        cdef Py_ssize_t stop = min(start + BLOCK_ROWS, n_rows), offset = random_bits(~self.seed, 0) % n_rows
        cdef Py_ssize_t wanted = (stop * self.size + offset) // n_rows - (start * self.size + offset) // n_rows
        cdef uint8_t* marks = &self.marks[0]
        cdef uint64_t seed = self.seed
        cdef bint is_drawn
        for row in range(start, stop):
            is_drawn = <Py_ssize_t>((random_bits(seed, row) >> 32) * (stop - row) >> 32) < wanted
            marks[row], wanted = is_drawn, wanted - is_drawn

    cdef void draw_block_by_gradient(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t i, start = block * BLOCK_ROWS, count = min(<Py_ssize_t>BLOCK_ROWS, self.marks.shape[0] - start)
        cdef double[BLOCK_ROWS] steepness
        cdef double steep = self.steep, chance = self.chance, amplification = self.amplification, factor
        cdef uint8_t* marks = &self.marks[start]
        cdef uint64_t seed = self.seed
        cdef double* pairs
        cdef double* numbers
        for i in range(count):
            steepness[i] = 0
        for pairs in self.gradients:
            numbers = pairs + 2 * start
            for i in range(count):
                steepness[i] += fabs(numbers[2 * i])
        for i in range(count):
            marks[i] = (steepness[i] >= steep) + AMPLIFIED * (
                (steepness[i] < steep) & (random_fraction(seed, start + i) < chance)
            )
        for pairs in self.gradients:
            numbers = pairs + 2 * start
            for i in range(count):
                factor = 1 + (marks[i] == AMPLIFIED) * (amplification - 1)
                numbers[2 * i], numbers[2 * i + 1] = numbers[2 * i] * factor, numbers[2 * i + 1] * factor
