"""The ranking pass: the weight of negatives and of positives at or above every distinct score.

Rows are dealt by score into bands, and each band into its negatives and its positives. These groups are sorted side
by side, with no labels to carry along, and a walk down a band merges its two:

    scores:  -inf negatives -inf positives | -inf negatives -inf positives | ...
             the lowest band                 the next
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport uint8_t

from fastml._native.common.arrays cimport allocate
from fastml._native.common.shares cimport count_shares, share_start
from fastml._native.common.table cimport READ_ROWS, Table
from fastml._native.common.team cimport Task, Team

import numpy as np

cnp.import_array()

cdef enum:
    MOST_LEVELS = 7  # of the search for a band, so that a group's number fits in a byte
    BAND_ROWS = 1 << 16
    SAMPLES_PER_BAND = 32


cdef struct Point:
    double negatives, positives


cdef struct Walk:
    Point end
    double roc_area, precision_area  # not yet divided by the totals
    Py_ssize_t n_points


@cython.final
cdef class Ranking:
    """Of a table's only column. Weights must be positive."""

    cdef Table table
    cdef Team team
    cdef const uint8_t[::1] positive
    cdef const double[::1] row_weights
    cdef list memory
    cdef Py_ssize_t n_levels, n_bands, n_shares
    cdef double* cuts          # the lowest score of each band
    cdef uint8_t* groups       # of each row: twice its band, plus one if it is positive
    cdef Py_ssize_t* places    # by share and group: a count, and then where the next row goes
    cdef Py_ssize_t* starts    # of each group's -inf
    cdef cnp.ndarray scores, weights
    cdef Walk* walks           # of each band
    cdef readonly bint is_finite

    def __init__(self, const uint8_t[::1] positive, Table table, const double[::1] weights, Team team):
        self.positive, self.table, self.row_weights, self.team, self.memory = positive, table, weights, team, []
        self.n_levels = min((table.n_rows // BAND_ROWS).bit_length(), MOST_LEVELS)
        self.n_bands, self.n_shares, self.is_finite = 1 << self.n_levels, count_shares(table.n_rows), True
        self.choose_cuts()
        self.deal()
        if self.is_finite:
            team.map(self.sort_group, range(2 * self.n_bands))

    def areas(self):
        """The totals of negatives and positives, and the areas under the ROC and P-R curves before scaling."""
        cdef Point above = Point(0, 0)
        cdef Py_ssize_t band
        cdef double roc_area = 0, precision_area = 0
        self.walks = <Walk*>allocate(self.memory, self.n_bands * sizeof(Walk))
        for band in reversed(range(self.n_bands)):
            self.walks[band] = Walk(above, 0, 0, 0)
            if band:
                above = Point(above.negatives + self.weigh(2 * band), above.positives + self.weigh(2 * band + 1))
        with nogil:
            self.team.run(<Task>Ranking.walk_band, self, self.n_bands)
        for band in range(self.n_bands):
            roc_area += self.walks[band].roc_area
            precision_area += self.walks[band].precision_area
        return self.walks[0].end.negatives, self.walks[0].end.positives, roc_area, precision_area

    def curve(self):
        """Rows of negatives, positives and scores, from an infinite score down through every distinct one."""
        cdef double[:, ::1] points = np.empty((3, self.table.n_rows + 1))
        cdef Walk walk = Walk(Point(0, 0), 0, 0, 1)
        cdef Py_ssize_t band
        points[0, 0], points[1, 0], points[2, 0] = 0, 0, INFINITY
        with nogil:
            for band in reversed(range(self.n_bands)):
                walk = self.walk(band, walk, &points[0, 0])
        return points.base[:, :walk.n_points]

    def sort_group(self, Py_ssize_t group):
        rows = slice(self.starts[group] + 1, self.starts[group + 1])
        if self.weights is None:
            self.scores[rows].sort()
        else:
            order = self.scores[rows].argsort()
            self.scores[rows], self.weights[rows] = self.scores[rows][order], self.weights[rows][order]

    cdef choose_cuts(self):
        self.cuts = <double*>allocate(self.memory, self.n_bands * sizeof(double))
        if self.n_bands > 1:
            rows = np.linspace(0, self.table.n_rows - 1, self.n_bands * SAMPLES_PER_BAND).astype(np.intp)
            for band, cut in enumerate(np.sort(self.table.take(0, rows))[::SAMPLES_PER_BAND]):
                self.cuts[band] = cut

    cdef deal(self):
        cdef Py_ssize_t group, share, count, n_groups = 2 * self.n_bands, filled = 0
        self.groups = <uint8_t*>allocate(self.memory, self.table.n_rows)
        self.places = <Py_ssize_t*>allocate(self.memory, self.n_shares * n_groups * sizeof(Py_ssize_t))
        self.starts = <Py_ssize_t*>allocate(self.memory, (n_groups + 1) * sizeof(Py_ssize_t))
        self.scores = np.empty(self.table.n_rows + n_groups)
        self.weights = None if self.row_weights is None else np.zeros(self.table.n_rows + n_groups)
        with nogil:
            self.team.run(<Task>Ranking.find_groups, self, self.n_shares)
            for group in range(n_groups):
                self.starts[group], numbers(self.scores)[filled] = filled, -INFINITY
                filled += 1
                for share in range(self.n_shares):
                    count, self.places[share * n_groups + group] = self.places[share * n_groups + group], filled
                    filled += count
            self.starts[n_groups] = filled
            self.team.run(<Task>Ranking.move_rows, self, self.n_shares)

    cdef void find_groups(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef double[READ_ROWS] scores
        cdef unsigned[READ_ROWS] bands
        cdef Py_ssize_t* counts = self.places + share * 2 * self.n_bands
        cdef const double* cuts = self.cuts
        cdef Py_ssize_t i, level, count, start = share_start(share, self.n_shares, self.table.n_rows)
        cdef Py_ssize_t stop = share_start(share + 1, self.n_shares, self.table.n_rows)
        cdef bint is_finite = True
        for i in range(2 * self.n_bands):
            counts[i] = 0
        while start < stop:
            count = min(stop - start, <Py_ssize_t>READ_ROWS)
            self.table.read_stored(0, start, count, scores)
            for i in range(count):
                bands[i], is_finite = 0, is_finite & isfinite(scores[i])
            for level in reversed(range(self.n_levels)):
                for i in range(count):
                    bands[i] += <unsigned>(cuts[bands[i] + (1 << level)] <= scores[i]) << level
            for i in range(count):
                bands[i] = 2 * bands[i] + (self.positive[start + i] != 0)
                self.groups[start + i] = bands[i]
                counts[bands[i]] += 1
            start += count
        if not is_finite:
            self.is_finite = False

    cdef void move_rows(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef double[READ_ROWS] block
        cdef Py_ssize_t* places = self.places + share * 2 * self.n_bands
        cdef double* scores = numbers(self.scores)
        cdef double* weights = numbers(self.weights)
        cdef const uint8_t* groups = self.groups
        cdef Py_ssize_t i, place, count, start = share_start(share, self.n_shares, self.table.n_rows)
        cdef Py_ssize_t stop = share_start(share + 1, self.n_shares, self.table.n_rows)
        while start < stop:
            count = min(stop - start, <Py_ssize_t>READ_ROWS)
            self.table.read_stored(0, start, count, block)
            for i in range(count):
                place = places[groups[start + i]]
                scores[place], places[groups[start + i]] = block[i], place + 1
                if weights:
                    weights[place] = self.row_weights[start + i]
            start += count

    cdef double weigh(self, Py_ssize_t group):
        cdef Py_ssize_t start = self.starts[group] + 1, stop = self.starts[group + 1]
        return stop - start if self.weights is None else self.weights[start:stop].sum()

    cdef void walk_band(self, Py_ssize_t band, int thread) noexcept nogil:
        self.walks[band] = self.walk(band, self.walks[band], NULL)

    cdef Walk walk(self, Py_ssize_t band, Walk walk, double* points) noexcept nogil:
        """Carry on down a band, and write a point for each distinct score if there is somewhere to write it."""
        cdef const double* scores = numbers(self.scores)
        cdef const double* weights = numbers(self.weights)
        cdef Py_ssize_t negative = self.starts[2 * band + 1] - 1, positive = self.starts[2 * band + 2] - 1
        cdef Py_ssize_t is_positive, row_length = self.table.n_rows + 1
        cdef double weight, negatives = walk.end.negatives, positives = walk.end.positives
        cdef double score, following = max(scores[negative], scores[positive])
        while following > -INFINITY:
            score, is_positive = following, scores[positive] > scores[negative]
            weight = weights[negative + is_positive * (positive - negative)] if weights else 1
            negatives, positives = negatives + weight * (1 - is_positive), positives + weight * is_positive
            negative, positive = negative - 1 + is_positive, positive - is_positive
            following = max(scores[negative], scores[positive])
            if following < score:
                walk.roc_area += (negatives - walk.end.negatives) * (positives + walk.end.positives) / 2
                walk.precision_area += (positives - walk.end.positives) * (positives / (positives + negatives))
                if points:
                    points[walk.n_points], points[row_length + walk.n_points] = negatives, positives
                    points[2 * row_length + walk.n_points] = score
                walk.end, walk.n_points = Point(negatives, positives), walk.n_points + 1
        return walk


def drop_straight(double[:, :] points, bint is_roc):
    """Keep the first two points, the last, and those where the ROC curve bends or else the positives change."""
    cdef Py_ssize_t i, row, kept = 2, last = points.shape[1] - 1
    cdef Point before = Point(points[0, 1], points[1, 1]), here
    cdef bint is_kept
    with nogil:
        for i in range(2, last + 1):
            here, is_kept = Point(points[0, i], points[1, i]), True
            if i < last and is_roc:
                is_kept = ((points[0, i + 1] - here.negatives != here.negatives - before.negatives)
                           | (points[1, i + 1] - here.positives != here.positives - before.positives))
            elif i < last:
                is_kept = points[1, i + 1] != before.positives
            for row in range(3):
                points[row, kept] = points[row, i]
            before, kept = here, kept + is_kept
    return points.base[:, :kept]


cdef inline double* numbers(cnp.ndarray array) noexcept nogil:
    return <double*>(NULL if array is None else cnp.PyArray_DATA(array))
