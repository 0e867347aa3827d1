"""A boosting loss over all the rows: its derivatives, and its mean."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport uint8_t

from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, Pair, Pairs, Vec, doubles, load_doubles
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.trees.bag cimport Bag
from fastml._native.trees.links cimport softmax

import numpy as np


cdef enum:
    PADDING = 8  # rows are padded to whole vectors at every level
    TASK_ROWS = 2048


def padded(values):
    """A float64 copy whose last axis is filled up with zeros to whole vectors."""
    *others, n_rows = values.shape
    out = np.zeros((*others, blocks(n_rows, PADDING) * PADDING))
    out[..., :n_rows] = values
    return out


@cython.final
cdef class Gradients:
    """After update(), pairs[k] holds output k's weighted (gradient, hessian) for each row.

    `targets` has a row for each output, or one for all. `weights` may be None. To fit the gradient by least squares
    (`first_order`), a row's weight stands in for its hessian, which goes to curvatures[k].
    """

    cdef readonly object pairs, curvatures
    cdef double[:, ::1] curvatures_view
    cdef bint first_order, is_measuring
    cdef const uint8_t* marks
    cdef double[:, :, ::1] pairs_view, magnitudes, probabilities
    cdef const double[:, ::1] targets, scores
    cdef const double[::1] weights, parameters
    cdef Py_ssize_t n_rows, n_outputs
    cdef Loss loss
    cdef Team team

    def __init__(self, Loss loss, const double[::1] parameters, targets, weights, Team team, bint first_order=False):
        self.first_order = first_order
        self.loss, self.parameters, self.team = loss, parameters, team
        self.n_outputs, self.n_rows = parameters.shape[0], targets.shape[1]
        self.targets = padded(targets)
        self.weights = None if weights is None else padded(weights)
        self.pairs = self.pairs_view = np.empty((self.n_outputs, self.targets.shape[1], 2))
        self.curvatures = self.curvatures_view = np.empty((self.n_outputs, self.targets.shape[1] * first_order))
        self.magnitudes = np.empty((blocks(self.n_rows, TASK_ROWS), self.n_outputs, 4))
        self.probabilities = np.empty((team.size, self.n_outputs if loss == SOFTMAX else 0, TASK_ROWS // 8))

    def update(self, const double[:, ::1] scores):
        """Takes padded scores. Returns each output's sums of |gradient|, hessian and gradient^2."""
        return self.sum_rows(scores, False)[:, :3].tolist()

    def mean_losses(self, const double[:, ::1] scores, Bag bag):
        """Of the rows in the bag, or of all, and of the rest."""
        self.marks = <uint8_t*>NULL if bag is None else &bag.marks[0]
        inside, outside, weight_inside, weight_outside = self.sum_rows(scores, True).sum(axis=0).tolist()
        return self.n_outputs * inside / weight_inside, self.n_outputs * outside / (weight_outside or NAN)

    cdef sum_rows(self, const double[:, ::1] scores, bint is_measuring):
        self.scores, self.is_measuring = scores, is_measuring
        with nogil:
            self.team.run(<Task>Gradients.update_rows, self, self.magnitudes.shape[0], self.n_rows * self.n_outputs)
        return np.add.reduce(self.magnitudes.base)

    cdef void update_rows(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = task * TASK_ROWS, stop = min(start + TASK_ROWS, self.n_rows), k, i, count
        cdef Py_ssize_t step = self.probabilities.shape[2] if self.loss == SOFTMAX else TASK_ROWS
        cdef const double* x
        cdef double* sums = &self.magnitudes[task, 0, 0]
        for k in range(4 * self.n_outputs):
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
                x = &self.probabilities[thread, k, 0] if self.loss == SOFTMAX else <double*>&self.scores[k, start]
                if self.is_measuring:
                    self.measure_output(k, start, count, x, sums + 4 * k)
                else:
                    self.update_output(k, start, count, x, sums + 4 * k)
            start += count

    cdef void update_output(
        self, Py_ssize_t k, Py_ssize_t start, Py_ssize_t count, const double* x, double* sums
    ) noexcept nogil:
        cdef const double* y = &self.targets[k % self.targets.shape[0], start]
        cdef const double* weights = NULL
        cdef Pair* out = <Pair*>&self.pairs_view[k, start, 0]
        cdef double parameter = k if self.loss == SOFTMAX else self.parameters[k]
        cdef double* curvatures = &self.curvatures_view[k, start] if self.first_order else <double*>NULL
        cdef Doubles weight = doubles(1), absolute = doubles(0), hessian = doubles(0), squared = doubles(0)
        cdef Pairs pairs
        cdef Loss loss = self.loss
        cdef Py_ssize_t i = 0
        if self.weights is not None:
            weights = &self.weights[start]
        while i < count:
            pairs = derivatives(loss, load_doubles(x + i), load_doubles(y + i), parameter)
            if curvatures and loss == SOFTMAX:
                pairs.h = true_softmax_hessian(load_doubles(x + i))
            if weights:
                weight = load_doubles(weights + i)
                pairs = Pairs.of(pairs.g * weight, pairs.h * weight)
            if curvatures:
                pairs.h.store(curvatures + i)
                pairs.h = weight
            pairs.store(out + i)
            if i + DOUBLE_LANES > count:
                pairs = without_padding(out + i, count - i)
            absolute, hessian, squared = absolute + pairs.g.abs(), hessian + pairs.h, squared + pairs.g * pairs.g
            i += DOUBLE_LANES
        sums[0] += absolute.sum()
        sums[1] += hessian.sum()
        sums[2] += squared.sum()

    cdef void measure_output(
        self, Py_ssize_t k, Py_ssize_t start, Py_ssize_t count, const double* x, double* sums
    ) noexcept nogil:
        cdef const double* y = &self.targets[k % self.targets.shape[0], start]
        cdef double parameter = k if self.loss == SOFTMAX else self.parameters[k]
        cdef Vec[double] totals[4]
        cdef Doubles losses, weight, inside
        cdef Py_ssize_t i = 0
        totals[0] = totals[1] = totals[2] = totals[3] = doubles(0)
        while i < count:
            losses = value(self.loss, load_doubles(x + i), load_doubles(y + i), parameter)
            weight = doubles(1) if self.weights is None else load_doubles(&self.weights[start + i])
            weight = inside = weight.where(Vec[double].counting() < <double>(count - i), doubles(0))
            if self.marks:
                inside = weight.where(Vec[double].convert(self.marks + start + i) > 0, doubles(0))
            totals[0], totals[1] = totals[0] + inside * losses, totals[1] + (weight - inside) * losses
            totals[2], totals[3] = totals[2] + inside, totals[3] + (weight - inside)
            i += DOUBLE_LANES
        for i in range(4):
            sums[i] += totals[i].sum()


cdef inline Pairs without_padding(Pair* pairs, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(count, DOUBLE_LANES):
        pairs[lane] = Pair.of(0, 0)
    return Pairs.load(pairs)
