"""The counting pass: how much weight each pair of whole numbers has."""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from fastml._native.common.shares cimport MOST_SHARES, count_shares, share_start
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles
from fastml._native.common.table cimport READ_ROWS, Table
from fastml._native.common.team cimport Task, Team, blocks

import numpy as np

cdef enum:
    COPIES = 4  # of a small tally, so that a run of equal labels does not wait on one sum
    MOST_COPIED_CELLS = 1024
    MOST_ALWAYS_IN_FULL = 32  # one sum for each row is quicker than two


cdef struct Span:
    double low, high, fractions


def count_pairs(Table pairs, const double[::1] weights, double low, Py_ssize_t size, bint in_full, Team team):
    """(tally, lowest, highest) of a table of two columns. The last two are NaN unless every value is whole.

    The tally is complete if all values are among the `size` numbers from `low` on. In full, it has a cell for each
    (first, second). Otherwise it has three rows, by value: where the two agree, then each where they differ.
    """
    cdef Counter counter = Counter.__new__(Counter)
    counter.pairs, counter.low, counter.size, counter.in_full = pairs, low, size, in_full or size <= MOST_ALWAYS_IN_FULL
    counter.weights = &weights[0] if weights is not None else NULL
    counter.cells = size * (size if counter.in_full else 3)
    counter.copies = COPIES if counter.cells <= MOST_COPIED_CELLS < pairs.n_rows else 1
    counter.n_shares = count_shares(pairs.n_rows, counter.cells)
    tallies = np.zeros((counter.n_shares * counter.copies, counter.cells // size, size))
    cdef double[:, :, ::1] memory = tallies
    cdef Span[MOST_SHARES] spans
    counter.tallies, counter.spans = &memory[0, 0, 0], spans
    with nogil:
        team.run(<Task>Counter.count_share, counter, counter.n_shares)
    for share in range(1, counter.n_shares):
        widen(spans, spans[share])
    tally = tallies.sum(axis=0) if memory.shape[0] > 1 else tallies[0]
    tally = margins_of(tally) if counter.in_full and not in_full else tally
    return (tally, spans[0].low, spans[0].high) if spans[0].fractions == 0 else (tally, np.nan, np.nan)


@cython.final
cdef class Counter:
    cdef Table pairs
    cdef const double* weights
    cdef double low
    cdef Py_ssize_t size, cells, copies, n_shares
    cdef bint in_full
    cdef double* tallies
    cdef Span* spans

    cdef void count_share(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef double[2][READ_ROWS + DOUBLE_LANES] values
        cdef Py_ssize_t count, side, start = share_start(share, self.n_shares, self.pairs.n_rows)
        cdef Py_ssize_t stop = share_start(share + 1, self.n_shares, self.pairs.n_rows)
        cdef Span span = Span(INFINITY, -INFINITY, 0)
        while start < stop:
            count = min(stop - start, <Py_ssize_t>READ_ROWS)
            for side in range(2):
                self.pairs.read_stored(side, start, count, values[side])
                widen(&span, span_of(values[side], count))
            if span.fractions == 0 and self.low <= span.low and span.high < self.low + self.size:
                self.add(values[0], values[1], start, count, self.tallies + share * self.copies * self.cells)
            start += count
        self.spans[share] = span

    cdef void add(
        self, const double* first, const double* second, Py_ssize_t start, Py_ssize_t count, double* tally
    ) noexcept nogil:
        cdef int32_t[READ_ROWS] places, other_places, differs
        cdef int32_t i, a, b, size = self.size, cells = self.cells, last_copy = self.copies - 1
        cdef double low = self.low
        cdef bint in_full = self.in_full
        cdef const double* weights = self.weights
        for i in range(count):
            a, b = <int32_t>(first[i] - low), <int32_t>(second[i] - low)
            places[i] = (i & last_copy) * cells + (a * size + b if in_full else a + (a != b) * size)
            other_places[i], differs[i] = (i & last_copy) * cells + 2 * size + b, a != b
        for i in range(count):
            tally[places[i]] += weights[start + i] if weights else 1
        if not in_full:
            for i in range(count):
                tally[other_places[i]] += differs[i] * (weights[start + i] if weights else 1)


cdef margins_of(const double[:, ::1] full):
    cdef double[:, ::1] margins = np.zeros((3, full.shape[0]))
    cdef Py_ssize_t a, b
    for a in range(full.shape[0]):
        for b in range(full.shape[0]):
            margins[a != b, a] += full[a, b]
            margins[2, b] += full[a, b] if a != b else 0
    return margins.base


cdef inline Span span_of(double* values, Py_ssize_t count) noexcept nogil:
    """`values` has room for a vector beyond its end."""
    cdef double rounder = 6755399441055744.0  # 1.5 * 2^52: adding it leaves no bits for a fraction
    cdef Doubles some, low = doubles(values[0]), high = low, fractions = doubles(0)
    cdef Py_ssize_t i
    low.store(values + count)
    for i in range(blocks(count, DOUBLE_LANES)):
        some = load_doubles(values + i * DOUBLE_LANES)
        low, high, fractions = low.min(some), high.max(some), fractions + (some + rounder - rounder - some).abs()
    return Span(low.smallest(), high.largest(), fractions.sum())


cdef inline void widen(Span* span, Span other) noexcept nogil:
    span[0] = Span(min(span.low, other.low), max(span.high, other.high), span.fractions + other.fractions)


def count_below(const floating[:, ::1] values, const floating[:, :] limits):
    """For each limit, how many values in the same row are smaller."""
    result = np.empty((limits.shape[0], limits.shape[1]), np.int64)
    cdef int64_t[:, ::1] counts = result
    cdef Py_ssize_t row, i, j, count
    with nogil:
        for row in range(limits.shape[0]):
            for i in range(limits.shape[1]):
                count = 0
                for j in range(values.shape[1]):
                    count += values[row, j] < limits[row, i]
                counts[row, i] = count
    return result
