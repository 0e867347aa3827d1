"""Gradient descent on a t-SNE map, with momentum and a gain for each coordinate."""

cimport cython
from libc.math cimport log, logf, sqrt
from libc.stdint cimport int32_t, int64_t

from fastml._native.common.simd cimport Floats, Vec
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.tsne.attraction cimport FLOAT_LANES, Edges, Pull, attract
from fastml._native.tsne.repulsion cimport GROUP, Cells, Group, gather_group
from fastml._native.tsne.student cimport strength

import numpy as np

cdef enum:
    SHARE = 4 * GROUP  # points in a task

cdef double STALE = 1.12  # how much more work than after the last regrouping calls for another


@cython.final
cdef class Descent:
    """Moves `positions` in place. They are those of the `rows` of a symmetric CSR matrix that sums to one."""

    cdef Team team
    cdef Cells cells
    cdef float[:, ::1] positions, pulls, pushes, velocities, gains
    cdef int32_t[::1] neighbours
    cdef float[::1] affinities
    cdef int64_t[::1] starts
    cdef double[:, ::1] by_share  # similarity, surprise, masses applied
    cdef double negative_entropy, total_similarity, surprise, fresh_work
    cdef Py_ssize_t count, n_shares
    cdef int dimensions
    cdef bint with_surprise

    def __init__(self, positions, affinities, rows, Team team):
        self.positions, self.cells, self.team = positions, Cells(positions), team
        self.count, self.dimensions = positions.shape
        self.n_shares = blocks(self.count, SHARE)
        self.pulls, self.pushes, self.velocities, self.gains = np.zeros((4, *positions.shape), np.float32)
        self.gains[:] = 1
        self.by_share = np.zeros((self.n_shares, 3))
        starts = affinities.indptr.astype(np.int64)
        self.starts = np.cumsum(np.append(0, -(-np.diff(starts)[rows] // FLOAT_LANES) * FLOAT_LANES))
        self.neighbours = np.zeros(self.starts[self.count] + 1, np.int32)
        self.affinities = np.zeros(self.starts[self.count] + 1, np.float32)
        self.copy_edges(affinities.data, affinities.indices.astype(np.int32, copy=False), starts, np.argsort(rows))

    cdef copy_edges(
        self, const float[::1] values, const int32_t[::1] columns, const int64_t[::1] starts, const int64_t[::1] points
    ):
        """`points` has the place of each row of the matrix among the positions."""
        cdef Py_ssize_t row, entry, place
        for row in range(self.count):
            for entry in range(starts[row], starts[row + 1]):
                place = self.starts[points[row]] + entry - starts[row]
                self.neighbours[place], self.affinities[place] = points[columns[entry]], values[entry]
                self.negative_entropy += values[entry] * logf(values[entry]) if values[entry] > 0 else 0

    def gradient(self, float angle):
        """(KL(P | Q), its gradient) at the present positions."""
        with nogil:
            self.find_forces(angle, True)
        forces = np.asarray(self.pulls) - np.asarray(self.pushes) / self.total_similarity
        return self.divergence(), strength(self.dimensions) * forces

    def run(self, Py_ssize_t steps, float exaggeration, float momentum, float rate, float angle):
        """Returns KL(P | Q) before the last step, and the length of that step's gradient times the gains."""
        cdef Py_ssize_t step
        cdef double length = 0
        with nogil:
            for step in range(steps):
                self.find_forces(angle, step == steps - 1)
                length = self.move(exaggeration, momentum, rate)
                if not length < 1e30:
                    break
        return self.divergence(), length

    cdef double divergence(self):
        return self.negative_entropy + self.surprise + log(self.total_similarity)

    cdef int find_forces(self, float angle, bint with_surprise) except -1 nogil:
        cdef Py_ssize_t share
        cdef double work = 0
        if not self.fresh_work:
            self.cells.regroup()
        self.cells.refit(angle)
        self.with_surprise, self.total_similarity, self.surprise = with_surprise, 0, 0
        self.team.run(<Task>Descent.take_share, self, self.n_shares, self.count * 20.0)
        for share in range(self.n_shares):
            self.total_similarity += self.by_share[share, 0]
            self.surprise, work = self.surprise + self.by_share[share, 1], work + self.by_share[share, 2]
        self.total_similarity = max(self.total_similarity, 1e-6 * self.count)  # any less is lost in float32
        if self.fresh_work and work > STALE * self.fresh_work:
            self.fresh_work = 0
        else:
            self.fresh_work = min(work, self.fresh_work or work)
        return 0

    cdef void take_share(self, Py_ssize_t share, int thread) noexcept nogil:
        """Repulsion for a run of the tree's order, and attraction for a run of rows."""
        cdef Py_ssize_t i, j, row, first = share * SHARE, end = min(first + SHARE, self.count)
        cdef double similarity = 0, surprise = 0, work = 0
        cdef Group group
        cdef Pull pull
        for row in range(first, end):
            self.pull_on(row, &pull)
            surprise += pull.surprise
            for j in range(self.dimensions):
                self.pulls[row, j] = pull.force[j]
        while first < end:
            gather_group(&group, self.cells.masses.data() + first, end - first, self.dimensions)
            work += self.cells.repel(&group)
            for i in range(min(<Py_ssize_t>GROUP, end - first)):
                similarity += (<float*>group.totals)[i] - 1.0  # less its own
                for j in range(self.dimensions):
                    self.pushes[self.cells.order[first + i], j] = (<float*>group.pushes)[j * GROUP + i]
            first += GROUP
        self.by_share[share, 0], self.by_share[share, 1], self.by_share[share, 2] = similarity, surprise, work

    @cython.boundscheck(False)  # a row may have no edges
    cdef inline void pull_on(self, Py_ssize_t row, Pull* pull) noexcept nogil:
        cdef Py_ssize_t first = self.starts[row]
        cdef Edges edges = Edges(&self.neighbours[first], &self.affinities[first], self.starts[row + 1] - first)
        if self.dimensions == 2:
            attract(&self.positions[row, 0], edges, &self.positions[0, 0], 2, self.with_surprise, pull)
        else:
            attract(&self.positions[row, 0], edges, &self.positions[0, 0], self.dimensions, self.with_surprise, pull)

    cdef double move(self, float exaggeration, float momentum, float rate) noexcept nogil:
        """A gain grows while its coordinate keeps going the same way."""
        cdef Py_ssize_t i = 0, left = self.count * self.dimensions
        cdef float pull = strength(self.dimensions) * exaggeration
        cdef float push = strength(self.dimensions) / self.total_similarity
        cdef Floats slopes, gains, velocities, squares = Vec[float].all(0)
        while left > 0:
            slopes = some_floats(&self.pulls[0, 0] + i, left) * pull - some_floats(&self.pushes[0, 0] + i, left) * push
            gains, velocities = some_floats(&self.gains[0, 0] + i, left), some_floats(&self.velocities[0, 0] + i, left)
            gains = (gains + <float>0.2).where(velocities * slopes < 0, gains * <float>0.8).max(Vec[float].all(0.01))
            slopes = slopes * gains
            velocities, squares = velocities * momentum - slopes * rate, squares + slopes * slopes
            gains.store_some(&self.gains[0, 0] + i, left)
            velocities.store_some(&self.velocities[0, 0] + i, left)
            (some_floats(&self.positions[0, 0] + i, left) + velocities).store_some(&self.positions[0, 0] + i, left)
            i, left = i + FLOAT_LANES, left - FLOAT_LANES
        return sqrt(squares.sum())


cdef inline Floats some_floats(const float* values, Py_ssize_t count) noexcept nogil:
    return Vec[float].load_some(values, count)
