"""Searching distances that are already known."""

cimport cython

from fastml._native.common.rows cimport Rows, SparseRows, rows_of, sparse_rows_of, value_at
from fastml._native.common.team cimport Team
from fastml._native.distances.best cimport Best, offer
from fastml._native.distances.index cimport Batch, Index


@cython.final
cdef class Given(Index):
    """A query is its row of distances to the points. In a sparse one, only the stored entries can be neighbours."""

    def __init__(self, Py_ssize_t count):
        self.count, self.steps_per_query, self.batch_size = count, count, max(1, min(256, (1 << 22) // count))

    cdef int search(self, queries, Batch batch, Team team) except -1:
        cdef bint is_sparse = hasattr(queries, "starts")
        cdef Rows dense
        cdef SparseRows stored
        cdef Py_ssize_t i
        if is_sparse:
            stored = sparse_rows_of(queries)
        else:
            dense = rows_of(queries)
        with nogil:
            for i in range(batch.count):
                if is_sparse:
                    offer_stored(&batch.found[i], &stored, batch.queries[i])
                else:
                    offer_all(&batch.found[i], &dense, batch.queries[i])
        return 0


cdef int offer_all(Best* best, const Rows* distances, Py_ssize_t query) except -1 nogil:
    cdef Py_ssize_t row
    for row in range(distances.width):
        if value_at(distances, query, row) <= best.bound:
            offer(best, value_at(distances, query, row), row)
    return 0


cdef int offer_stored(Best* best, const SparseRows* distances, Py_ssize_t query) except -1 nogil:
    cdef Py_ssize_t entry
    for entry in range(distances.starts[query], distances.starts[query + 1]):
        offer(best, distances.values[entry], distances.columns[entry])
    return 0
