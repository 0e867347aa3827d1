"""Where to cut a column into bins. A value belongs to the first bin whose cut it does not exceed."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport sort

from fastml._native.common.table cimport READ_ROWS, Table
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.trees.midpoint cimport cut_between

import numpy as np


cdef enum:
    NEIGHBOURS = 16  # columns surveyed together, because a row-major table keeps them in one cache line

cdef uint64_t EMPTY = ~<uint64_t>0  # the bits of a NaN, which is never put in a set


cdef struct ValueSet:
    uint64_t* slots  # open addressing over the values' bits
    int bits         # there are 2^bits slots
    Py_ssize_t size


cdef inline void insert(ValueSet* known, double value) noexcept nogil:
    cdef uint64_t key, slot
    value += 0.0  # turns -0.0 into 0.0
    memcpy(&key, &value, sizeof(key))
    slot = ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15ULL) >> (64 - known.bits)
    while known.slots[slot] != key:
        if known.slots[slot] == EMPTY:
            known.slots[slot] = key
            known.size += 1
            return
        slot = (slot + 1) & ((1 << known.bits) - 1)


cdef int set_bits(Py_ssize_t members) noexcept nogil:
    """Sets stay mostly empty, because each collision costs a mispredicted branch."""
    cdef int bits = 1
    while (1 << bits) < 8 * members:
        bits += 1
    return bits


@cython.final
cdef class Survey:
    """One pass over every value: which columns have gaps, and the cuts of those with few distinct values.

    Column c has n_values[c] distinct values; counting stops past max_bins. Unless it did, they start at
    values[starts[c]], and the cuts between them at cuts[starts[c]].
    """

    cdef readonly object has_missing, n_values, values, cuts, starts
    cdef uint8_t[::1] has_missing_view
    cdef Py_ssize_t[::1] n_values_view, starts_view
    cdef double[::1] values_view, cuts_view
    cdef uint64_t[:, :, ::1] slots
    cdef Table table
    cdef Team team
    cdef Py_ssize_t max_bins, group

    def __init__(self, Table table, Py_ssize_t max_bins, Team team):
        cdef Py_ssize_t column
        self.table, self.team, self.max_bins = table, team, max_bins
        self.starts = self.starts_view = np.zeros(table.n_columns + 1, np.intp)
        for column in range(table.n_columns):
            self.starts_view[column + 1] = self.starts_view[column] + min(max_bins, table.columns[column].stored + 1)
        self.cuts = self.cuts_view = np.zeros(self.starts[table.n_columns])
        self.values = self.values_view = np.zeros(self.starts[table.n_columns])
        self.n_values = self.n_values_view = np.empty(table.n_columns, np.intp)
        self.has_missing_view = np.zeros(table.n_columns, np.uint8)
        self.has_missing = np.asarray(self.has_missing_view).view(bool)
        self.group = min(<Py_ssize_t>NEIGHBOURS, blocks(table.n_columns, 2 * team.size))
        self.slots = np.empty((team.size, self.group, 1 << set_bits(np.diff(self.starts).max())), np.uint64)
        with nogil:
            team.run(<Task>Survey.survey_group, self, blocks(table.n_columns, self.group))

    cdef void survey_group(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef ValueSet[NEIGHBOURS] sets
        cdef Py_ssize_t first = task * self.group, count = min(self.group, self.table.n_columns - first)
        cdef Py_ssize_t i, block, start, longest = 0
        for i in range(count):
            self.open_set(first + i, &sets[i], &self.slots[thread, i, 0])
            longest = max(longest, self.table.columns[first + i].stored)
        for block in range(blocks(longest, READ_ROWS)):
            if block % 256 == 255 and self.team.should_stop(thread):
                return
            for i in range(count):
                self.survey_block(first + i, block * READ_ROWS, &sets[i])
        for i in range(count):
            self.n_values_view[first + i] = sets[i].size
            if sets[i].size <= self.max_bins:
                start = self.starts_view[first + i]
                with cython.boundscheck(False):  # a column may have no values
                    cut_between_all(&sets[i], &self.values_view[start], &self.cuts_view[start])

    cdef void open_set(self, Py_ssize_t column, ValueSet* known, uint64_t* slots) noexcept nogil:
        known[0] = ValueSet(slots, set_bits(self.starts_view[column + 1] - self.starts_view[column]), 0)
        memset(slots, 0xFF, sizeof(uint64_t) << known.bits)
        if self.table.columns[column].stored < self.table.n_rows:
            self.add(column, &self.table.implicit, 1, known)

    cdef void survey_block(self, Py_ssize_t column, Py_ssize_t start, ValueSet* known) noexcept nogil:
        cdef double[READ_ROWS] values
        cdef Py_ssize_t count = min(<Py_ssize_t>READ_ROWS, self.table.columns[column].stored - start)
        if count > 0:
            self.table.read_stored(column, start, count, values)
            self.add(column, values, count, known)

    cdef void add(self, Py_ssize_t column, const double* values, Py_ssize_t count, ValueSet* known) noexcept nogil:
        cdef Py_ssize_t i, gaps = 0
        for i in range(count):
            gaps += values[i] != values[i]
        if gaps:
            self.has_missing_view[column] = True
        for i in range(count):
            if known.size > self.max_bins:
                return
            if values[i] == values[i]:
                insert(known, values[i])


cdef void cut_between_all(const ValueSet* known, double* values, double* cuts) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(1 << known.bits):
        if known.slots[i] != EMPTY:
            memcpy(values + count, known.slots + i, sizeof(double))
            count += 1
    sort(values, values + count)
    for i in range(count - 1):
        cuts[i] = cut_between(values[i], values[i + 1])


def quantile_cuts(double[::1] values, double[::1] weights, Py_ssize_t max_bins):
    """Cut ascending, weighted values into bins of about equal weight. Overwrites both arrays.

    A value heavier than a bin counts as just one bin, which leaves the other bins to the rest of the column.
    """
    cdef double[::1] cuts = np.empty(max_bins - 1)
    cdef Py_ssize_t i, n_values, n_cuts = 0
    cdef double share, due, following, passed = 0
    cdef bint may_wait
    with nogil:
        n_values = merge_equal(&values[0], &weights[0], values.shape[0])
        share = bin_share(&weights[0], n_values, max_bins)
        may_wait = mostly_differ_in_float32(&values[0], n_values)
        for i in range(n_values - 1):
            # A value goes to the bin that holds its middle.
            passed += min(weights[i], share)
            due, following = (n_cuts + 1) * share, min(weights[i + 1], share)
            # A cut waits a little for values that differ in float32, because XGBoost's format can hold no other.
            if may_wait and <float>values[i] == <float>values[i + 1] and passed + following < due + share / 4:
                continue
            if n_cuts < max_bins - 1 and passed + following / 2 >= due:
                cuts[n_cuts] = cut_between(values[i], values[i + 1])
                n_cuts += 1
    return np.asarray(cuts)[:n_cuts]


cdef bint mostly_differ_in_float32(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, differing = 0
    for i in range(count - 1):
        differing += <float>values[i] != <float>values[i + 1]
    return 4 * differing > count


cdef Py_ssize_t merge_equal(double* values, double* weights, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, last = 0
    for i in range(1, count):
        if values[i] == values[last]:
            weights[last] += weights[i]
        else:
            last += 1
            values[last], weights[last] = values[i], weights[i]
    return min(count, last + 1)


cdef double bin_share(const double* weights, Py_ssize_t count, Py_ssize_t bins) noexcept nogil:
    """The weight s at which sum(min(weight, s)) = bins * s; zero when every value can have a bin."""
    cdef double share = INFINITY, light
    cdef Py_ssize_t i, heavy, was_heavy = -1
    if count <= bins:
        return 0
    while True:
        light, heavy = 0, 0
        for i in range(count):
            heavy += weights[i] > share
            light += 0 if weights[i] > share else weights[i]
        if heavy <= was_heavy or heavy >= bins:
            return share
        share, was_heavy = light / (bins - heavy), heavy
