"""From merges to SciPy's linkage matrix, and from that to labels."""

from libc.stdint cimport int32_t

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.sets cimport find

import numpy as np


def lift_to_children(const int32_t[::1] firsts, const int32_t[::1] seconds, double[::1] heights):
    """Rounding must not put a merge below one that it builds on. A merged cluster goes by its first name."""
    cdef double[::1] reached = np.zeros(heights.shape[0] + 1)
    cdef Py_ssize_t i
    for i in range(heights.shape[0]):
        heights[i] = reached[firsts[i]] = max(heights[i], reached[firsts[i]], reached[seconds[i]])


def linkage_matrix(Py_ssize_t count, const int32_t[::1] firsts, const int32_t[::1] seconds, const double[::1] heights):
    """Each edge in turn merges the clusters of two points, unless they are one already."""
    result = np.empty((count - 1, 4))
    cdef double[:, ::1] merges = result
    cdef int32_t[::1] parents = np.arange(count, dtype=np.int32), sizes = np.ones(count, np.int32)
    cdef int32_t[::1] clusters = np.arange(count, dtype=np.int32)
    cdef Py_ssize_t i, ahead, done = 0
    cdef int32_t a, b, larger
    for i in range(heights.shape[0]):
        ahead = min(i + 12, heights.shape[0] - 1)
        a, b = parents[firsts[ahead]], parents[seconds[ahead]]
        prefetch(&sizes[a])
        prefetch(&sizes[b])
        prefetch(&clusters[a])
        prefetch(&clusters[b])
        a, b = find(&parents[0], firsts[i]), find(&parents[0], seconds[i])
        if a != b:
            merges[done, 0], merges[done, 1] = min(clusters[a], clusters[b]), max(clusters[a], clusters[b])
            merges[done, 2], merges[done, 3] = heights[i], sizes[a] + sizes[b]
            larger = b + (a - b) * (sizes[a] > sizes[b])
            parents[a + b - larger], sizes[larger], clusters[larger] = larger, sizes[a] + sizes[b], count + done
            done += 1
    return result


def hand_down(const Py_ssize_t[:, ::1] children, Py_ssize_t[::1] labels):
    """Give every node below a labelled one its label. The others are -1."""
    cdef Py_ssize_t i, count = children.shape[0] + 1
    for i in reversed(range(count - 1)):
        if labels[count + i] >= 0:
            labels[children[i, 0]] = labels[children[i, 1]] = labels[count + i]
