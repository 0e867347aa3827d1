"""The ball tree: a KD-tree's cuts, with each node bounded by a ball around its mean instead of by a box."""

cimport cython
from libc.math cimport INFINITY

from fastml._native.common.simd cimport Doubles
from fastml._native.common.team cimport Task, Team
from fastml._native.distances.box cimport gauge_between
from fastml._native.distances.metric cimport BLOCK, BLOCK_VECS, Block, add_term, measure_block, root
from fastml._native.distances.node cimport Node
from fastml._native.distances.tree cimport Tree


@cython.final
cdef class BallTree(Tree):
    """A node's shape is its centre, then its radius. This needs the triangle inequality, so p >= 1."""

    def __init__(self, points, str metric, double p, Py_ssize_t leaf_size, Team team):
        super().__init__(points, metric, p, leaf_size, team)
        cdef Py_ssize_t index
        with nogil:
            for index in reversed(range(self.n_nodes)):
                self.find_centre(index)
            team.run(<Task>BallTree.find_radius, self, self.n_nodes)

    cdef inline double* centre(self, Py_ssize_t index) noexcept nogil:
        return self.shapes + 2 * self.metric.width * index

    cdef void find_centre(self, Py_ssize_t index) noexcept nogil:
        cdef Node node = self.nodes[index]
        cdef Py_ssize_t i, j, width = self.metric.width
        cdef double total
        for j in range(width):
            total = 0
            if node.column < 0:
                for i in range(node.count):
                    total += self.points[node.first * width + j * node.count + i]
            else:
                for i in range(node.left, node.left + 2):
                    total += self.centre(i)[j] * self.nodes[i].count
            self.centre(index)[j] = total / node.count

    cdef void find_radius(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef double gauge = self.largest_gauge(self.centre(index), index) + 1e-290  # in case the terms underflowed
        self.centre(index)[self.metric.width] = root(&self.metric, gauge) * (self.metric.slack + 1e-13)

    cdef double largest_gauge(self, const double* centre, Py_ssize_t index) noexcept nogil:
        cdef Node node = self.nodes[index]
        cdef Doubles[BLOCK_VECS] gauges
        cdef Py_ssize_t i
        cdef double most = 0
        if node.column >= 0:
            return max(self.largest_gauge(centre, node.left), self.largest_gauge(centre, node.left + 1))
        for i in range(node.count):
            if i % BLOCK == 0:
                measure_block(
                    &self.metric, centre, Block(self.points + node.first * self.metric.width + i, node.count), gauges
                )
            most = max(most, (<double*>gauges)[i % BLOCK])
        return most

    cdef bint lies_within(self, const double* query, Py_ssize_t node, double distance) noexcept nogil:
        cdef const double* centre = self.centre(node)
        cdef double reach = root(&self.metric, gauge_between(&self.metric, query, query, centre, centre))
        return self.is_surely_within(add_term(&self.metric, 0, reach + centre[self.metric.width]), distance)

    cdef double least_gauge(self, const double* query, Py_ssize_t node) noexcept nogil:
        cdef const double* centre = self.centre(node)
        cdef double gauge = gauge_between(&self.metric, query, query, centre, centre)
        cdef double gap = root(&self.metric, gauge) * (2 - self.metric.slack - 1e-13) - centre[self.metric.width]
        return add_term(&self.metric, 0, gap) if 0 < gap < INFINITY else 0
