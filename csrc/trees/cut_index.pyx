"""Finds each value's bin by a binary search with no branches."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t


cdef enum:
    SEARCHES = 8  # interleaved, so that one search's wait for memory is another's turn


@cython.final
cdef class CutIndex:
    """Column c has the ascending cuts[starts[c]:starts[c + 1]]."""

    def __init__(self, const double[::1] cuts, const Py_ssize_t[::1] starts):
        cdef Py_ssize_t column, count, position, rank
        cdef int depth, level
        for column in range(starts.shape[0] - 1):
            count = starts[column + 1] - starts[column]
            depth = 0
            while (1 << depth) <= count:
                depth += 1
            self.starts.push_back(self.nodes.size())
            self.depths.push_back(depth)
            self.nodes.push_back(INFINITY)
            for level in range(depth):
                for position in range(1 << level):
                    rank = ((2 * position + 1) << (depth - 1 - level)) - 1
                    self.nodes.push_back(cuts[starts[column] + rank] if rank < count else INFINITY)

    cdef void find_bins(
        self, Py_ssize_t column, const double* values, Py_ssize_t count, int32_t missing_bin, int32_t* bins
    ) noexcept nogil:
        """A value's bin is the number of cuts below it."""
        cdef const double* nodes = &self.nodes[self.starts[column]]
        cdef int depth = self.depths[column]
        cdef Py_ssize_t i, whole = count - count % SEARCHES
        for i in range(whole // SEARCHES):
            descend(nodes, depth, values + i * SEARCHES, SEARCHES, bins + i * SEARCHES)
        for i in range(whole, count):
            descend(nodes, depth, values + i, 1, bins + i)
        for i in range(count):
            bins[i] = bins[i] if values[i] == values[i] else missing_bin


cdef inline void descend(const double* nodes, int depth, const double* values, int count, int32_t* bins) noexcept nogil:
    cdef size_t[SEARCHES] at
    cdef int i, _level
    for i in range(count):
        at[i] = 1
    for _level in range(depth):
        for i in range(count):
            at[i] = 2 * at[i] + (values[i] > nodes[at[i]])
    for i in range(count):
        bins[i] = at[i] - (1 << depth)
