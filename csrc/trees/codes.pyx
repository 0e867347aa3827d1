"""Replaces every stored value of a table by the number of its bin, column by column."""

cimport cython
from libc.stdint cimport int32_t, uint8_t

from fastml._native.common.table cimport READ_ROWS, Table
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.trees.cut_index cimport CutIndex

import numpy as np


cdef enum:
    TASK_ROWS = 4 * READ_ROWS
    VOTERS = 256


@cython.final
cdef class Codes:
    def __init__(self, Table table, bins, Team team):
        cdef const Py_ssize_t[::1] n_bins = bins.n_bins, n_codes = bins.n_bins + bins.has_missing
        cdef Py_ssize_t column, cells = 0
        self.table, self.n_rows = table, table.n_rows
        self.index = CutIndex(bins.cuts, bins.starts)
        self.wide = np.max(n_codes) > 256
        for column in range(table.n_columns):
            cells += table.columns[column].stored
        cdef uint8_t[::1] memory = np.empty((cells + 1) << self.wide, np.uint8)
        self.memory, cells = memory, 0
        for column in range(table.n_columns):
            source = table.columns[column]
            self.columns.push_back(CodedColumn(
                &memory[cells << self.wide], source.rows, source.stored, n_bins[column], n_codes[column], 0, 0
            ))
            cells += source.stored
        with nogil:
            if table.is_sparse:
                team.run(<Task>Codes.encode_column, self, table.n_columns, cells)
            else:
                team.run(<Task>Codes.encode_rows, self, blocks(table.n_rows, TASK_ROWS), cells)
            team.run(<Task>Codes.count_uncommon, self, table.n_columns, cells)

    cdef void encode_rows(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t column
        for column in range(self.table.n_columns):
            self.encode(column, task * TASK_ROWS, min((task + 1) * TASK_ROWS, self.n_rows))

    cdef void encode_column(self, Py_ssize_t column, int thread) noexcept nogil:
        self.encode(column, 0, self.columns[column].stored)

    cdef void encode(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef CodedColumn coded = self.columns[column]
        cdef double[READ_ROWS] values
        cdef int32_t[READ_ROWS] bins
        cdef Py_ssize_t i, count
        cdef bint wide = self.wide
        while start < stop:
            count = min(<Py_ssize_t>READ_ROWS, stop - start)
            self.table.read_stored(column, start, count, values)
            self.index.find_bins(column, values, count, coded.n_bins, bins)
            for i in range(count):
                set_code(coded.codes, start + i, wide, bins[i])
            start += count

    cdef void count_uncommon(self, Py_ssize_t column, int thread) noexcept nogil:
        cdef CodedColumn coded = self.columns[column]
        cdef int32_t common, uncommon = 0
        cdef Py_ssize_t i
        cdef bint wide = self.wide
        if coded.stored < self.n_rows:
            self.index.find_bins(column, &self.table.implicit, 1, coded.n_bins, &common)
        else:
            common = likely_majority(coded, wide)
        for i in range(coded.stored):
            uncommon += get_code(coded.codes, i, wide) != common
        self.columns[column].common, self.columns[column].uncommon = common, uncommon


cdef int likely_majority(CodedColumn column, bint wide) noexcept nogil:
    """Boyer and Moore's vote, among evenly spaced rows."""
    cdef int code, leader = 0, lead = 0
    cdef Py_ssize_t voter
    for voter in range(VOTERS):
        code = get_code(column.codes, voter * column.stored // VOTERS, wide)
        if lead == 0:
            leader = code
        lead += 1 if code == leader else -1
    return leader
