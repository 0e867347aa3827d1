"""A table of bin codes, laid out for growing trees.

Features sit in dense columns (alone or bundled) or, when nearly all their rows agree, in compressed rows. Dense
columns are kept twice: column by column for partitioning, and row by row in panels for histograms. A lean table
keeps nothing but each cell's one code, by column, and its histograms are slower.

    panel row:  | c0 c1 c2 c3 c4 c5 c6 - | c7 c8 c9 c10 c11 c12 - - |      two stripes
    histogram:  | total | c0's codes | c1's codes | ... |  next panel ...
"""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy
from libcpp.algorithm cimport fill_n

from fastml._native.common.table cimport Table
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.trees.codes cimport Code, CodedColumn, Codes, get_code, row_of, set_code
from fastml._native.trees.midpoint cimport cut_between

import numpy as np

from fastml._native.trees.bundles import plan_columns


cdef enum:
    CACHE_LINE = 64
    TASK_ROWS = 512
    SPARSE_PANEL_SLOTS = 8192
    SPARSE_ROW_CODES = 8  # a sparse panel grows past its slots until a visit to a row finds this many codes


@cython.final
cdef class BinnedTable:
    def __init__(self, Table table, bins, Team team, bint counts_rows=False, bint is_lean=False):
        cdef Py_ssize_t index
        self.codes = Codes(table, bins, team)
        self.n_rows, self.n_table_columns, self.wide = table.n_rows, table.n_columns, self.codes.wide
        self.cuts, self.cut_starts, self.n_categories = bins.cuts, bins.starts, bins.n_categories
        self.memory, self.n_layers, self.bin_values = [], 1 + counts_rows, None
        if bins.exact is not None:
            self.bin_values, self.middle_goes_right = bins.exact.bin_values, bins.exact.middle_goes_right
            self.add_sorted_features(table, bins.exact)
        self.is_lean = is_lean
        if is_lean:
            dense, sparse = [[index] for index in range(table.n_columns) if self.codes.columns[index].n_codes > 1], []
        else:
            dense, sparse = plan_columns(self.codes)
        self.add_dense_panels(dense)
        self.add_sparse_panels(sparse)
        for index in range(<Py_ssize_t>self.panels.size()):
            self.panels[index].slot, self.panels[index].layer_slots = self.n_slots, self.panels[index].n_slots
            self.panels[index].n_slots *= self.n_layers
            self.n_slots += self.panels[index].n_slots
            self.cost += self.panels[index].cost
            self.most_panel_slots = max(self.most_panel_slots, self.panels[index].n_slots)
        if is_lean:
            self.keep_codes()
        else:
            self.lay_out_codes(team)

    cdef int keep_codes(self) except -1:
        cdef size_t index
        self.memory.append(self.codes.memory)
        for index in range(self.columns.size()):
            self.columns[index].codes = self.codes.columns[self.features[index].index].codes
        self.codes = None
        return 0

    cdef int lay_out_codes(self, Team team) except -1:
        cdef size_t index, size = (self.n_rows << self.wide) + CACHE_LINE
        cdef uint8_t* codes = <uint8_t*>self.allocate(self.columns.size() * size)
        for index in range(self.columns.size()):
            self.columns[index].codes = codes + index * size
        with nogil:
            team.run(<Task>BinnedTable.fill_column, self, self.columns.size(), self.n_rows * self.cost)
            team.run(<Task>BinnedTable.fill_sparse_panel, self, self.panels.size(), self.n_rows * self.cost)
        self.codes = None  # frees as much as the rows are about to take
        with nogil:
            team.run(<Task>BinnedTable.fill_dense_rows, self, blocks(self.n_rows, TASK_ROWS))
        return 0

    cdef int add_dense_panels(self, list columns) except -1:
        """There is always one, if only to hold the total."""
        cdef Py_ssize_t count = len(columns), panel, stripe, column
        cdef Py_ssize_t n_stripes = 1 if 0 < count <= STRIPE_CODES else blocks(count, STRIPE_CODES - 1)
        cdef Py_ssize_t n_panels = max(1, blocks(n_stripes, PANEL_STRIPES))
        cdef Panel* current
        for panel in range(n_panels):
            current = self.open_panel()
            for stripe in range(panel * n_stripes // n_panels, (panel + 1) * n_stripes // n_panels):
                for column in range(stripe * count // n_stripes, (stripe + 1) * count // n_stripes):
                    self.add_column(columns[column])
                    current.cost += 1
                current.n_stripes += 1
                current.stripe_starts[current.n_stripes] = self.columns.size()
            if not self.is_lean:
                current.rows = <uint8_t*>self.allocate(self.n_rows * current.n_stripes * STRIPE_CODES << self.wide)
        return 0

    cdef int add_sparse_panels(self, list features) except -1:
        cdef Panel* current = NULL
        cdef Py_ssize_t position, entries = 0
        for position, index in enumerate(features, 1):
            if current == NULL:
                current, entries = self.open_panel(), 0
            self.add_feature(index, SPARSE, 0, True)
            entries += self.codes.columns[index].uncommon
            current.n_slots += self.features.back().n_codes
            current.cost = <double>entries / self.n_rows
            if position == len(features) or (
                current.n_slots >= SPARSE_PANEL_SLOTS and current.cost >= SPARSE_ROW_CODES
            ):
                current.row_starts = <Py_ssize_t*>self.allocate((self.n_rows + 2) * sizeof(Py_ssize_t))
                current.slots = <uint32_t*>self.allocate(entries * sizeof(uint32_t) + CACHE_LINE)
                current.owners = <int*>self.allocate(current.n_slots * sizeof(int))
                current = NULL
        return 0

    cdef Panel* open_panel(self) except NULL:
        self.panels.resize(self.panels.size() + 1)
        cdef Panel* panel = &self.panels.back()
        panel.first_feature = panel.stop_feature = self.features.size()
        panel.stripe_starts[0] = self.columns.size()
        panel.n_slots = 1
        return panel

    cdef int add_column(self, list members) except -1:
        cdef Panel* panel = &self.panels.back()
        cdef bint bundled = len(members) > 1
        cdef int first = self.features.size(), n_codes = bundled
        for index in members:
            self.add_feature(index, self.columns.size(), n_codes, bundled or self.codes.table.is_sparse)
            n_codes += self.features.back().n_codes
        self.columns.push_back(DenseColumn(first, self.features.size(), n_codes, panel.n_slots, NULL))
        self.most_codes = max(self.most_codes, n_codes)
        # Histograms exactly 4 KB apart would compete for the same cache sets.
        panel.n_slots += n_codes + (4 if n_codes % 256 == 0 else 0)
        return 0

    cdef int add_feature(self, Py_ssize_t index, int column, int base, bint has_implicit) except -1:
        cdef Panel* panel = &self.panels.back()
        cdef CodedColumn coded = self.codes.columns[index]
        self.features.push_back(Feature(
            index, coded.n_bins, coded.n_codes, self.n_categories[index] > 0, coded.common if has_implicit else -1,
            column, base, self.panels.size() - 1, panel.n_slots + base, NULL,
        ))
        if self.bin_values is not None:
            self.features.back().values = &self.bin_values[self.cut_starts[index] + index]
        panel.stop_feature += 1
        self.most_codes = max(self.most_codes, coded.n_codes)
        return 0

    cdef int add_sorted_features(self, Table table, exact) except -1:
        cdef const double[::1] values
        cdef const uint64_t[::1] entries
        self.source = table
        self.memory.append(exact)
        for index, values, implicit, entries in exact.columns:
            with cython.boundscheck(False):  # a column of gaps has no values
                self.sorted_features.push_back(
                    Feature(index, values.shape[0], values.shape[0] + 1, False, implicit, SORTED, 0, 0, 0, &values[0])
                )
                self.sorted_lists.push_back(SortedList(&entries[0], self.n_sorted_entries, entries.shape[0]))
            self.n_sorted_entries += entries.shape[0]
            self.most_codes = max(self.most_codes, values.shape[0] + 1)
        return 0

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        """Zeroed bytes that start on a cache line and live as long as the table."""
        cdef uint8_t[::1] block = np.zeros(size + CACHE_LINE, np.uint8)
        self.memory.append(block)
        return &block[0] + -<uintptr_t>&block[0] % CACHE_LINE

    cdef void fill_column(self, Py_ssize_t column, int thread) noexcept nogil:
        cdef uint8_t* out = self.columns[column].codes
        cdef Feature feature
        cdef CodedColumn coded
        cdef Py_ssize_t member, i, row
        cdef bint wide = self.wide
        cdef int code
        for member in range(self.columns[column].first_feature, self.columns[column].stop_feature):
            feature = self.features[member]
            coded = self.codes.columns[feature.index]
            if feature.implicit < 0:
                memcpy(out, coded.codes, self.n_rows << wide)
                continue
            if feature.base == 0:  # alone in its column
                for row in range(self.n_rows):
                    set_code(out, row, wide, feature.implicit)
            for i in range(coded.stored):
                row, code = row_of(coded, i), get_code(coded.codes, i, wide)
                set_code(out, row, wide, get_code(out, row, wide) if code == feature.implicit else feature.base + code)

    cdef void fill_sparse_panel(self, Py_ssize_t panel, int thread) noexcept nogil:
        """A counting sort by row. Row r's cursor is row_starts[r + 1], which ends where the next row starts."""
        cdef Panel sparse = self.panels[panel]
        cdef CodedColumn coded
        cdef Py_ssize_t member, i, row
        cdef int code
        if not sparse.row_starts:
            return
        for member in range(sparse.first_feature, sparse.stop_feature):
            coded = self.codes.columns[self.features[member].index]
            fill_n(sparse.owners + self.features[member].slot, coded.n_codes, member)
            for i in range(coded.stored):
                sparse.row_starts[row_of(coded, i) + 2] += get_code(coded.codes, i, self.wide) != coded.common
        for row in range(self.n_rows):
            sparse.row_starts[row + 2] += sparse.row_starts[row + 1]
        for member in range(sparse.first_feature, sparse.stop_feature):
            coded = self.codes.columns[self.features[member].index]
            for i in range(coded.stored):
                row, code = row_of(coded, i), get_code(coded.codes, i, self.wide)
                if code != coded.common:
                    sparse.slots[sparse.row_starts[row + 1]] = self.features[member].slot + code
                    sparse.row_starts[row + 1] += 1

    cdef void fill_dense_rows(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * TASK_ROWS, count = min(<Py_ssize_t>TASK_ROWS, self.n_rows - start)
        cdef Py_ssize_t index, stripe, column, width, place
        cdef const Panel* panel
        cdef uint8_t* codes
        for index in range(<Py_ssize_t>self.panels.size()):
            panel = &self.panels[index]
            width = panel.n_stripes * STRIPE_CODES
            for stripe in range(panel.n_stripes):
                for column in range(panel.stripe_starts[stripe], panel.stripe_starts[stripe + 1]):
                    place = start * width + stripe * STRIPE_CODES + column - panel.stripe_starts[stripe]
                    codes = self.columns[column].codes
                    if self.wide:
                        spread(<uint16_t*>codes + start, count, <uint16_t*>panel.rows + place, width)
                    else:
                        spread(codes + start, count, panel.rows + place, width)

    cdef double threshold(self, const Feature* feature, int last_left, int first_right) noexcept nogil:
        """The largest value that goes left, given the codes of a node's rows on either side of a split.

        After the last bin, a split parts the gaps from all values.
        """
        if (first_right if feature.values else last_left + 1) == feature.n_bins:
            return DBL_MAX
        if not feature.values:
            return self.cuts[self.cut_starts[feature.index] + last_left]
        if self.middle_goes_right:
            return nextafter(-cut_between(-feature.values[first_right], -feature.values[last_left]), -INFINITY)
        return cut_between(feature.values[last_left], feature.values[first_right])


cdef inline void spread(Code* codes, Py_ssize_t count, Code* out, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i * stride] = codes[i]
