"""Places new points in a map that stays fixed. Each minimises the divergence of its own affinities, alone."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from fastml._native.common.team cimport Team
from fastml._native.tsne.attraction cimport Edges, Pull, attract
from fastml._native.tsne.repulsion cimport GROUP, Cells, Group, Mass, gather_group

cdef enum:
    STEPS = 40
    TRIED_STARTS = 8

cdef float LONGEST_STEP = 0.5

PADDING = GROUP  # the neighbours must be a multiple of this


def place(Cells cells, const int32_t[:, ::1] neighbours, const float[:, ::1] affinities, float[:, ::1] out, Team team):
    cdef Py_ssize_t row, j
    cdef Edges edges
    cdef Mass point
    with nogil:
        for row in range(out.shape[0]):
            team.check()
            edges = Edges(&neighbours[row, 0], &affinities[row, 0], neighbours.shape[1])
            start(cells, edges, &point)
            for _ in range(STEPS):
                improve(cells, edges, &point)
            for j in range(cells.dimensions):
                out[row, j] = point.at[j]


cdef void start(Cells cells, Edges edges, Mass* point) noexcept nogil:
    """On the near neighbour that suits the others best. Their mean could lie between two clusters."""
    cdef Py_ssize_t i, j
    cdef double least = INFINITY
    cdef const float* at
    cdef Pull pull
    for i in range(TRIED_STARTS):
        at = &cells.positions[edges.neighbours[i], 0]
        attract(at, edges, &cells.positions[0, 0], cells.dimensions, True, &pull)
        if pull.surprise < least and (edges.affinities[i] or i == 0):
            least = pull.surprise
            for j in range(cells.dimensions):
                point.at[j] = at[j]


cdef void improve(Cells cells, Edges edges, Mass* point) noexcept nogil:
    """The attraction's stiffness bounds the curvature, so the gradient over that is a safe step."""
    cdef Pull pull
    cdef Group group
    cdef Mass step
    cdef float squared = 0
    cdef int j
    attract(point.at, edges, &cells.positions[0, 0], cells.dimensions, False, &pull)
    gather_group(&group, point, 1, cells.dimensions)
    cells.repel(&group)
    for j in range(cells.dimensions):
        step.at[j] = ((<float*>group.pushes)[j * GROUP] / group.totals[0].first() - pull.force[j]) / pull.stiffness
        squared += step.at[j] * step.at[j]
    for j in range(cells.dimensions):
        point.at[j] += step.at[j] * (LONGEST_STEP / max(LONGEST_STEP, <float>sqrt(squared)))
