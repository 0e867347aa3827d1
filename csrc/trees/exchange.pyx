"""Turns histograms of one peer's rows into histograms of every peer's.

How a peer bundles and lays out its columns depends on its own rows. Histograms therefore travel in a layout that all
can work out: the total, and then each feature's codes in the order of the table. Their sums are exact.
"""

cimport cython
from libcpp.vector cimport vector

from fastml._native.common.simd cimport Pair
from fastml._native.trees.binned cimport BinnedTable, Feature
from fastml._native.trees.histograms cimport fill_implicit

import numpy as np


@cython.final
cdef class Exchange:
    def __init__(self, BinnedTable table, add_up):
        """`add_up` replaces an array by its sum over the peers."""
        cdef Py_ssize_t[::1] sizes = np.zeros(table.n_table_columns, np.intp)
        cdef Py_ssize_t index, code
        cdef Feature feature
        for feature in table.features:
            sizes[feature.index] = feature.n_codes
        cdef const Py_ssize_t[::1] starts = np.cumsum(np.append(1, sizes))
        self.table, self.add_up, self.n_shared = table, add_up, starts[table.n_table_columns]
        self.places.resize(table.n_slots, -1)
        for index in range(<Py_ssize_t>table.panels.size()):
            self.places[table.panels[index].slot] = 0
        for feature in table.features:
            for code in range(feature.n_codes):
                self.places[table.panels[feature.panel].slot + feature.slot + code] = starts[feature.index] + code

    cdef int pool(self, const vector[Pair*]& histograms) except -1:
        cdef size_t index, slot
        cdef Feature feature
        if self.buffer is None or <size_t>len(self.buffer) < histograms.size():
            self.buffer = np.empty((histograms.size(), self.n_shared, 2))
        cdef double[:, :, ::1] sums = self.buffer
        cdef Pair* shared = <Pair*>&sums[0, 0, 0]
        for index in range(histograms.size()):
            for feature in self.table.features:
                if feature.implicit >= 0:
                    fill_implicit(&feature, histograms[index] + self.table.panels[feature.panel].slot)
            for slot in range(self.places.size()):
                if self.places[slot] >= 0:
                    shared[index * self.n_shared + self.places[slot]] = histograms[index][slot]
        self.add_up(self.buffer[:histograms.size()])
        for index in range(histograms.size()):
            for slot in range(self.places.size()):
                if self.places[slot] >= 0:
                    histograms[index][slot] = shared[index * self.n_shared + self.places[slot]]
        return 0
