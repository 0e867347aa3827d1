# The pull of a point's neighbours in the affinity graph.

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastml._native.common.exp cimport log
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.simd cimport DOUBLE_LANES, VECTOR_BYTES, Doubles, Floats, Vec, doubles
from fastml._native.tsne.student cimport MOST_DIMENSIONS, closeness, similarity

cdef enum:
    GATHERED = 256
    FLOAT_LANES = VECTOR_BYTES // 4


# `count` is a whole number of vectors, padded with affinities of zero.
cdef struct Edges:
    const int32_t* neighbours
    const float* affinities
    Py_ssize_t count


cdef struct Pull:
    float force[MOST_DIMENSIONS]  # the sum of p u (y_i - y_j)
    float stiffness               # the sum of p u
    double surprise               # the sum of -p log w, when asked for


cdef inline void attract(
    const float* at, Edges edges, const float* positions, int dimensions, bint with_surprise, Pull* pull
) noexcept nogil:
    cdef float[MOST_DIMENSIONS * GATHERED] others
    cdef Floats[MOST_DIMENSIONS] gaps, forces
    cdef Floats u, weights, stiffness = Vec[float].all(0)
    cdef Py_ssize_t i, count, first = 0
    cdef const float* other
    cdef int j
    pull.surprise = 0
    for j in range(dimensions):
        forces[j] = stiffness
    while first < edges.count:
        count = min(<Py_ssize_t>GATHERED, edges.count - first)
        for i in range(count):
            other = positions + <Py_ssize_t>edges.neighbours[first + i] * dimensions
            if dimensions == 2:  # one move instead of two
                memcpy(others + 2 * i, other, 8)
            for j in range(0 if dimensions == 2 else dimensions):
                others[j * GATHERED + i] = other[j]
        for i in range(count // FLOAT_LANES):
            prefetch(edges.neighbours + first + i * FLOAT_LANES + GATHERED)
            prefetch(edges.affinities + first + i * FLOAT_LANES + GATHERED)
            for j in range(dimensions):
                gaps[j] = Vec[float].all(at[j]) - coordinates(others, i, j, dimensions)
            u = closeness(gaps, dimensions)
            weights = u * Vec[float].load(edges.affinities + first + i * FLOAT_LANES)
            stiffness = stiffness + weights
            for j in range(dimensions):
                forces[j] = forces[j] + weights * gaps[j]
            if with_surprise:
                pull.surprise -= weighted_logs(similarity(u, dimensions), edges.affinities + first + i * FLOAT_LANES)
        first += count
    pull.stiffness = stiffness.sum()
    for j in range(dimensions):
        pull.force[j] = forces[j].sum()


cdef inline Floats coordinates(const float* gathered, Py_ssize_t v, int j, int dimensions) noexcept nogil:
    if dimensions != 2:
        return Vec[float].load(gathered + j * GATHERED + v * FLOAT_LANES)
    cdef Floats pairs = Vec[float].load(gathered + 2 * v * FLOAT_LANES)
    cdef Floats more = Vec[float].load(gathered + (2 * v + 1) * FLOAT_LANES)
    return pairs.odds(more) if j else pairs.evens(more)


cdef inline double weighted_logs(Floats values, const float* weights) noexcept nogil:
    cdef float[FLOAT_LANES] lanes
    cdef Doubles total = doubles(0)
    cdef Py_ssize_t half
    values.max(Vec[float].all(1e-37)).store(lanes)
    for half in range(2):
        total = total + Vec[double].convert(weights + half * DOUBLE_LANES) * log(
            Vec[double].convert(<const float*>lanes + half * DOUBLE_LANES)
        )
    return total.sum()
