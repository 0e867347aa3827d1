"""Passes over fitted trees. Node i has n_children[i] children from left[i], all after it, so none needs recursion."""

from libc.stdint cimport uint8_t
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.common.heap cimport priority_queue

import numpy as np

ctypedef const Py_ssize_t[::1] Indices
ctypedef pair[double, pair[double, double]] Collapse  # (alpha, (risk added, leaves removed))


def sum_upwards(Indices left, Indices n_children, double[:, ::1] sums):
    """Add to each node's row those of all the nodes below it."""
    cdef Py_ssize_t node, child, k
    with nogil:
        for node in reversed(range(left.shape[0])):
            for child in range(left[node], left[node] + n_children[node]):
                for k in range(sums.shape[1]):
                    sums[node, k] += sums[child, k]


def sum_downwards(Indices left, Indices n_children, Py_ssize_t[::1] sums):
    """Add to each node's amount those of all the nodes above it."""
    cdef Py_ssize_t node, child
    with nogil:
        for node in range(left.shape[0]):
            for child in range(left[node], left[node] + n_children[node]):
                sums[child] += sums[node]


def cheapest_leaves(Indices left, Indices n_children, const double[::1] as_leaf, const double[::1] as_split):
    """Which splits to turn into leaves for the least total cost. A tie goes to the leaf."""
    cdef double[::1] best = np.array(as_leaf)
    cdef uint8_t[::1] collapsed = np.zeros(left.shape[0], np.uint8)
    cdef Py_ssize_t node, child
    cdef double kept
    for node in reversed(range(left.shape[0])):
        kept = as_split[node]
        for child in range(left[node], left[node] + n_children[node]):
            kept += best[child]
        if n_children[node]:
            collapsed[node] = as_leaf[node] <= kept * (1 + 1e-12)
            best[node] = min(as_leaf[node], kept)
    return np.asarray(collapsed).view(bool)


def weakest_links(Indices left, Indices n_children, const double[::1] gain):
    """Cost-complexity pruning: the alpha at which each split collapses, and each step's (alpha, added risk).

    A split's alpha is the gain for each leaf of its subtree as pruned by then. So it takes along the collapses below
    it that would come later, and those are at the top of its children's merged heaps.
    """
    cdef vector[priority_queue[Collapse]] heaps = vector[priority_queue[Collapse]](left.shape[0])
    cdef double[::1] alphas = np.zeros(left.shape[0])
    cdef Py_ssize_t node, child
    cdef double risk, leaves
    with nogil:
        for node in reversed(range(left.shape[0])):
            for child in range(left[node], left[node] + n_children[node]):
                merge(heaps[child], heaps[node])
            if not n_children[node]:
                continue
            risk, leaves = gain[node], max(1, n_children[node] - 1)
            while not heaps[node].empty() and heaps[node].top().first >= risk / leaves:
                risk += heaps[node].top().second.first
                leaves += heaps[node].top().second.second
                heaps[node].pop()
            alphas[node] = risk / leaves
            heaps[node].push(Collapse(alphas[node], pair[double, double](risk, leaves)))
    steps = []
    while not heaps[0].empty():
        steps.append((heaps[0].top().first, heaps[0].top().second.first))
        heaps[0].pop()
    return np.asarray(alphas), np.array(steps[::-1]).reshape(-1, 2)


cdef int merge(priority_queue[Collapse]& source, priority_queue[Collapse]& destination) except -1 nogil:
    """The smaller goes into the larger, so no item moves more than log n times."""
    if source.size() > destination.size():
        source.swap(destination)
    while not source.empty():
        destination.push(source.top())
        source.pop()
    return 0
