"""For exact splits on columns with too many values to bin: each node's rows in the order of each such column.

A column is sorted once, into a list of (rank, row) with the gaps last and without a sparse column's zeros. Each tree
copies the lists, and dividing a node parts its stretch of every list stably, so its children's are sorted too.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.simd cimport Pair
from fastml._native.common.sort cimport index_of, key_of
from fastml._native.common.team cimport Task, Team
from fastml._native.trees.binned cimport BinnedTable, Feature, SortedList


cdef enum:
    LOOK_AHEAD = 32


@cython.final
cdef class Presorted:
    def __init__(self, BinnedTable table, Team team):
        self.table, self.team, self.n_features = table, team, table.sorted_features.size()
        if self.n_features:
            self.entries.resize(table.n_sorted_entries + LOOK_AHEAD)
            self.spare.resize(team.size * (table.n_rows + 1))

    cdef int begin_tree(self, const uint8_t* bag, const uint8_t* wanted) except -1 nogil:
        """Give the root the rows that are marked in the bag, or with no bag all."""
        self.sides, self.wanted = bag, wanted
        self.stretches.resize(self.n_features)
        return self.team.run(<Task>Presorted.copy_list, self, self.n_features, self.entries.size())

    cdef void copy_list(self, Py_ssize_t feature, int thread) noexcept nogil:
        cdef SortedList source = self.table.sorted_lists[feature]
        cdef uint64_t* out = &self.entries[source.start]
        cdef Py_ssize_t i, kept = 0
        cdef const uint8_t* bag = self.sides
        if self.wanted[self.table.sorted_features[feature].index]:
            for i in range(source.count):
                out[kept] = source.entries[i]
                kept += not bag or bag[index_of(source.entries[i])] != 0
        self.stretches[feature] = Stretch(source.start, kept)

    cdef int plan_division(self, Py_ssize_t parent, Py_ssize_t left) except -1 nogil:
        self.families.push_back(Family(parent, left))
        self.stretches.resize((left + 2) * self.n_features)
        return 0

    cdef int divide(self, const uint8_t* sides) except -1 nogil:
        """`sides` has a 1 for each row that has gone right."""
        self.sides = sides
        self.team.run(<Task>Presorted.divide_lists, self, self.n_features, self.entries.size() * self.families.size())
        self.families.clear()
        return 0

    cdef void divide_lists(self, Py_ssize_t feature, int thread) noexcept nogil:
        cdef uint64_t* spare = &self.spare[thread * (self.table.n_rows + 1)]
        cdef Py_ssize_t left
        cdef Stretch whole
        cdef Family family
        for family in self.families:
            whole = self.stretches[family.parent * self.n_features + feature]
            left = part_stably(&self.entries[whole.start], whole.count, self.sides, spare)
            self.stretches[family.left * self.n_features + feature] = Stretch(whole.start, left)
            self.stretches[(family.left + 1) * self.n_features + feature] = Stretch(
                whole.start + left, whole.count - left
            )

    cdef Py_ssize_t sum_by_value(
        self, Py_ssize_t node, Py_ssize_t n_rows, Py_ssize_t feature, const Pair* gradients, Pair rounder, Pair total,
        Pair* sums, uint32_t* codes
    ) noexcept nogil:
        """A histogram with a bin for just the values that the node has. Returns their number; the gaps' bin follows."""
        cdef const Feature* column = &self.table.sorted_features[feature]
        cdef Stretch stretch = self.stretches[node * self.n_features + feature]
        cdef const uint64_t* entries = &self.entries[stretch.start]
        cdef Py_ssize_t i, below = stretch.count, implicit_bin, count
        if stretch.count < n_rows:
            below = 0
            while below < stretch.count and key_of(entries[below]) < <uint32_t>column.implicit:
                below += 1
        count = implicit_bin = sum_runs(entries, below, gradients, rounder, sums, codes)
        if stretch.count < n_rows:
            count += 1 + sum_runs(
                entries + below, stretch.count - below, gradients, rounder, sums + count + 1, codes + count + 1
            )
            sums[implicit_bin], codes[implicit_bin] = Pair.of(0, 0), column.implicit
            for i in range(count):
                total -= sums[i]
            sums[implicit_bin] = total
        sums[count], codes[count] = Pair.of(0, 0), column.n_bins
        return count - (count > 0 and codes[count - 1] == <uint32_t>column.n_bins)


cdef inline Py_ssize_t sum_runs(
    const uint64_t* entries, Py_ssize_t count, const Pair* gradients, Pair rounder, Pair* sums, uint32_t* codes
) noexcept nogil:
    """Sum the rounded gradients over each run of one rank, with no branch at its end. Returns the number of runs."""
    cdef Py_ssize_t i, run = -1
    cdef uint32_t code, previous = ~<uint32_t>0
    for i in range(count):
        prefetch(gradients + index_of(entries[i + LOOK_AHEAD]))
        code = key_of(entries[i])
        sums[run + 1] = Pair.of(0, 0)
        run += code != previous
        sums[run] += gradients[index_of(entries[i])] + rounder - rounder
        codes[run] = previous = code
    return run + 1


cdef inline Py_ssize_t part_stably(
    uint64_t* entries, Py_ssize_t count, const uint8_t* sides, uint64_t* spare
) noexcept nogil:
    cdef Py_ssize_t i, left = 0
    cdef uint64_t entry
    for i in range(count):
        entry = entries[i]
        entries[left] = spare[i - left] = entry
        left += 1 - sides[index_of(entry)]
    memcpy(entries + left, spare, (count - left) * sizeof(uint64_t))
    return left
