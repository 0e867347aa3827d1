"""Each value as a key: its rank among its column's distinct values, or its category's code. Gaps rank last.

Trees that will visit few of a table's cells leave its dense columns of numbers raw, and rank only their nodes' rows.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport lower_bound, sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.common.sort cimport float_key, index_of, key_of, keyed, sort_keyed
from fastml._native.common.table cimport Column, Run, Table
from fastml._native.common.team cimport Team

import numpy as np

ctypedef fused Key:
    uint8_t
    uint16_t
    uint32_t


cdef enum:
    THIN = 8              # a column is thin when fewer than one row in THIN is non-zero
    TASK_CELLS = 1 << 15


@cython.final
cdef class RankedTable:
    def __init__(self, Table table, n_categories, time_columns, Team team, bint leaves_raw):
        cdef const int64_t[::1] counts = n_categories
        cdef RankedColumn* column
        cdef Py_ssize_t index, stored, cells = 0, most_keys = 1
        self.table, self.n_categories = table, n_categories
        self.n_rows, self.n_columns = table.n_rows, table.n_columns
        self.columns.resize(table.n_columns)
        for index in time_columns:
            self.columns[index].is_time = True
        starts = [0]
        for index in range(table.n_columns):
            column, stored = &self.columns[index], table.columns[index].stored
            column.categorical = counts[index] > 0
            column.is_raw = leaves_raw and not (column.categorical or table.is_sparse)
            column.missing = table.n_rows if column.is_raw else counts[index]
            if not column.is_raw:
                most_keys += stored if THIN * (stored + 1) < table.n_rows and not column.categorical else table.n_rows
            cells += stored + 16
            if cells >= TASK_CELLS or index == table.n_columns - 1:
                starts.append(index + 1)
                cells = 0
        self.memory = np.empty(most_keys * sizeof(uint32_t), np.uint8)  # what stays untouched costs nothing
        if leaves_raw and isinstance(table.arrays, np.ndarray):
            # Raw columns are read only for gaps and infinities, which one pass along the rows rules out for most.
            with np.errstate(all="ignore"):
                unread = np.flatnonzero(~np.isfinite(table.arrays.sum(axis=0)) | (n_categories > 0))
            team.map(self.rank_columns, zip(unread, unread + 1))
        else:
            team.map(self.rank_columns, zip(starts, starts[1:]))

    def columns_with_gaps(self):
        return [index for index in range(self.n_columns) if self.columns[index].has_missing]

    def varying_columns(self):
        cdef uint8_t[::1] varies = np.empty(self.n_columns, np.uint8)
        cdef Py_ssize_t index
        for index in range(self.n_columns):
            varies[index] = self.columns[index].missing + self.columns[index].has_missing > 1
        return np.asarray(varies).view(bool)

    cdef int index_rows(self) except -1 nogil:
        """Fill `by_row`, if most columns are listed and 32 bits can number their entries and keys."""
        cdef RowIndex* index = &self.by_row
        cdef RankedColumn* column
        cdef Py_ssize_t feature, i, n_listed = 0, n_entries = 0
        for feature in range(self.n_columns):
            n_listed += self.columns[feature].is_listed
            n_entries += self.columns[feature].rows.size()
        if not index.starts.empty() or 2 * n_listed <= self.n_columns or 3 * n_entries > UINT32_MAX:
            return 0
        index.starts.resize(self.n_rows + 2)
        index.codes.resize(n_entries)
        index.first_codes.resize(self.n_columns + 1)
        for feature in range(self.n_columns):
            column = &self.columns[feature]
            for i in range(<Py_ssize_t>column.rows.size()):
                index.starts[column.rows[i] + 2] += 1
            if not column.rows.empty():
                index.column_of_code.resize(index.column_of_code.size() + column.missing + 1, feature)
            index.first_codes[feature + 1] = index.column_of_code.size()
        for i in range(self.n_rows):
            index.starts[i + 2] += index.starts[i + 1]
        for feature in range(self.n_columns):  # each row's start, kept one place late, moves on to its end
            column = &self.columns[feature]
            for i in range(<Py_ssize_t>column.rows.size()):
                index.codes[index.starts[column.rows[i] + 1]] = index.first_codes[feature] + listed_key(column, i)
                index.starts[column.rows[i] + 1] += 1
        return 0

    def rank_columns(self, span):
        cdef Ranker ranker
        cdef Py_ssize_t index, first = span[0], stop = span[1]
        with nogil:
            for index in range(first, stop):
                self.rank_column(index, &ranker)

    cdef int rank_column(self, Py_ssize_t index, Ranker* ranker) except -1 nogil:
        cdef RankedColumn* column = &self.columns[index]
        cdef Column source = self.table.columns[index]
        cdef Py_ssize_t i, count = source.stored + (source.stored < self.n_rows), nonzero = 0
        if source.stored == 0 and not column.categorical:  # most columns of a very wide matrix
            column.is_thin = column.is_listed = True
            column.missing = 1
            return 0
        ranker.values.resize(count)
        ranker.items.resize(2 * count)
        cdef double* values = ranker.values.data()
        cdef uint64_t* items = ranker.items.data()
        self.table.read_stored(index, 0, source.stored, values)
        if count > source.stored:  # one more entry stands for all the implicit ones
            values[source.stored] = self.table.implicit
        cdef uint32_t* keys = <uint32_t*>(items + count)  # the sort's spare half
        for i in range(count):
            nonzero += values[i] != 0
            column.has_missing |= values[i] != values[i]
        if column.is_raw:
            return 0
        if column.categorical:
            for i in range(count):
                keys[i] = <uint32_t>values[i] if values[i] == values[i] else column.missing
        else:
            sort_values(values, count, items)
            assign_keys(column, values, items, count, keys)
        column.is_thin = THIN * nonzero < self.n_rows and not column.categorical
        column.is_listed = column.is_thin and self.table.is_sparse and count > source.stored
        column.common = keys[count - 1]
        if column.is_listed:
            list_keys(column, source, keys)
            column.keys = self.allocate(column.rows.size() * sizeof(uint32_t))
            memcpy(column.keys, keys, column.rows.size() * sizeof(uint32_t))
            return 0
        column.width = 1 if column.missing < 1 << 8 else 2 if column.missing < 1 << 16 else 4
        column.keys = self.allocate(self.n_rows * column.width)
        store_keys(column, source, keys, self.n_rows)
        return 0

    cdef int rank_rows(
        self, Py_ssize_t column, const uint32_t* rows, Py_ssize_t count, uint32_t* keys, Ranker* ranker
    ) except -1 nogil:
        """Keys for some rows of a raw column, which rank them among themselves."""
        cdef Column source = self.table.columns[column]
        cdef Py_ssize_t i
        if <Py_ssize_t>ranker.picks.size() < count:
            ranker.picks.resize(count)
            ranker.values.resize(count)
            ranker.items.resize(2 * count)
        for i in range(count):
            ranker.picks[i] = self.table.picks[rows[i]] if self.table.picks else rows[i]
        self.table.gather(column, Run(source.values, source.stride, ranker.picks.data(), count), ranker.values.data())
        sort_values(ranker.values.data(), count, ranker.items.data())
        ranker.node.narrow.clear()
        ranker.node.is_time = self.columns[column].is_time
        assign_keys(&ranker.node, ranker.values.data(), ranker.items.data(), count, keys)
        for i in range(count if self.columns[column].has_missing else 0):
            keys[i] = self.columns[column].missing if keys[i] == ranker.node.missing else keys[i]
        return 0

    cdef void gather(self, Py_ssize_t column, const uint32_t* rows, Py_ssize_t count, uint32_t* keys) noexcept nogil:
        cdef RankedColumn* ranked = &self.columns[column]
        if ranked.is_listed:
            look_up(ranked, rows, count, keys)
        elif ranked.width == 1:
            pick(ranked.keys, rows, count, keys)
        elif ranked.width == 2:
            pick(<uint16_t*>ranked.keys, rows, count, keys)
        else:
            pick(<uint32_t*>ranked.keys, rows, count, keys)

    cdef uint8_t* allocate(self, Py_ssize_t size) noexcept nogil:
        with cython.boundscheck(False):  # the size may be 0
            return &self.memory[self.memory_used.fetch_add((size + 3) & ~3)]


cdef int sort_values(const double* values, Py_ssize_t count, uint64_t* items) except -1 nogil:
    """Sort by the values' float32 copies, then mend the runs that only float64 tells apart. Uses 2 * count items."""
    cdef Py_ssize_t i, start = 0
    cdef bint is_mixed = False
    for i in range(count):
        items[i] = keyed(float_key(<float>values[i]) if values[i] == values[i] else UINT32_MAX, i)
        is_mixed |= fabs(<float>values[i] - values[i]) > 0  # never for a gap
    sort_keyed(items, count, items + count)
    for i in range(1, count + 1 if is_mixed else 0):
        if i == count or key_of(items[i]) != key_of(items[start]):
            if i - start > 1 and key_of(items[start]) != UINT32_MAX:
                mend_run(values, items + start, i - start)
            start = i
    return 0


