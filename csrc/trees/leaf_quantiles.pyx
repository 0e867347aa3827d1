"""Leaf values for losses with no curvature: the weighted quantile of the residuals in each leaf."""

cimport cython
from libc.math cimport sqrt
from libcpp.vector cimport vector

from fastml._native.common.quantile cimport Weighted, select_quantile
from fastml._native.common.team cimport Task, Team
from fastml._native.trees.partition cimport Leaf, Partition, Span


@cython.final
cdef class LeafQuantiles:
    """With a `huber_slope`, it changes only the leaves whose own value would raise that pseudo-Huber loss."""

    def __init__(
        self, const double[::1] target, const double[::1] weights, double quantile, Team team, double huber_slope=0
    ):
        self.huber_slope = huber_slope
        self.target, self.weights, self.quantile, self.team = target, weights, quantile, team

    cdef int refit(
        self, Partition partition, vector[Leaf]* leaves, const double* scores, double learning_rate
    ) except -1 nogil:
        cdef size_t leaf
        with gil:
            self.partition = partition
        self.leaves, self.scores, self.learning_rate = leaves.data(), scores, learning_rate
        self.starts.assign(1, 0)
        for leaf in range(leaves.size()):
            self.starts.push_back(self.starts.back() + partition.count(self.leaves[leaf].node))
        self.residuals.resize(self.starts.back())
        return self.team.run(<Task>LeafQuantiles.refit_leaf, self, leaves.size(), 8 * self.starts.back())

    cdef void refit_leaf(self, Py_ssize_t leaf, int thread) noexcept nogil:
        cdef Weighted* residuals = self.residuals.data() + self.starts[leaf]
        cdef Py_ssize_t shard, i, row, count = 0
        cdef Span span
        for shard in range(self.partition.n_shards):
            span = self.partition.spans_of(self.leaves[leaf].node)[shard]
            for i in range(span.count):
                row = span.rows[i]
                residuals[count].first = self.target[row] - self.scores[row]
                residuals[count].second = 1 if self.weights is None else self.weights[row]
                count += 1
        if self.huber_slope and lowers_huber_loss(
            residuals, count, self.learning_rate * self.leaves[leaf].value, self.huber_slope
        ):
            return
        self.leaves[leaf].value = select_quantile(residuals, count, self.quantile) if count else 0


cdef bint lowers_huber_loss(const Weighted* residuals, Py_ssize_t count, double step, double slope) noexcept nogil:
    cdef double before, after, change = 0
    cdef Py_ssize_t i
    for i in range(count):
        before, after = residuals[i].first, residuals[i].first - step
        change += residuals[i].second * (sqrt(after * after + slope * slope) - sqrt(before * before + slope * slope))
    return change <= 0


def weighted_quantile(const double[::1] values, const double[::1] weights, double quantile):
    cdef vector[Weighted] items = vector[Weighted](values.shape[0])
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        items[i] = Weighted(values[i], 1 if weights is None else weights[i])
    return select_quantile(items.data(), items.size(), quantile)
