"""What every way of searching shares: queries in batches on threads, and results in the order (distance, row)."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, prefetch
from fastml._native.common.sort cimport index_of, key_of, keyed, sort_keyed
from fastml._native.common.team cimport Team, blocks
from fastml._native.distances.best cimport (
    COUNTED, LISTED, POOLED, SHORT_VECS, VISITED, Best, Keeping, Neighbour, trim_pool
)
from fastml._native.distances.visitor cimport Visitor

import numpy as np

cdef enum:
    MOST_LISTED = 16 * DOUBLE_LANES
    BATCHES_PER_THREAD = 4


cdef class Index:
    """With `own_rows`, query i is the stored point own_rows[i], and is not its own neighbour."""

    cdef int search(self, queries, Batch batch, Team team) except -1:
        """Offer each query every point that could be among its best. Releases the GIL."""
        raise NotImplementedError

    cdef order_queries(self, queries, Team team):
        """An order that is kind to the cache, or None."""
        return None

    def nearest(self, queries, Py_ssize_t k, Team team, own_rows=None):
        """(distances, rows), each with k columns."""
        cdef Search search = Search(self, queries, team, own_rows, LISTED if k <= MOST_LISTED else POOLED)
        cdef cnp.npy_intp[2] shape = [search.count, k]
        search.k = k
        search.distances = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, False)
        search.rows = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INT64, False)
        search.run()
        return search.distances, search.rows

    def count_within(self, queries, radii, Team team, own_rows=None):
        return Search(self, queries, team, own_rows, COUNTED).run_within(radii)

    def visit_within(self, queries, radii, Team team, own_rows, Visitor visitor):
        cdef Search search = Search(self, queries, team, own_rows, VISITED)
        search.visitor, visitor.rows = visitor, own_rows
        search.run_within(radii)

    def within(self, queries, radii, Team team, own_rows, Py_ssize_t most):
        """(distances, rows, starts), as in a CSR matrix. Raises MemoryError once more than `most` are found."""
        cdef Search search = Search(self, queries, team, own_rows, POOLED)
        search.pools.resize(search.count)
        search.room, search.batch_size = most, max(1, min(search.batch_size, most // (4 * team.size * self.count)))
        search.starts = np.concatenate([[0], np.cumsum(search.run_within(radii))])
        search.distances = np.empty(search.starts[search.count])
        search.rows = np.empty(search.starts[search.count], np.int64)
        team.map(search.write_pools, search.batches())
        return search.distances, search.rows, search.starts


@cython.final
cdef class Search:
    """One call's state, so that threads can share an index."""

    cdef Index index
    cdef Team team
    cdef object queries
    cdef Visitor visitor
    cdef Keeping keeping
    cdef Py_ssize_t count, k, batch_size, room
    cdef const int32_t[::1] order, own_rows
    cdef const double[:] radii
    cdef cnp.ndarray distances, rows, sizes, starts
    cdef vector[vector[Neighbour]] pools  # for a search by radius, one for each query

    def __init__(self, Index index, queries, Team team, own_rows, Keeping keeping):
        self.index, self.queries, self.team, self.keeping = index, queries, team, keeping
        self.count, self.own_rows = queries.shape[0], own_rows
        self.order = index.order_queries(queries, team)
        cdef Py_ssize_t fewest = team.size * BATCHES_PER_THREAD if team.size > 1 else 1
        self.batch_size = min(index.batch_size, blocks(self.count, fewest))

    cdef batches(self):
        return range(0, self.count, self.batch_size)

    cdef int run(self) except -1:
        if self.count <= self.batch_size:
            self.answer(0)
        else:
            self.team.map(self.answer, self.batches())
        return 0

    cdef run_within(self, radii):
        self.radii, self.sizes = radii, np.empty(self.count, np.int64)
        self.run()
        return self.sizes

    cpdef answer(self, Py_ssize_t first):
        cdef Py_ssize_t i, query, count = min(self.batch_size, self.count - first)
        cdef Py_ssize_t length = max(blocks(self.k, DOUBLE_LANES), SHORT_VECS) if self.keeping == LISTED else 0
        cdef list memory = []
        cdef Doubles* lists = <Doubles*>allocate(memory, count * (2 * length * sizeof(Doubles) + sizeof(Best) + 4))
        cdef Best* found = <Best*>(lists + count * 2 * length)
        cdef int32_t* queries = <int32_t*>(found + count)
        cdef vector[vector[Neighbour]] pools
        with nogil:
            pools.resize(count)
            for i in range(count * 2 * length):
                lists[i] = doubles(INFINITY)
            for i in range(count):
                queries[i] = query = first + i if self.order is None else self.order[first + i]
                found[i] = Best(
                    self.keeping, self.k, query if self.keeping == VISITED else 0,
                    INFINITY if self.k else self.radii[query],
                    -1 if self.own_rows is None else self.own_rows[query],
                    lists + 2 * i * length, lists + (2 * i + 1) * length, &pools[i], <void*>self.visitor,
                )
        self.index.search(self.queries, Batch(count, queries, found), self.team)
        with nogil:
            for i in range(count):
                if self.k:
                    self.prefetch_results(queries[min(i + 8, count - 1)])
                self.record(queries[i], &found[i])
        for i in range(count if self.pools.size() else 0):
            self.room -= self.pools[queries[i]].size()
        if self.room < 0:
            raise MemoryError("Too many neighbours to hold. Use a smaller radius, or fewer queries at a time.")

    cdef inline void prefetch_results(self, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t end
        for end in range(2):
            prefetch(<double*>cnp.PyArray_DATA(self.distances) + query * self.k + end * (self.k - 1))
            prefetch(<int64_t*>cnp.PyArray_DATA(self.rows) + query * self.k + end * (self.k - 1))

    cdef int record(self, Py_ssize_t query, Best* best) except -1 nogil:
        cdef Py_ssize_t i, k = self.k
        if not k:
            if self.keeping == POOLED:
                self.pools[query].swap(best.pool[0])
                best.count = self.pools[query].size()
            (<int64_t*>cnp.PyArray_DATA(self.sizes))[query] = best.count
            return 0
        cdef double* distances = <double*>cnp.PyArray_DATA(self.distances) + query * k
        cdef int64_t* rows = <int64_t*>cnp.PyArray_DATA(self.rows) + query * k
        if self.keeping == POOLED:
            trim_pool(best)
            return write_in_order(best.pool[0], distances, rows)
        for i in range(k):
            distances[i], rows[i] = (<double*>best.distances)[i], <int64_t>(<double*>best.rows)[i]
        return 0

    def write_pools(self, Py_ssize_t first):
        cdef double* distances = <double*>cnp.PyArray_DATA(self.distances)
        cdef int64_t* rows = <int64_t*>cnp.PyArray_DATA(self.rows)
        cdef const int64_t* starts = <int64_t*>cnp.PyArray_DATA(self.starts)
        cdef Py_ssize_t query
        with nogil:
            for query in range(first, min(first + self.batch_size, self.count)):
                write_in_order(self.pools[query], distances + starts[query], rows + starts[query])
                vector[Neighbour]().swap(self.pools[query])


cdef int write_in_order(vector[Neighbour]& pool, double* distances, int64_t* rows) except -1 nogil:
    """A radix sort on coarse distances leaves only short runs to be compared exactly."""
    cdef Py_ssize_t i, run = 0, count = pool.size()
    cdef double farthest = 1e-300
    cdef vector[uint64_t] items
    cdef vector[Neighbour] ordered
    items.resize(2 * count)
    ordered.resize(count)
    for i in range(count):
        farthest = max(farthest, pool[i].first)
    cdef double scale = (0xFFFF if count < 2048 else 0x3FFFFF) / farthest
    for i in range(count):
        items[i] = keyed(<uint32_t>(pool[i].first * scale) if scale else 0, i)
    sort_keyed(items.data(), count, items.data() + count)
    for i in range(count):
        ordered[i] = pool[index_of(items[i])]
        if i + 1 == count or key_of(items[i + 1]) != key_of(items[i]):
            if i > run:
                sort(ordered.begin() + run, ordered.begin() + i + 1)
            run = i + 1
    for i in range(count):
        distances[i], rows[i] = ordered[i].first, ordered[i].second
    return 0