cdef int mend_run(const double* values, uint64_t* items, Py_ssize_t count) except -1 nogil:
    cdef vector[pair[double, uint64_t]] run
    cdef Py_ssize_t i
    for i in range(count):
        if values[index_of(items[i])] != values[index_of(items[0])]:
            break
    else:
        return 0
    for i in range(count):
        run.push_back(pair[double, uint64_t](values[index_of(items[i])], items[i]))
    sort(run.begin(), run.end())
    for i in range(count):
        items[i] = run[i].second
    return 0


cdef int assign_keys(
    RankedColumn* column, const double* values, uint64_t* items, Py_ssize_t count, uint32_t* keys
) except -1 nogil:
    cdef double* distinct = <double*>items  # written over the items that have been read
    cdef Py_ssize_t i, entry, n_distinct = 0
    cdef double previous = 0, value
    cdef bint is_narrow = True
    for i in range(count):
        entry = index_of(items[i])
        value = distinct[n_distinct] = values[entry]
        n_distinct += (value == value) & ((i == 0) | (value != previous))
        keys[entry], previous = n_distinct - (value == value), value
    for i in range(n_distinct):
        is_narrow &= <float>distinct[i] == distinct[i]
    if is_narrow:
        column.narrow.assign(distinct, distinct + n_distinct)
    else:
        column.wide.assign(distinct, distinct + n_distinct)
    column.missing = n_distinct
    return 0


