from libc.stdint cimport int32_t

from fastml._native.common.team cimport Team
from fastml._native.distances.best cimport Best
from fastml._native.distances.metric cimport Metric


# Some of the queries, each with what has been found for it.
cdef struct Batch:
    Py_ssize_t count
    const int32_t* queries
    Best* found
    bint with_distances  # without them, any numbers in the same order may stand in


cdef class Index:
    cdef readonly Py_ssize_t count
    cdef readonly Py_ssize_t batch_size    # the most queries that it pays to answer together
    cdef bint has_costly_batches           # each costs a pass over the points, so a thread should take only one
    cdef readonly double steps_per_query   # a rough count, to decide on threads
    cdef Metric metric
    cdef list memory

    cdef int search(self, queries, Batch batch, Team team) except -1
    cdef order_queries(self, queries, Team team)
