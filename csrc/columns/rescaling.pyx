"""(x - origin) / unit * new unit + new origin, column by column and in float64, clipped to a range."""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY, fabs

from fastml._native.columns.slabs cimport Slabs, count_cells, first_cell, load_cells, load_last_cells, repeat, slabs_of
from fastml._native.common.arrays cimport allocate
from fastml._native.common.rows cimport Place
from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles
from fastml._native.common.team cimport Task, Team


def rescale(cnp.ndarray matrix, const double[:, ::1] steps, double low, double high, cnp.ndarray out, Team team):
    """`steps` has a row for each of the four terms, and `out` has the matrix's layout. Returns False on infinity."""
    cdef Rescaling work = Rescaling.__new__(Rescaling)
    cdef list memory = []
    work.slabs, work.steps, work.low, work.high = slabs_of(matrix), steps, low, high
    work.cells, work.out = cnp.PyArray_BYTES(matrix), cnp.PyArray_BYTES(out)
    work.scratch = <double*>allocate(memory, team.size * (4 * work.slabs.period + 16) * 8)
    with nogil:
        team.run(<Task>Rescaling.rescale_slab, work, work.slabs.n_blocks * (work.slabs.n_columns // work.slabs.width))
    return not work.met_infinity


def rescale_entries(const floating[::1] values, const Place[::1] columns, const double[::1] factors, floating[::1] out):
    """Multiply a sparse matrix's entries by their columns' factors. Returns False on infinity."""
    cdef Py_ssize_t entry
    cdef bint met_infinity = False
    with nogil:
        for entry in range(values.shape[0]):
            met_infinity |= fabs(values[entry]) == INFINITY
            out[entry] = <floating>(values[entry] * factors[columns[entry]])
    return not met_infinity


@cython.final
cdef class Rescaling:
    cdef Slabs slabs
    cdef const double[:, ::1] steps
    cdef double low, high
    cdef const char* cells
    cdef char* out
    cdef double* scratch  # for each thread, a period of each step
    cdef bint met_infinity

    cdef void rescale_slab(self, Py_ssize_t slab, int thread) noexcept nogil:
        cdef Slabs slabs = self.slabs
        cdef Py_ssize_t block = slab % slabs.n_blocks, column = slab // slabs.n_blocks, period = slabs.period
        cdef Py_ssize_t i = first_cell(&slabs, block, column), end = i + count_cells(&slabs, block), lane = 0, step
        cdef double* steps = self.scratch + thread * (4 * period + 16)
        cdef const char* cells = self.cells
        cdef char* out = self.out
        cdef Doubles values, low = doubles(self.low), high = doubles(self.high), largest = doubles(0)
        for step in range(4):
            repeat(&slabs, &self.steps[step, column], steps + step * period)
        while i < end:
            if i + DOUBLE_LANES <= end:
                values = load_cells(cells, i, slabs.is_single)
            else:
                values = load_last_cells(cells, i, end, slabs.is_single)
            largest = values.abs().max(largest)  # min and max keep their argument over a NaN
            values = (values - load_doubles(steps + lane)) / load_doubles(steps + period + lane)
            values = values * load_doubles(steps + 2 * period + lane) + load_doubles(steps + 3 * period + lane)
            store_cells(high.min(low.max(values)), out, i, end, slabs.is_single)
            i, lane = i + DOUBLE_LANES, 0 if lane + DOUBLE_LANES == period else lane + DOUBLE_LANES
        if largest.largest() == INFINITY:
            self.met_infinity = True


cdef inline void store_cells(Doubles values, char* cells, Py_ssize_t i, Py_ssize_t end, bint is_single) noexcept nogil:
    cdef double[DOUBLE_LANES] lanes
    cdef Py_ssize_t lane
    if i + DOUBLE_LANES > end:
        values.store(lanes)
        for lane in range(end - i):
            if is_single:
                (<float*>cells)[i + lane] = <float>lanes[lane]
            else:
                (<double*>cells)[i + lane] = lanes[lane]
    elif is_single:
        values.store_converted(<float*>cells + i)
    else:
        values.store(<double*>cells + i)
