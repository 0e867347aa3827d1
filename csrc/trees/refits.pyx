"""Values for a grown tree's leaves other than the -G / H that it was grown by."""

cimport cython
from libcpp.vector cimport vector

from fastml._native.common.quantile cimport Weighted, select_quantile
from fastml._native.common.team cimport Task
from fastml._native.trees.partition cimport Leaf, Partition, Span

import numpy as np


cdef class Refit:
    cdef int refit(self, Partition partition, vector[Leaf]* leaves, const double* scores) except -1 nogil:
        with gil:
            self.partition = partition
        self.leaves, self.scores = leaves.data(), scores
        partition.team.run(<Task>Refit.run_task, self, leaves.size(), self.prepare(leaves.size()))
        with gil:
            return self.finish(leaves.size())

    cdef double prepare(self, Py_ssize_t n_leaves) except -1 nogil:
        """Returns the steps that the leaves will take."""
        return self.partition.count(0)

    cdef int finish(self, Py_ssize_t n_leaves) except -1:
        return 0

    cdef void run_task(self, Py_ssize_t leaf, int thread) noexcept nogil:
        self.leaves[leaf].value = self.value_of(leaf)

    cdef double value_of(self, Py_ssize_t leaf) noexcept nogil:
        return 0


@cython.final
cdef class NewtonSteps(Refit):
    """For a tree that was fitted to the gradient alone: -G over the sum of the loss's own hessians, times a factor."""

    cdef const double[::1] curvatures
    cdef double factor

    def __init__(self, const double[::1] curvatures, double factor):
        self.curvatures, self.factor = curvatures, factor

    cdef double value_of(self, Py_ssize_t leaf) noexcept nogil:
        cdef const Span* spans = self.partition.spans_of(self.leaves[leaf].node)
        cdef const double* curvatures = &self.curvatures[0]
        cdef Py_ssize_t shard, i
        cdef double curvature = 0
        for shard in range(self.partition.n_shards):
            for i in range(spans[shard].count):
                curvature += curvatures[spans[shard].rows[i]]
        return -self.factor * self.leaves[leaf].gradient / curvature if curvature > 0 else 0


cdef class Quantiles(Refit):
    """The weighted quantile of each leaf's residuals. Where an interval will do, its middle or its `lowest` end.

    Among peers, settle(each leaf's residuals and weights, quantile) gives the leaves' values.
    """

    cdef const double[::1] target, weights
    cdef double quantile
    cdef bint lowest
    cdef object settle
    cdef vector[Weighted] residuals
    cdef vector[Py_ssize_t] starts

    def __init__(self, const double[::1] target, const double[::1] weights, double quantile, bint lowest, settle=None):
        self.settle = settle
        self.target, self.weights, self.quantile, self.lowest = target, weights, quantile, lowest

    cdef double prepare(self, Py_ssize_t n_leaves) except -1 nogil:
        cdef Py_ssize_t leaf
        self.starts.resize(1)
        for leaf in range(n_leaves):
            self.starts.push_back(self.starts.back() + self.partition.count(self.leaves[leaf].node))
        self.residuals.resize(max(self.starts.back(), 1))
        return 8 * self.starts.back()

    cdef double value_of(self, Py_ssize_t leaf) noexcept nogil:
        cdef Weighted* residuals = self.residuals.data() + self.starts[leaf]
        cdef const Span* spans = self.partition.spans_of(self.leaves[leaf].node)
        cdef Py_ssize_t shard, i, row, count = 0
        for shard in range(self.partition.n_shards):
            for i in range(spans[shard].count):
                row = spans[shard].rows[i]
                residuals[count].first = self.target[row] - self.scores[row]
                residuals[count].second = self.partition.factor(row)
                if self.weights is not None:
                    residuals[count].second *= self.weights[row]
                count += 1
        return self.value_among(residuals, count) if count and self.settle is None else 0

    cdef int finish(self, Py_ssize_t n_leaves) except -1:
        if self.settle is None:
            return 0
        pairs = np.asarray(<double[:self.residuals.size(), :2]><double*>self.residuals.data())
        groups = [pairs[self.starts[leaf]:self.starts[leaf + 1]].T for leaf in range(n_leaves)]
        for leaf, value in enumerate(self.settle(groups, self.quantile)):
            self.leaves[leaf].value = value
        return 0

    cdef double value_among(self, Weighted* residuals, Py_ssize_t count) noexcept nogil:
        return select_quantile(residuals, count, self.quantile, self.lowest)


@cython.final
cdef class HuberSteps(Quantiles):
    """The median, moved by the mean of the deviations from it, clipped to the `slope` (Friedman, 2001)."""

    cdef public double slope

    cdef double value_among(self, Weighted* residuals, Py_ssize_t count) noexcept nogil:
        cdef double median = Quantiles.value_among(self, residuals, count), shift = 0, total = 0
        cdef Py_ssize_t i
        for i in range(count):
            shift += residuals[i].second * min(max(residuals[i].first - median, -self.slope), self.slope)
            total += residuals[i].second
        return median + shift / total


def weighted_quantile(const double[::1] values, const double[::1] weights, double quantile, bint lowest=False):
    cdef vector[Weighted] items = vector[Weighted](values.shape[0])
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        items[i] = Weighted(values[i], 1 if weights is None else weights[i])
    return select_quantile(items.data(), items.size(), quantile, lowest)
