"""Takes rows down a multiway tree. A row may end in several nodes, and in a split that has no branch for it."""

cimport cython
from libc.stdint cimport int64_t
from libcpp.algorithm cimport lower_bound
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport drain
from fastml._native.common.table cimport Table

ctypedef pair[Py_ssize_t, double] Visit  # (node, share of the row)


@cython.final
cdef class Router:
    """A split with no threshold branches on a value's bin among `cuts`. `spread` sends gaps down every branch."""

    cdef const Py_ssize_t[::1] feature, left, n_children, branch, starts
    cdef const double[::1] threshold, cover, cuts
    cdef bint spread

    def __init__(self, nodes, const double[::1] cuts, const Py_ssize_t[::1] starts, bint spread):
        self.feature, self.left, self.n_children = nodes.feature, nodes.left, nodes.n_children
        self.branch, self.threshold, self.cover = nodes.branch, nodes.threshold, nodes.cover
        self.cuts, self.starts, self.spread = cuts, starts, spread

    def route(self, Table table, Py_ssize_t start, Py_ssize_t stop):
        """Where some rows end, as a CSR matrix's (shares, nodes, row ends)."""
        cdef vector[double] shares
        cdef vector[int64_t] nodes, row_ends
        cdef vector[Visit] waiting
        cdef Py_ssize_t row, child, node, first, last
        cdef double value, share
        with nogil:
            for row in range(start, stop):
                waiting.push_back(Visit(0, 1))
                while not waiting.empty():
                    node, share = waiting.back().first, waiting.back().second
                    waiting.pop_back()
                    first = last = 0
                    if self.n_children[node]:
                        table.read(self.feature[node], row, 1, &value)
                        self.find_children(node, value, &first, &last)
                    for child in range(first, last):
                        waiting.push_back(
                            Visit(child, share * self.cover[child] / self.cover[node] if last - first > 1 else share)
                        )
                    if first == last:
                        shares.push_back(share)
                        nodes.push_back(node)
                row_ends.push_back(nodes.size())
        return drain[double](shares, "f8"), drain[int64_t](nodes, "i8"), drain[int64_t](row_ends, "i8")

    @cython.boundscheck(False)  # takes the addresses of ends
    cdef void find_children(self, Py_ssize_t node, double value, Py_ssize_t* first, Py_ssize_t* stop) noexcept nogil:
        cdef Py_ssize_t left = self.left[node], end = left + self.n_children[node], column = self.feature[node], code
        cdef const double* cuts = &self.cuts[self.starts[column]]
        cdef bint has_gap_branch = self.branch[end - 1] < 0
        if value != value:
            first[0], stop[0] = left if self.spread else end - has_gap_branch, end
            return
        if self.threshold[node] == self.threshold[node]:
            code = value > self.threshold[node]
        else:
            code = lower_bound(cuts, &self.cuts[self.starts[column + 1]], value) - cuts
        end -= has_gap_branch
        first[0] = lower_bound(&self.branch[left], &self.branch[end], code) - &self.branch[0]
        stop[0] = first[0] + (first[0] < end and self.branch[first[0]] == code)
