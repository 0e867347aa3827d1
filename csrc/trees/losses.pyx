"""The gradient and hessian of each boosting loss, with respect to the raw score."""

cimport cython

from fastml._native.common.exp cimport exp
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Pair, Pairs, doubles, load_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.trees.links cimport Odds, sigmoid, softmax

import numpy as np


cpdef enum Loss:
    SQUARED_ERROR
    PINBALL       # its parameter is the quantile
    PSEUDO_HUBER  # its parameter is the slope
    POISSON       # its parameter inflates the hessian by exp(parameter), which shortens the steps
    LOGISTIC
    SOFTMAX       # the target is the class number

cdef enum:
    PADDING = 8  # rows are padded to whole vectors at every level
    TASK_ROWS = 2048

cdef double SMALLEST_HESSIAN = 1e-16


cdef inline Pairs squared_error(Doubles score, Doubles y) noexcept nogil:
    return Pairs.of(score - y, doubles(1))


cdef inline Pairs pinball(Doubles score, Doubles y, double quantile) noexcept nogil:
    """The loss has no curvature. A hessian of one makes the trees fit its gradient by least squares."""
    cdef Doubles slope = doubles(1 - quantile).where(score > y, doubles(-quantile).where(score < y, doubles(0)))
    return Pairs.of(slope, doubles(1))


cdef inline Pairs pseudo_huber(Doubles score, Doubles y, double slope) noexcept nogil:
    cdef Doubles residual = score - y
    cdef Doubles damping = doubles(slope) / (residual * residual + slope * slope).sqrt()
    return Pairs.of(residual * damping, damping * damping * damping)


cdef inline Pairs poisson(Doubles score, Doubles y, double inflation) noexcept nogil:
    return Pairs.of(exp(score) - y, exp(score + inflation))


cdef inline Pairs logistic(Doubles score, Doubles y) noexcept nogil:
    cdef Odds odds = sigmoid(score)
    return Pairs.of(odds.yes - y, (odds.yes * odds.no).max(doubles(SMALLEST_HESSIAN)))


cdef inline Pairs cross_entropy(Doubles probability, Doubles y, double k) noexcept nogil:
    """Twice the hessian's diagonal bounds the whole matrix, so the classes can take their steps together."""
    cdef Doubles hessian = probability * (doubles(1) - probability) * 2
    return Pairs.of((probability - 1).where(y == k, probability), hessian.max(doubles(SMALLEST_HESSIAN)))


def padded(values):
    """A float64 copy whose last axis is filled up with zeros to whole vectors."""
    *others, n_rows = values.shape
    out = np.zeros((*others, blocks(n_rows, PADDING) * PADDING))
    out[..., :n_rows] = values
    return out


@cython.final
cdef class Gradients:
    """After update(), pairs[k] holds output k's weighted (gradient, hessian) for each row.

    `targets` has a row for each output, or one for all. `weights` may be None.
    """

    cdef readonly object pairs
    cdef double[:, :, ::1] pairs_view, magnitudes, probabilities
    cdef const double[:, ::1] targets, scores
    cdef const double[::1] weights, parameters
    cdef Py_ssize_t n_rows, n_outputs
    cdef Loss loss
    cdef Team team

    def __init__(self, Loss loss, const double[::1] parameters, targets, weights, Team team):
        self.loss, self.parameters, self.team = loss, parameters, team
        self.n_outputs, self.n_rows = parameters.shape[0], targets.shape[1]
        self.targets = padded(targets)
        self.weights = None if weights is None else padded(weights)
        self.pairs = self.pairs_view = np.empty((self.n_outputs, self.targets.shape[1], 2))
        self.magnitudes = np.empty((blocks(self.n_rows, TASK_ROWS), self.n_outputs, 3))
        self.probabilities = np.empty((team.size, self.n_outputs if loss == SOFTMAX else 0, TASK_ROWS // 8))

    def update(self, const double[:, ::1] scores):
        """Takes padded scores. Returns each output's sums of |gradient|, hessian and gradient^2."""
        self.scores = scores
        with nogil:
            self.team.run(<Task>Gradients.update_rows, self, self.magnitudes.shape[0], self.n_rows * self.n_outputs)
        return np.add.reduce(self.magnitudes).tolist()

    cdef void update_rows(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * TASK_ROWS, stop = min(start + TASK_ROWS, self.n_rows), k, i, count
        cdef Py_ssize_t step = self.probabilities.shape[2] if self.loss == SOFTMAX else TASK_ROWS
        cdef double* sums = &self.magnitudes[task, 0, 0]
        for k in range(3 * self.n_outputs):
            sums[k] = 0
        while start < stop:
            count = min(step, stop - start)
            if self.loss == SOFTMAX:
                for i in range(blocks(count, DOUBLE_LANES)):
                    softmax(
                        &self.scores[0, start + i * DOUBLE_LANES], self.scores.shape[1], self.n_outputs,
                        &self.probabilities[thread, 0, i * DOUBLE_LANES], step,
                    )
            for k in range(self.n_outputs):
                if self.loss == SOFTMAX:
                    self.update_output(k, start, count, &self.probabilities[thread, k, 0], sums + 3 * k)
                else:
                    self.update_output(k, start, count, &self.scores[k, start], sums + 3 * k)
            start += count

    cdef void update_output(
        self, Py_ssize_t k, Py_ssize_t start, Py_ssize_t count, const double* x, double* sums
    ) noexcept nogil:
        cdef const double* y = &self.targets[k % self.targets.shape[0], start]
        cdef const double* weights = NULL
        cdef Pair* out = <Pair*>&self.pairs_view[k, start, 0]
        cdef double parameter = k if self.loss == SOFTMAX else self.parameters[k]
        cdef Doubles weight, absolute = doubles(0), hessian = doubles(0), squared = doubles(0)
        cdef Pairs pairs
        cdef Loss loss = self.loss
        cdef Py_ssize_t i = 0
        if self.weights is not None:
            weights = &self.weights[start]
        while i < count:
            pairs = derivatives(loss, load_doubles(x + i), load_doubles(y + i), parameter)
            if weights:
                weight = load_doubles(weights + i)
                pairs = Pairs.of(pairs.g * weight, pairs.h * weight)
            pairs.store(out + i)
            if i + DOUBLE_LANES > count:
                pairs = without_padding(out + i, count - i)
            absolute, hessian, squared = absolute + pairs.g.abs(), hessian + pairs.h, squared + pairs.g * pairs.g
            i += DOUBLE_LANES
        sums[0] += absolute.sum()
        sums[1] += hessian.sum()
        sums[2] += squared.sum()


cdef inline Pairs without_padding(Pair* pairs, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(count, DOUBLE_LANES):
        pairs[lane] = Pair.of(0, 0)
    return Pairs.load(pairs)


cdef inline Pairs derivatives(Loss loss, Doubles x, Doubles y, double parameter) noexcept nogil:
    if loss == SQUARED_ERROR:
        return squared_error(x, y)
    if loss == LOGISTIC:
        return logistic(x, y)
    if loss == SOFTMAX:
        return cross_entropy(x, y, parameter)
    if loss == PINBALL:
        return pinball(x, y, parameter)
    if loss == PSEUDO_HUBER:
        return pseudo_huber(x, y, parameter)
    return poisson(x, y, parameter)
