"""Leaf values for losses with no curvature: the weighted quantile of the residuals in each leaf."""

cimport cython
from libc.math cimport fabs
from libcpp.algorithm cimport min_element, nth_element
from libcpp.vector cimport vector

from fastml._native.common.team cimport Task, Team
from fastml._native.trees.partition cimport Leaf, Partition, Span


@cython.final
cdef class LeafQuantiles:
    def __init__(self, const double[::1] target, const double[::1] weights, double quantile, Team team):
        self.target, self.weights, self.quantile, self.team = target, weights, quantile, team

    cdef int refit(self, Partition partition, vector[Leaf]* leaves, const double* scores) except -1 nogil:
        cdef size_t leaf
        with gil:
            self.partition = partition
        self.leaves, self.scores = leaves.data(), scores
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
        self.leaves[leaf].value = select_quantile(residuals, count, self.quantile) if count else 0


def weighted_quantile(const double[::1] values, const double[::1] weights, double quantile):
    cdef vector[Weighted] items = vector[Weighted](values.shape[0])
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        items[i] = Weighted(values[i], 1 if weights is None else weights[i])
    return select_quantile(items.data(), items.size(), quantile)


cdef double select_quantile(Weighted* items, Py_ssize_t count, double quantile) noexcept nogil:
    """The minimiser of the pinball loss; where a whole interval minimises it, the middle. Reorders the items."""
    cdef double total = total_weight(items, count), wanted = quantile * total, slack = 1e-12 * total, lower_half
    cdef Py_ssize_t low = 0, high = count, middle
    while high - low > 1:
        middle = (low + high) // 2
        nth_element(items + low, items + middle, items + high)
        lower_half = total_weight(items + low, middle - low)
        if lower_half >= wanted - slack:
            high = middle
        else:
            low, wanted = middle, wanted - lower_half
    if high < count and fabs(wanted - items[low].second) <= slack:
        return items[low].first / 2 + min_element(items + high, items + count).first / 2
    return items[low].first


cdef double total_weight(const Weighted* items, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += items[i].second
    return total
