"""What every way of searching shares: queries in batches on threads, and results in the order (distance, row)."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, some_doubles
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
    FEWEST_GATHERED = 12        # queries
    GATHERED_AT_ONCE = 1 << 15  # neighbours, whose pools then stay in the cache
    MOST_IN_SLAB = 1 << 22


cdef class Index:
    """With `own_rows`, query i is the stored point own_rows[i], and is not its own neighbour."""

    cdef int search(self, queries, Batch batch, Team team) except -1:
        """Offer each query every point that could be among its best. Releases the GIL."""
        raise NotImplementedError

    cdef order_queries(self, queries, Team team):
        """An order that is kind to the cache, or None."""
        return None

    def nearest(self, queries, Py_ssize_t k, Team team, own_rows=None, bint with_distances=True):
        """(distances, rows), each with k columns. Without `with_distances`, only the rows mean anything."""
        cdef Search search = Search(self, queries, team, own_rows, LISTED if k <= MOST_LISTED else POOLED)
        cdef cnp.npy_intp[2] shape = [search.count, k]
        search.k, search.with_distances = k, with_distances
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

    def within(self, queries, radii, Team team, own_rows, Lists lists):
        """Add the queries' neighbours to the end of the lists."""
        cdef Search search = Search(self, queries, team, own_rows, POOLED)
        search.lists, search.step = lists, FEWEST_GATHERED
        search.batch_size = max(1, min(search.batch_size, lists.most // (4 * team.size * self.count)))
        search.run_within(radii)
        lists.filled += search.count


@cython.final
cdef class Lists:
    """For each query, its neighbours within a radius, in order. Raises MemoryError once it holds more than `most`."""

    cdef readonly cnp.ndarray sizes
    cdef vector[int64_t*] places  # of each query's rows, which its distances follow if they are kept
    cdef list slabs               # few and large, since those are the quickest to get
    cdef int64_t* free
    cdef Py_ssize_t most, total, n_free, filled, words_each

    def __init__(self, Py_ssize_t count, Py_ssize_t most, bint with_distances):
        self.sizes, self.slabs, self.most, self.words_each = np.empty(count, np.int64), [], most, 1 + with_distances
        self.places.resize(count)

    cdef Py_ssize_t take(self, const int32_t* queries, Py_ssize_t count, vector[Neighbour]* pools) except -1:
        """Empties the queries' pools. Returns how many neighbours they held."""
        cdef int64_t* sizes = <int64_t*>cnp.PyArray_DATA(self.sizes) + self.filled
        cdef Py_ssize_t i, size, taken = 0, longest = 0
        for i in range(count):
            taken, longest = taken + pools[i].size(), max(longest, <Py_ssize_t>pools[i].size())
        cdef list memory = []
        cdef double* spare = <double*>allocate(memory, 8 * longest) if self.words_each == 1 else NULL
        cdef int64_t* place = self.reserve(taken)
        with nogil:
            for i in range(count):
                sizes[queries[i]] = size = pools[i].size()
                self.places[self.filled + queries[i]] = place
                write_in_order(pools[i].data(), size, spare if spare else <double*>(place + size), place)
                pools[i].clear()
                place += self.words_each * size
        return taken

    cdef int64_t* reserve(self, Py_ssize_t count) except NULL:
        self.total += count
        if self.total > self.most:
            raise MemoryError("Too many neighbours to hold. Use a smaller radius, or fewer queries at a time.")
        if count >= self.n_free:
            self.n_free = min(4 * self.total, max(count, <Py_ssize_t>MOST_IN_SLAB))
            self.free = <int64_t*>allocate(self.slabs, 8 * self.words_each * self.n_free)
        self.free, self.n_free = self.free + self.words_each * count, self.n_free - count
        return self.free - self.words_each * count

    def ragged(self, bint of_rows):
        """An array that holds an array for each query, of the rows or else of the distances, if it has them."""
        cdef const int64_t[::1] sizes = self.sizes
        cdef object[::1] arrays = np.empty(sizes.shape[0], object)
        cdef cnp.npy_intp query, size
        for query in range(sizes.shape[0]):
            size = sizes[query]
            arrays[query] = array = cnp.PyArray_SimpleNewFromData(
                1, &size, cnp.NPY_INT64 if of_rows else cnp.NPY_DOUBLE, self.places[query] + (not of_rows) * size
            )
            cnp.set_array_base(array, self.slabs)
        return arrays.base

    def joined(self, bint of_rows):
        """The same end to end, with rows as int32."""
        cdef const int64_t[::1] sizes = self.sizes
        cdef cnp.ndarray joined = np.empty(self.total, np.int32 if of_rows else np.float64)
        cdef double* distances = <double*>cnp.PyArray_DATA(joined)
        cdef int32_t* rows = <int32_t*>distances
        cdef Py_ssize_t query, i, first = 0
        with nogil:
            for query in range(sizes.shape[0]):
                if of_rows:
                    for i in range(sizes[query]):
                        rows[first + i] = self.places[query][i]
                else:
                    memcpy(distances + first, self.places[query] + sizes[query], 8 * sizes[query])
                first += sizes[query]
        return joined

    def starts(self):
        """As in a CSR matrix."""
        return np.concatenate([[0], np.cumsum(self.sizes)])


@cython.final
cdef class Search:
    """One call's state, so that threads can share an index."""

    cdef Index index
    cdef Team team
    cdef object queries
    cdef Visitor visitor
    cdef Keeping keeping
    cdef bint with_distances
    cdef Py_ssize_t count, k, batch_size
    cdef Py_ssize_t step  # how many queries of a batch to answer together
    cdef const int32_t[::1] order, own_rows
    cdef const double[:] radii
    cdef cnp.ndarray distances, rows, sizes
    cdef Lists lists

    def __init__(self, Index index, queries, Team team, own_rows, Keeping keeping):
        self.index, self.queries, self.team, self.keeping = index, queries, team, keeping
        self.count, self.own_rows, self.with_distances = queries.shape[0], own_rows, True
        self.order = index.order_queries(queries, team)
        cdef Py_ssize_t fewest = team.size * (1 if team.size == 1 or index.has_costly_batches else BATCHES_PER_THREAD)
        self.step = self.batch_size = min(index.batch_size, blocks(self.count, fewest))

    cdef int run(self) except -1:
        if self.count <= self.batch_size:
            self.answer(0)
        else:
            self.team.map(self.answer, range(0, self.count, self.batch_size))
        return 0

    cdef run_within(self, radii):
        self.radii, self.sizes = radii, np.empty(self.count, np.int64)
        self.run()
        return self.sizes

    cpdef answer(self, Py_ssize_t first):
        cdef Py_ssize_t count, end = min(first + self.batch_size, self.count)
        cdef vector[vector[Neighbour]] pools
        pools.resize(end - first)
        while first < end:
            count = min(self.step, end - first)
            self.answer_some(first, count, pools.data())
            first += count

    cdef int answer_some(self, Py_ssize_t first, Py_ssize_t count, vector[Neighbour]* pools) except -1:
        cdef Py_ssize_t i, query
        cdef Py_ssize_t length = max(blocks(self.k, DOUBLE_LANES), SHORT_VECS) if self.keeping == LISTED else 0
        cdef list memory = []
        cdef Doubles* lists = <Doubles*>allocate(memory, count * (2 * length * sizeof(Doubles) + sizeof(Best) + 4))
        cdef Best* found = <Best*>(lists + count * 2 * length)
        cdef int32_t* queries = <int32_t*>(found + count)
        with nogil:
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
        self.index.search(self.queries, Batch(count, queries, found, self.with_distances), self.team)
        with nogil:
            for i in range(count):
                if self.k:
                    self.prefetch_results(queries[min(i + 8, count - 1)])
                self.record(queries[i], &found[i])
        if self.lists is not None:
            self.step = FEWEST_GATHERED + count * GATHERED_AT_ONCE // (self.lists.take(queries, count, pools) + 1)
        return 0

    cdef inline void prefetch_results(self, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t end
        for end in range(2):
            prefetch(<double*>cnp.PyArray_DATA(self.distances) + query * self.k + end * (self.k - 1))
            prefetch(<int64_t*>cnp.PyArray_DATA(self.rows) + query * self.k + end * (self.k - 1))

    cdef int record(self, Py_ssize_t query, Best* best) except -1 nogil:
        cdef Py_ssize_t i, k = self.k
        if not k:
            (<int64_t*>cnp.PyArray_DATA(self.sizes))[query] = best.count
            return 0
        cdef double* distances = <double*>cnp.PyArray_DATA(self.distances) + query * k
        cdef int64_t* rows = <int64_t*>cnp.PyArray_DATA(self.rows) + query * k
        if self.keeping == POOLED:
            trim_pool(best)
            return write_in_order(best.pool.data(), k, distances, rows)
        for i in range(k):
            distances[i], rows[i] = (<double*>best.distances)[i], <int64_t>(<double*>best.rows)[i]
        return 0


cdef int write_in_order(const Neighbour* pool, Py_ssize_t count, double* distances, int64_t* rows) except -1 nogil:
    """A radix sort on coarse distances leaves only short runs to be compared exactly."""
    cdef uint64_t* items = <uint64_t*>rows  # the results' own memory serves the sort
    cdef Py_ssize_t i, first = 0, end
    cdef Doubles farthest = doubles(1e-300)
    for i in range(count):
        distances[i] = pool[i].first
    for i in range(blocks(count, DOUBLE_LANES)):
        farthest = farthest.max(some_doubles(distances + i * DOUBLE_LANES, count - i * DOUBLE_LANES))
    cdef double scale = (0xFFFF if count < 2048 else 0x3FFFFF) / farthest.largest()
    for i in range(count):
        items[i] = keyed(<uint32_t>(distances[i] * scale) if scale else 0, i)
    sort_keyed(items, count, <uint64_t*>distances)
    cdef vector[Neighbour] run
    while first < count:
        if first + 1 == count or key_of(items[first + 1]) != key_of(items[first]):
            i = index_of(items[first])
            distances[first], rows[first], first = pool[i].first, pool[i].second, first + 1
            continue
        end = first
        while end < count and key_of(items[end]) == key_of(items[first]):
            run.push_back(pool[index_of(items[end])])
            end += 1
        sort(run.begin(), run.end())
        for i in range(end - first):
            distances[first + i], rows[first + i] = run[i].first, run[i].second
        first = end
        run.clear()
    return 0
