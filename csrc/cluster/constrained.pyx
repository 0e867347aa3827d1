"""Linkage in which only clusters that a graph connects may merge, and only the graph's edges count as distances."""

cimport cython
from cython.operator cimport dereference
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libcpp.unordered_map cimport unordered_map
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from fastml._native.common.heap cimport priority_queue
from fastml._native.common.team cimport Team

import numpy as np

ctypedef pair[int32_t, int32_t] Ends
ctypedef pair[double, Ends] Offer  # all negated, so that the shortest is on top


@cython.final
cdef class Graph:
    """Clusters are numbered as in a linkage matrix: the points, and then one for each merge."""

    cdef str method
    cdef Py_ssize_t count
    cdef vector[unordered_map[int32_t, double]] edges
    cdef priority_queue[Offer] offers
    cdef double[::1] sizes  # 0 once a cluster is merged
    cdef double[:, ::1] centroids

    def __init__(self, Py_ssize_t count, str method, points):
        """Ward needs the points."""
        self.count, self.method, self.sizes = count, method, np.ones(2 * count)
        self.centroids = np.vstack([points, points], dtype=np.float64) if method == "ward" else None
        self.edges.resize(2 * count)

    def link(self, const int32_t[::1] firsts, const int32_t[::1] seconds, const double[::1] lengths, Team team):
        """The linkage matrix. The edges must connect all the points."""
        cdef Py_ssize_t i
        cdef int32_t a, b
        cdef Offer offer
        result = np.empty((self.count - 1, 4))
        cdef double[:, ::1] merges = result
        for i in range(firsts.shape[0]):
            self.connect(firsts[i], seconds[i], lengths[i])
        for i in range(self.count - 1):
            team.check()
            while not (self.sizes[-self.offers.top().second.first] and self.sizes[-self.offers.top().second.second]):
                self.offers.pop()
            offer = self.offers.top()
            a, b = -offer.second.first, -offer.second.second
            merges[i, 0], merges[i, 1], merges[i, 2], merges[i, 3] = a, b, -offer.first, self.sizes[a] + self.sizes[b]
            self.merge(a, b, self.count + i)
        return result

    cdef int connect(self, int32_t a, int32_t b, double length) except -1:
        cdef Py_ssize_t j
        if self.centroids is not None:
            length = 0
            for j in range(self.centroids.shape[1]):
                length += (self.centroids[a, j] - self.centroids[b, j]) ** 2
            length = sqrt(2 * length / (1 / self.sizes[a] + 1 / self.sizes[b]))
        set_edge(self.edges[a], b, length)
        set_edge(self.edges[b], a, length)
        self.offers.push(Offer(-length, Ends(-min(a, b), -max(a, b))))
        return 0

    cdef int merge(self, int32_t a, int32_t b, int32_t merged) except -1:
        cdef double length, share = self.sizes[b] / (self.sizes[a] + self.sizes[b])
        cdef bint is_average = self.method == "average"
        cdef Py_ssize_t j
        cdef pair[int32_t, double] edge
        cdef unordered_map[int32_t, double] joined
        self.sizes[merged], self.sizes[a], self.sizes[b] = self.sizes[a] + self.sizes[b], 0, 0
        for j in range(0 if self.centroids is None else self.centroids.shape[1]):
            self.centroids[merged, j] = self.centroids[a, j] + share * (self.centroids[b, j] - self.centroids[a, j])
        joined.swap(self.edges[a])
        for edge in self.edges[b]:
            length = dereference(joined.insert(edge).first).second
            joined[edge.first] = length + share * (edge.second - length) if is_average else max(length, edge.second)
        unordered_map[int32_t, double]().swap(self.edges[b])
        for edge in joined:
            if self.sizes[edge.first]:
                self.edges[edge.first].erase(a)
                self.edges[edge.first].erase(b)
                self.connect(edge.first, merged, edge.second)
        return 0


cdef inline int set_edge(unordered_map[int32_t, double]& edges, int32_t end, double length) except -1:
    """edges[end] = length, which would abort if it ran out of memory."""
    dereference(edges.insert(pair[int32_t, double](end, length)).first).second = length
    return 0
