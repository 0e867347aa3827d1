"""The repulsion among the points of a map, summed over a tree of cells.

A cell that is far from a whole group of points acts on them as one mass (Barnes and Hut). The group shares one walk of
the tree, and each mass is applied to all its points at once. The order of the points is kept from step to step, and
the cells are only refitted around them, so a stale order costs time but not accuracy.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.algorithm cimport nth_element
from libcpp.vector cimport vector

from fastml._native.common.simd cimport Floats, Vec
from fastml._native.tsne.student cimport MOST_DIMENSIONS, closeness, similarity

import numpy as np

cdef enum:
    LEAF = 8
    LISTED = 256  # masses that are applied at a time


@cython.final
cdef class Cells:
    def __init__(self, const float[:, ::1] positions):
        cdef int32_t row
        self.positions, self.dimensions = positions, positions.shape[1]
        for row in range(positions.shape[0]):
            self.order.push_back(row)
        self.masses.resize(positions.shape[0] + LEAF)

    cdef int regroup(self) except -1 nogil:
        cdef vector[Keyed] keys
        keys.resize(self.order.size())
        self.cells.clear()
        return self.divide(0, self.order.size(), keys)

    cdef int divide(self, int32_t first, int32_t count, vector[Keyed]& keys) except -1 nogil:
        """Across the longest side, into halves of whole groups or whole leaves."""
        cdef Py_ssize_t i, index = self.cells.size()
        cdef int32_t unit = GROUP if count > GROUP else LEAF, half = (count + unit) // (2 * unit) * unit
        cdef int j, longest = 0
        cdef float low, high, length = -1
        cdef Cell cell
        cell.first, cell.count, cell.after = first, count, index + 1
        self.cells.push_back(cell)
        if count <= LEAF:
            return 0
        for j in range(self.dimensions):
            low, high = INFINITY, -INFINITY
            for i in range(first, first + count):
                low, high = min(low, self.positions[self.order[i], j]), max(high, self.positions[self.order[i], j])
            if high - low > length:
                longest, length = j, high - low
        for i in range(first, first + count):
            keys[i] = Keyed(self.positions[self.order[i], longest], self.order[i])
        nth_element(keys.begin() + first, keys.begin() + first + half, keys.begin() + first + count)
        for i in range(first, first + count):
            self.order[i] = keys[i].second
        self.divide(first, half, keys)
        self.divide(first + half, count - half, keys)
        (self.cells.data() + index).after = self.cells.size()
        return 0

    cdef void refit(self, float angle) noexcept nogil:
        """A cell is opened when its longest side is more than `angle` times its distance."""
        cdef Py_ssize_t i, index
        cdef int j
        cdef float value, low, high, total, side
        cdef Cell* cell
        cdef const Cell* right
        cdef Mass* masses = self.masses.data()
        for index in reversed(range(<Py_ssize_t>self.cells.size())):
            cell, side = self.cells.data() + index, 0
            for j in range(self.dimensions):
                if cell.count <= LEAF:
                    low, high, total = INFINITY, -INFINITY, 0
                    for i in range(cell.first, cell.first + cell.count):
                        value = masses[i].at[j] = self.positions[self.order[i], j]
                        low, high, total, masses[i].count = min(low, value), max(high, value), total + value, 1
                else:
                    right = self.cells.data() + cell[1].after
                    low, high = min(cell[1].lows[j], right.lows[j]), max(cell[1].highs[j], right.highs[j])
                    total = cell[1].mass.at[j] * cell[1].count + right.mass.at[j] * right.count
                cell.lows[j], cell.highs[j], side = low, high, max(side, high - low)
                cell.mass.at[j] = min(max(total / cell.count, low), high)
            cell.mass.count, cell.opening = cell.count, side * side / (angle * angle) if side else 0

    cdef Py_ssize_t repel(self, Group* group) noexcept nogil:
        """Add every point's effect to the group's sums, its own included. Returns how many masses that took."""
        if self.dimensions == 2:
            return walk(self, group, 2)
        return walk(self, group, 1) if self.dimensions == 1 else walk(self, group, 3)


cdef inline Py_ssize_t walk(Cells tree, Group* group, int dimensions) noexcept nogil:
    cdef Mass[LISTED + LEAF] listed
    cdef Py_ssize_t i, index = 0, count = 0, applied = 0, end = tree.cells.size()
    cdef const Cell* cell
    cdef const Mass* masses = tree.masses.data()
    cdef float gap, distance
    cdef int j
    while index < end:
        cell, distance = tree.cells.data() + index, 0
        for j in range(dimensions):
            gap = cell.mass.at[j] - min(max(cell.mass.at[j], group.lows[j]), group.highs[j])
            distance += gap * gap
        if distance >= cell.opening:
            listed[count], count, index = cell.mass, count + 1, cell.after
        else:
            if cell.count <= LEAF:
                for i in range(LEAF):
                    listed[count + i] = masses[cell.first + i]
                count += cell.count
            index += 1
        if count >= LISTED or index == end:
            apply(listed, count, group, dimensions)
            applied, count = applied + count, 0
    return applied


cdef inline void apply(const Mass* masses, Py_ssize_t count, Group* group, int dimensions) noexcept nogil:
    cdef Floats[MOST_DIMENSIONS] gaps, pushes
    cdef Floats u, w, total
    cdef Py_ssize_t i, v
    cdef int j
    for v in range(GROUP_VECS):
        total = Vec[float].all(0)
        for j in range(dimensions):
            pushes[j] = total
        for i in range(count):
            for j in range(dimensions):
                gaps[j] = group.at[j * GROUP_VECS + v] - masses[i].at[j]
            u = closeness(gaps, dimensions)
            w = similarity(u, dimensions) * masses[i].count
            total = total + w
            for j in range(dimensions):
                pushes[j] = pushes[j] + gaps[j] * (w * u)
        group.totals[v] = group.totals[v] + total
        for j in range(dimensions):
            group.pushes[j * GROUP_VECS + v] = group.pushes[j * GROUP_VECS + v] + pushes[j]


def spatial_order(positions):
    cdef Cells cells = Cells(positions)
    cells.regroup()
    return np.array(cells.order)


def fit_cells(positions, float angle):
    cdef Cells cells = Cells(positions)
    cells.regroup()
    cells.refit(angle)
    return cells
