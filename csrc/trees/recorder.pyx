"""Collects trees as they are grown, and hands them over as the arrays of fastml.tree._store.TreeStore."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastml._native.common.arrays cimport drain, move_all
from fastml._native.common.bitset cimport bitset_bytes


@cython.final
cdef class Recorder:
    """Takes each tree's nodes in breadth-first order."""

    def __init__(self, Py_ssize_t n_values):
        self.n_values = n_values

    def take(self):
        """The trees since the last call."""
        self.roots.push_back(self.feature.size())
        return {
            "roots": drain[int64_t](self.roots, "i8"),
            "feature": drain[int32_t](self.feature, "i4"),
            "threshold": drain[double](self.threshold, "f8"),
            "missing_left": drain[uint8_t](self.missing_left, "?"),
            "category_sets": drain[uint8_t](self.category_sets, "u1"),
            "gain": drain[double](self.gain, "f8"),
            "value_row": drain[int32_t](self.value_row, "i4"),
            "cover": drain[double](self.cover, "f8"),
            "value": drain[double](self.value, "f8").reshape(-1, self.n_values),
        }

    def absorb(self, Recorder other):
        """Move another recorder's trees to the end of this one's."""
        cdef size_t index
        for index in range(other.roots.size()):
            other.roots[index] += self.feature.size()
        for index in range(other.value_row.size()):
            other.value_row[index] += self.value.size() // self.n_values
        move_all[int64_t](other.roots, self.roots)
        move_all[int32_t](other.feature, self.feature)
        move_all[double](other.threshold, self.threshold)
        move_all[uint8_t](other.missing_left, self.missing_left)
        move_all[uint8_t](other.category_sets, self.category_sets)
        move_all[double](other.gain, self.gain)
        move_all[int32_t](other.value_row, self.value_row)
        move_all[double](other.cover, self.cover)
        move_all[double](other.value, self.value)

    cdef int begin_tree(self) except -1 nogil:
        self.roots.push_back(self.feature.size())
        return 0

    cdef int add_split(self, int32_t feature, double threshold, bint missing_left, double gain) except -1 nogil:
        self.feature.push_back(feature)
        self.threshold.push_back(threshold)
        self.missing_left.push_back(missing_left)
        self.gain.push_back(gain)
        return 0

    cdef int add_categories(self, const uint8_t* right, Py_ssize_t n_categories) except -1 nogil:
        """The categories that go right at the split just added."""
        self.category_sets.insert(self.category_sets.end(), right, right + bitset_bytes(n_categories))
        return 0

    cdef int32_t add_value(self, const double* values) except -1 nogil:
        """Returns their row, which any number of leaves may use."""
        self.value.insert(self.value.end(), values, values + self.n_values)
        return self.value.size() // self.n_values - 1

    cdef int add_leaf(self, int32_t value_row, double cover) except -1 nogil:
        self.feature.push_back(-1)
        self.value_row.push_back(value_row)
        self.cover.push_back(cover)
        return 0
