"""Collects trees as they are grown, and hands them over as the arrays of fastml.tree._store.TreeStore."""

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

import numpy as np

RECORD = np.dtype(
    [("threshold", "f8"), ("gain", "f8"), ("cover", "f8"), ("categories", "i8"), ("feature", "i4"), ("left", "i4"),
     ("missing_left", "?")],
    align=True,
)


@cython.final
cdef class Recorder:
    """Nodes are numbered within the latest tree."""

    def __init__(self, Py_ssize_t n_values):
        self.n_values = n_values

    def take(self):
        """The trees since the last call."""
        self.roots.push_back(self.records.size())
        records = copy_out(self.records.data(), self.records.size(), RECORD)
        arrays = {name: records[name].copy() for name in RECORD.names}
        arrays["roots"] = copy_out(self.roots.data(), self.roots.size(), np.int64)
        arrays["value"] = copy_out(self.values.data(), self.values.size(), np.float64).reshape(-1, self.n_values)
        arrays["category_sets"] = copy_out(self.category_sets.data(), self.category_sets.size(), np.uint8)
        self.roots.clear()
        self.records.clear()
        self.values.clear()
        self.category_sets.clear()
        return arrays

    cdef int begin_tree(self) except -1 nogil:
        self.roots.push_back(self.records.size())
        return 0

    cdef int add_node(self, const double* values, double cover) except -1 nogil:
        """Add a leaf, which set_split can turn into a split."""
        self.records.push_back(Record(0, 0, cover, -1, -1, 0, False))
        self.values.insert(self.values.end(), values, values + self.n_values)
        return 0

    cdef void set_split(
        self, Py_ssize_t node, int32_t feature, int32_t left, bint missing_left, double gain
    ) noexcept nogil:
        cdef Record* record = &self.records[self.roots.back() + node]
        record.feature, record.left, record.missing_left, record.gain = feature, left, missing_left, gain

    cdef void set_threshold(self, Py_ssize_t node, double threshold) noexcept nogil:
        self.records[self.roots.back() + node].threshold = threshold

    cdef int set_categories(self, Py_ssize_t node, const uint8_t* right, Py_ssize_t n_bytes) except -1 nogil:
        self.records[self.roots.back() + node].categories = self.category_sets.size()
        self.category_sets.insert(self.category_sets.end(), right, right + n_bytes)
        return 0


cdef copy_out(const void* items, Py_ssize_t count, dtype):
    array = np.empty(count, dtype)
    cdef uint8_t[::1] memory = array.view(np.uint8)
    if count:
        memcpy(&memory[0], items, memory.shape[0])
    return array
