"""Classification losses of the margins z, which have a row for each output.

Each writes its derivatives as `residuals`, and its curvature as `roots` r. With one output the curvature is r^2.
With several it is the sum over pairs k < l of r_k r_l (e_k - e_l)(e_k - e_l)^T.
"""

cimport cython
from libc.math cimport INFINITY

from fastml._native.common.arrays cimport allocate
from fastml._native.common.exp cimport exp, log1p
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, some_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.trees.links cimport softmax

import numpy as np

cdef enum:
    BLOCK = 4096

cdef double FARTHEST = 150  # beyond it, products of probabilities would be slow subnormal numbers


cdef class Loss:
    """A log loss has no curvature where it is surely wrong, so Newton's step there has no bound. In `roots` alone,
    such a loss takes the probability of a row's own class to be at least `floor`.
    """

    cdef public double floor
    cdef Py_ssize_t n_rows, outputs
    cdef const double[::1] targets, weights
    cdef const double[:, ::1] start, moves
    cdef double length
    cdef double[:, ::1] margins, residuals, roots
    cdef double[::1] by_block

    def __init__(self, const double[::1] targets, const double[::1] weights):
        self.targets, self.weights, self.n_rows = targets, weights, targets.shape[0]

    def evaluate(self, margins, residuals, roots, Team team, start=None, moves=None, double length=0):
        """The weighted sum over the rows. Given a start, it first sets the margins to start + length * moves."""
        self.start, self.moves, self.length = start, moves, length
        self.margins, self.residuals, self.roots, self.outputs = margins, residuals, roots, len(margins)
        self.by_block = by_block = np.empty(blocks(self.n_rows, BLOCK))
        with nogil:
            team.run(<Task>Loss.take_block, self, self.by_block.shape[0], self.n_rows * self.outputs / 2)
        self.start = self.moves = None  # so that their memory can go
        return by_block.sum()

    cdef void take_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t row = block * BLOCK, end = min(row + BLOCK, self.n_rows)
        cdef Doubles total = doubles(0)
        if self.start is not None:
            self.move_rows(row, end)
        while row < end:
            total = total + self.take_rows(
                row, end - row, some_doubles(&self.targets[row], end - row), some_doubles(&self.weights[row], end - row)
            )
            row += DOUBLE_LANES
        self.by_block[block] = total.sum()

    cdef void move_rows(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t k, row
        cdef double length = self.length
        cdef double* margins
        cdef const double* start
        cdef const double* moves
        for k in range(self.outputs):
            margins, start, moves = &self.margins[k, 0], &self.start[k, 0], &self.moves[k, 0]
            for row in range(first, end):
                margins[row] = start[row] + length * moves[row]

    cdef Doubles take_rows(self, Py_ssize_t row, Py_ssize_t left, Doubles targets, Doubles weights) noexcept nogil:
        """A vector of rows, or as many as are left. Returns their weighted losses."""
        return doubles(0)


@cython.final
cdef class Logistic(Loss):
    """log(1 + exp(-y z)) for y = -1 or 1."""

    cdef Doubles take_rows(self, Py_ssize_t row, Py_ssize_t left, Doubles signs, Doubles weights) noexcept nogil:
        cdef Doubles margins = some_doubles(&self.margins[0, row], left) * signs
        cdef Doubles odds = exp(-margins.abs().min(doubles(FARTHEST))), likelier = doubles(1) / (odds + 1.0)
        cdef Doubles own = likelier.where(margins > 0, odds * likelier)
        cdef Doubles errors = weights * (odds * likelier).where(margins > 0, likelier)
        (-signs * errors).store_some(&self.residuals[0, row], left)
        (errors * own.max(doubles(self.floor))).sqrt().store_some(&self.roots[0, row], left)
        return weights * (log1p(odds) - margins.min(doubles(0)))


@cython.final
cdef class Softmax(Loss):
    """log(sum of exp(z_k)) - z_y."""

    cdef Doubles take_rows(self, Py_ssize_t row, Py_ssize_t left, Doubles labels, Doubles weights) noexcept nogil:
        cdef Doubles zero = doubles(0), top = some_doubles(&self.margins[0, row], left)
        cdef Doubles gaps, odds, own_gap = zero, own = zero, others = zero
        cdef Py_ssize_t k
        for k in range(1, self.outputs):
            top = top.max(some_doubles(&self.margins[k, row], left))
        for k in range(self.outputs):
            gaps = some_doubles(&self.margins[k, row], left) - top
            odds = exp(gaps.max(doubles(-FARTHEST)))
            odds.store_some(&self.roots[k, row], left)
            own_gap, own = gaps.where(labels == k, own_gap), odds.where(labels == k, own)
            others = others + zero.where(labels == k, odds)
        cdef Doubles share = doubles(1) / (own + others), root_share = weights.sqrt() * share
        cdef Doubles raised = own.max((own + others) * self.floor)
        for k in range(self.outputs):
            odds = some_doubles(&self.roots[k, row], left)
            (weights * share * (-others).where(labels == k, odds)).store_some(&self.residuals[k, row], left)
            (raised.where(labels == k, odds) * root_share).store_some(&self.roots[k, row], left)
        return weights * (log1p(own - 1.0 + others) - own_gap)


@cython.final
cdef class SmoothHinge(Loss):
    """The most that t m - (t - anchor)^2 / (2 stiffness) can be for t in [0, cap], where m = 1 - y z.

    With anchors of 0, a stiffness of 2 and no cap, that is the squared hinge. With a cap of 1 it is the hinge's
    augmented Lagrangian, and the anchors are its multipliers.
    """

    cdef const double[::1] anchors
    cdef double stiffness, cap

    def __init__(self, signs, weights, const double[::1] anchors, double stiffness, double cap):
        super().__init__(signs, weights)
        self.anchors, self.stiffness, self.cap = anchors, stiffness, cap

    cdef Doubles take_rows(self, Py_ssize_t row, Py_ssize_t left, Doubles signs, Doubles weights) noexcept nogil:
        cdef Doubles shortfalls = doubles(1) - some_doubles(&self.margins[0, row], left) * signs
        cdef Doubles anchors = doubles(0) if self.anchors is None else some_doubles(&self.anchors[row], left)
        cdef Doubles t = (anchors + shortfalls * self.stiffness).clip(0, self.cap)
        (-weights * signs * t).store_some(&self.residuals[0, row], left)
        (weights * self.stiffness).sqrt().where((t > 0) & (t < self.cap), doubles(0)).store_some(
            &self.roots[0, row], left
        )
        return weights * (t * shortfalls - (t - anchors) * (t - anchors) * (0.5 / self.stiffness))


@cython.final
cdef class SmoothJointHinge(Loss):
    """The most that t.m - |t - anchor|^2 / (2 stiffness) can be for shares t that sum to 1, where m_k = 1 + z_k - z_y
    but m_y = 0: the augmented Lagrangian of Crammer and Singer's hinge. `anchors` has 1 - t_y in place of t_y.
    """

    cdef const double[:, ::1] anchors
    cdef double stiffness

    def __init__(self, labels, weights, const double[:, ::1] anchors, double stiffness):
        super().__init__(labels, weights)
        self.anchors, self.stiffness = anchors, stiffness

    cdef Doubles take_rows(self, Py_ssize_t row, Py_ssize_t left, Doubles labels, Doubles weights) noexcept nogil:
        cdef Doubles zero = doubles(0), one = doubles(1), own = zero, total = zero, count = one
        cdef Doubles shortfalls, anchors, t
        cdef Py_ssize_t k
        for k in range(self.outputs):
            own = some_doubles(&self.margins[k, row], left).where(labels == k, own)
        for k in range(self.outputs):  # `roots` holds the best t if it were free
            shortfalls = zero.where(labels == k, some_doubles(&self.margins[k, row], left) - own + 1.0)
            (self.anchor(k, row, left, labels) + shortfalls * self.stiffness).store_some(&self.roots[k, row], left)
        cdef Doubles level = self.water_level(row, left, &count), root = (weights * self.stiffness / count).sqrt()
        for k in range(self.outputs):
            shortfalls = zero.where(labels == k, some_doubles(&self.margins[k, row], left) - own + 1.0)
            anchors, t = self.anchor(k, row, left, labels), (some_doubles(&self.roots[k, row], left) - level).max(zero)
            (weights * (t - one.where(labels == k, zero))).store_some(&self.residuals[k, row], left)
            root.where((t > 0) & (count > 1), zero).store_some(&self.roots[k, row], left)
            total = total + t * shortfalls - (t - anchors) * (t - anchors) * (0.5 / self.stiffness)
        return weights * total

    cdef inline Doubles anchor(self, Py_ssize_t k, Py_ssize_t row, Py_ssize_t left, Doubles labels) noexcept nogil:
        cdef Doubles given = some_doubles(&self.anchors[k, row], left)
        return (doubles(1) - given).where(labels == k, given)

    cdef inline Doubles water_level(self, Py_ssize_t row, Py_ssize_t left, Doubles* count) noexcept nogil:
        """The level above which `roots` sum to 1, and how many are above it (Michelot, 1986)."""
        cdef Doubles values, total, level = doubles(-INFINITY), last
        cdef Py_ssize_t k
        while True:
            total = count[0] = doubles(0)
            for k in range(self.outputs):
                values = some_doubles(&self.roots[k, row], left)
                total = total + values.where(values > level, doubles(0))
                count[0] = count[0] + doubles(1).where(values > level, doubles(0))
            count[0], last = count[0].max(doubles(1)), level
            level = (total - 1.0) / count[0]
            if not (level > last).bits():
                return last
            level = level.where(level > last, last)


def probabilities(const double[:, ::1] margins):
    """A row for each row of data, and a column for each class. One output stands for two classes."""
    cdef Py_ssize_t k, lane, row = 0, n_rows = margins.shape[1], outputs = margins.shape[0], n_classes = max(outputs, 2)
    result = np.empty((n_rows, n_classes))
    cdef double[:, ::1] out = result
    cdef list memory = []
    cdef Doubles* odds = <Doubles*>allocate(memory, n_classes * sizeof(Doubles))
    with nogil:
        while row < n_rows:
            odds[0] = doubles(0)
            for k in range(outputs):
                odds[k + n_classes - outputs] = some_doubles(&margins[k, row], n_rows - row)
            softmax(<double*>odds, DOUBLE_LANES, n_classes, <double*>odds, DOUBLE_LANES)
            for k in range(n_classes):
                for lane in range(min(<Py_ssize_t>DOUBLE_LANES, n_rows - row)):
                    out[row + lane, k] = (<double*>&odds[k])[lane]
            row += DOUBLE_LANES
    return result


def highest(const double[:, ::1] margins):
    """margins.argmax(axis=0), for which NumPy would transpose them first."""
    cdef Py_ssize_t k, lane, row = 0, n_rows = margins.shape[1]
    result = np.empty(n_rows, np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Doubles values, best, places
    with nogil:
        while row < n_rows:
            best, places = doubles(-INFINITY), doubles(0)
            for k in range(margins.shape[0]):
                values = some_doubles(&margins[k, row], n_rows - row)
                best, places = values.max(best), doubles(k).where(values > best, places)
            for lane in range(min(<Py_ssize_t>DOUBLE_LANES, n_rows - row)):
                out[row + lane] = <Py_ssize_t>(<double*>&places)[lane]
            row += DOUBLE_LANES
    return result
