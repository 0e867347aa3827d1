"""Finds each value's bin. An even grid gives the neighbourhood, and a branchless binary search does the rest."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, uint16_t

from fastml._native.common.simd cimport DOUBLE_LANES, Doubles, doubles, load_doubles


cdef enum:
    CELLS_PER_CUT = 8
    SEARCHES = 8  # interleaved, so that one search's wait for memory is another's turn


@cython.final
cdef class CutIndex:
    """Column c has the ascending cuts[starts[c]:starts[c + 1]], at most 65,535 of them."""

    def __init__(self, const double[::1] cuts, const Py_ssize_t[::1] starts):
        cdef Py_ssize_t column
        for column in range(starts.shape[0] - 1):
            with cython.boundscheck(False):  # a column may have no cuts
                self.add_column(&cuts[starts[column]], starts[column + 1] - starts[column])

    cdef int add_column(self, const double* cuts, Py_ssize_t count) except -1:
        cdef Py_ssize_t spanned = count - (count > 0 and cuts[count - 1] == DBL_MAX), cell, first, passed = 0
        cdef Grid grid = Grid(0, 0, 0, self.cuts.size(), self.cells.size(), 1)
        if spanned > 1 and isfinite(CELLS_PER_CUT * count / (cuts[spanned - 1] - cuts[0])):
            grid.origin, grid.last_cell = cuts[0], CELLS_PER_CUT * count
            grid.scale = grid.last_cell / (cuts[spanned - 1] - cuts[0])
        for cell in range(<Py_ssize_t>grid.last_cell + 1):
            self.cells.push_back(passed)
            first = passed
            while passed < count and cells_of(doubles(cuts[passed]), grid).first() < cell + 1:
                passed += 1
            while grid.reach <= passed - first:
                grid.reach *= 2
        self.cuts.insert(self.cuts.end(), cuts, cuts + count)
        self.cuts.resize(self.cuts.size() + grid.reach, INFINITY)
        self.grids.push_back(grid)
        return 0

    cdef void find_bins(
        self, Py_ssize_t column, const double* values, Py_ssize_t count, int32_t missing_bin, int32_t* bins
    ) noexcept nogil:
        """A value's bin is the number of cuts below it."""
        cdef Grid grid = self.grids[column]
        cdef const double* cuts = &self.cuts[grid.cuts]
        cdef const uint16_t* cells = &self.cells[grid.cells]
        cdef Py_ssize_t i, whole = count - count % SEARCHES
        for i in range(whole // DOUBLE_LANES):
            cells_of(load_doubles(values + i * DOUBLE_LANES), grid).store_converted(bins + i * DOUBLE_LANES)
        for i in range(whole // SEARCHES):
            search(cuts, cells, grid.reach, values + i * SEARCHES, SEARCHES, bins + i * SEARCHES)
        for i in range(whole, count):
            bins[i] = <int32_t>cells_of(doubles(values[i]), grid).first()
            search(cuts, cells, grid.reach, values + i, 1, bins + i)
        for i in range(count):
            bins[i] = bins[i] if values[i] == values[i] else missing_bin


cdef inline Doubles cells_of(Doubles values, Grid grid) noexcept nogil:
    """Never falls as the value rises, even after rounding, which is all that the search needs. NaN gives 0."""
    return ((values - grid.origin) * grid.scale).clip(0, grid.last_cell)


cdef inline void search(
    const double* cuts, const uint16_t* cells, size_t reach, const double* values, int count, int32_t* bins
) noexcept nogil:
    """Turn cells into bins."""
    cdef size_t[SEARCHES] below
    cdef int i
    for i in range(count):
        below[i] = cells[bins[i]]
    while reach > 2:
        reach >>= 1
        for i in range(count):
            below[i] += reach & -<size_t>(values[i] > cuts[below[i] + reach - 1])
    for i in range(count):
        bins[i] = below[i] + (values[i] > cuts[below[i]])