cdef int list_keys(RankedColumn* column, Column source, uint32_t* keys) except -1 nogil:
    cdef Py_ssize_t entry
    column.rows.reserve(source.stored)
    for entry in range(source.stored):
        if keys[entry] != column.common:
            keys[column.rows.size()] = keys[entry]
            column.rows.push_back(source.rows[entry])
    return 0


cdef void store_keys(RankedColumn* column, Column source, const uint32_t* keys, Py_ssize_t n_rows) noexcept nogil:
    if column.width == 1:
        store_as(keys, source, column.common, n_rows, column.keys)
    elif column.width == 2:
        store_as(keys, source, column.common, n_rows, <uint16_t*>column.keys)
    else:
        store_as(keys, source, column.common, n_rows, <uint32_t*>column.keys)


cdef inline void store_as(const uint32_t* keys, Column source, uint32_t common, Py_ssize_t n, Key* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n if source.stored < n else 0):
        out[i] = common
    for i in range(source.stored):
        out[source.rows[i] if source.rows else i] = keys[i]


cdef inline void pick(Key* keys, const uint32_t* rows, Py_ssize_t count, uint32_t* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = keys[rows[i]]


cdef void look_up(RankedColumn* column, const uint32_t* rows, Py_ssize_t count, uint32_t* out) noexcept nogil:
    cdef int32_t* listed = column.rows.data()
    cdef Py_ssize_t i, entry, size = column.rows.size()
    for i in range(count):
        entry = lower_bound(listed, listed + size, <int32_t>rows[i]) - listed
        out[i] = listed_key(column, entry) if entry < size and listed[entry] == <int32_t>rows[i] else column.common
