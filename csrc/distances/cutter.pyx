"""Grows a branch of a spatial tree.

A node's points are always one transposed block, at the place where its leaves will end up:

    | x x x x x  y y y y y |   ->   | x x  y y | x x x  y y y |
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.parting cimport part_rows
from fastml._native.common.rows cimport Rows, copy_row, row_address
from fastml._native.distances.node cimport ALIKE, DEEPEST, MIXED, Node

cdef enum:
    FEWEST_SAMPLED = 16
    LOOK_AHEAD = 16


@cython.final
cdef class Cutter:
    def __init__(self, Py_ssize_t leaf_size):
        self.leaf_size = leaf_size

    cdef int grow(self, const Rows* source, int32_t* rows, Py_ssize_t count, double* points) except -1:
        """Reorders the rows leaf by leaf, and writes their points likewise."""
        cdef Py_ssize_t i
        self.width, self.memory = source.width, []
        self.points[0], self.points[1] = points, <double*>allocate(self.memory, count * self.width * 8)
        self.rows[0], self.rows[1] = rows, <int32_t*>allocate(self.memory, count * 4)
        self.places = <uint32_t*>allocate(self.memory, count * 4)
        self.in_order = <uint32_t*>allocate(self.memory, count * 4)
        self.sides = <uint8_t*>allocate(self.memory, count)
        with nogil:
            for i in range(count):
                self.in_order[i] = i
                prefetch(row_address(source, rows[min(i + LOOK_AHEAD, count - 1)]))
                copy_row(source, rows[i], points + i, count)
            self.nodes.push_back(Node(0, MIXED, 0, 0, count))
            self.split(0, 0)
        self.memory = None
        return 0

    cdef int split(self, Py_ssize_t index, int depth) except -1 nogil:
        cdef Node node = self.nodes[index]
        cdef int buffer = depth % 2
        cdef Py_ssize_t start = node.first * self.width
        if node.count > self.leaf_size and depth < DEEPEST:
            self.choose_cut(&node, self.points[buffer] + start)
        if node.column < 0:
            if buffer:
                memcpy(self.points[0] + start, self.points[1] + start, node.count * self.width * 8)
                memcpy(self.rows[0] + node.first, self.rows[1] + node.first, node.count * 4)
            if node.column == ALIKE:
                sort(self.rows[0] + node.first, self.rows[0] + node.first + node.count)
            self.nodes[index] = node
            return 0
        cdef int32_t n_left = self.part(node, buffer)
        node.left = self.nodes.size()
        self.nodes[index] = node
        self.nodes.push_back(Node(0, MIXED, 0, node.first, n_left))
        self.nodes.push_back(Node(0, MIXED, 0, node.first + n_left, node.count - n_left))
        self.split(node.left, depth + 1)
        return self.split(node.left + 1, depth + 1)

    cdef void choose_cut(self, Node* node, const double* points) noexcept nogil:
        """At the mean of the column that varies most in a sample, which leaves points on both sides."""
        cdef Py_ssize_t i, j, count = node.count, sampled = min(count, FEWEST_SAMPLED + count // 128)
        cdef Py_ssize_t step = count // sampled
        cdef double gap, total, squares, spread, widest = 0
        cdef const double* values
        for j in range(self.width):
            values, total, squares = points + j * count, 0, 0
            for i in range(1, sampled):
                gap = values[i * step] - values[0]
                total, squares = total + gap, squares + gap * gap
            spread = squares - total * total / sampled
            if spread > widest:
                widest, node.column, node.cut = spread, j, values[0] + total / sampled
        if not (widest and lies_among(node.cut, points + node.column * count, sampled, step)):
            cut_at_any_difference(node, points, self.width)

    cdef Py_ssize_t part(self, Node node, int buffer) noexcept nogil:
        """Move the node's points to the other buffer, as two blocks. Returns the size of the left one."""
        cdef Py_ssize_t j, count = node.count
        cdef const double* points = self.points[buffer] + node.first * self.width
        cdef double* parted = self.points[1 - buffer] + node.first * self.width
        cdef uint8_t* sides = self.sides
        for j in range(count):
            sides[j] = points[node.column * count + j] >= node.cut
        cdef Py_ssize_t n_left = part_rows(self.in_order, count, <uint8_t*>NULL, sides, self.places)
        cdef Py_ssize_t n_right = count - n_left
        for j in range(self.width):
            gather(points + j * count, self.places, n_left, parted + j * n_left)
            gather(points + j * count, self.places + n_left, n_right, parted + self.width * n_left + j * n_right)
        gather(self.rows[buffer] + node.first, self.places, count, self.rows[1 - buffer] + node.first)
        return n_left


cdef inline bint lies_among(double cut, const double* values, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    """A rounded mean may not."""
    cdef Py_ssize_t i, below = 0
    for i in range(count):
        below += values[i * step] < cut
    return 0 < below < count


cdef void cut_at_any_difference(Node* node, const double* points, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(width):
        for i in range(node.count):
            if points[j * node.count + i] != points[j * node.count]:
                node.column, node.cut = j, max(points[j * node.count + i], points[j * node.count])
                return
    node.column = ALIKE


ctypedef fused Moved:
    double
    int32_t


cdef inline void gather(const Moved* values, const uint32_t* places, Py_ssize_t count, Moved* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = values[places[i]]
