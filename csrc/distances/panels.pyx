# distutils: extra_compile_args = --param=max-completely-peeled-insns=1000
"""Points packed for the tile, and the matrix of a formula between them and other rows."""

cimport cython
from cython cimport floating
from libc.string cimport memcpy, memset

from fastml._native.common.arrays cimport allocate
from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.rows cimport Rows, row_address, rows_of
from fastml._native.common.simd cimport DOUBLE_LANES, VECTOR_BYTES, Vec
from fastml._native.common.team cimport Task, Team, blocks
from fastml._native.distances.formula cimport Formula, finish, formula_of
from fastml._native.distances.tile cimport (
    ABSOLUTE_GAP, LARGEST_GAP, PANEL_BYTES, PRODUCT, SQUARED_GAP, TILE_ROWS, TILE_VECS, Term, add_tile, pack_panel,
    panels_per_chunk
)


cdef extern from "inlining.h":
    pass


@cython.final
cdef class Panels:
    """Arithmetic is in the points' own type, which other rows must share."""

    def __init__(self, points, formula, Team team):
        self.points, self.formula, self.memory = rows_of(points), formula_of(formula), []
        self.size = PANEL_BYTES // points.itemsize
        self.n_panels = blocks(self.points.count, self.size)
        self.values = <char*>allocate(self.memory, self.n_panels * PANEL_BYTES * self.points.width)
        with nogil:
            team.run(<Task>Panels.pack, self, self.n_panels, self.points.count * self.points.width)

    cdef void pack(self, Py_ssize_t panel, int thread) noexcept nogil:
        cdef char* values = self.values + panel * PANEL_BYTES * self.points.width
        if self.points.is_single:
            pack_panel(&self.points, panel * self.size, self.size, <float*>values)
        else:
            pack_panel(&self.points, panel * self.size, self.size, <double*>values)

    cdef void evaluate(self, const void* rows, Py_ssize_t panel, void* tile) noexcept nogil:
        """Write the formula for TILE_ROWS rows and one panel's points, row by row."""
        cdef const char* values = self.values + panel * PANEL_BYTES * self.points.width
        if self.points.is_single:
            evaluate_tile(&self.formula, <const float*>rows, <const float*>values, self.points.width, <float*>tile)
        else:
            evaluate_tile(&self.formula, <const double*>rows, <const double*>values, self.points.width, <double*>tile)

    def fill(self, queries, out, Py_ssize_t first_point, Team team):
        """out[i, j] for each query i, and each point j from the panel that holds `first_point` on."""
        cdef Rows asked = rows_of(queries), written = rows_of(out)
        cdef Py_ssize_t group, first = first_point // self.size, last, whole = asked.count // TILE_ROWS
        cdef Py_ssize_t row_bytes = queries.itemsize * asked.width, left_over = asked.count % TILE_ROWS
        cdef list memory = []
        cdef char* last_rows = <char*>allocate(memory, TILE_ROWS * row_bytes)
        memset(last_rows, 0, TILE_ROWS * row_bytes)
        memcpy(last_rows, row_address(&asked, whole * TILE_ROWS), left_over * row_bytes)
        with nogil:
            while first < self.n_panels:
                team.check()
                last = min(first + panels_per_chunk(asked.width), self.n_panels)
                for group in range(whole):
                    fill_rows(self, row_address(&asked, group * TILE_ROWS), first, last, &written, group * TILE_ROWS)
                if left_over:
                    fill_rows(self, last_rows, first, last, &written, whole * TILE_ROWS)
                first = last


cdef void fill_rows(
    Panels panels, const char* rows, Py_ssize_t first, Py_ssize_t last, const Rows* out, Py_ssize_t first_row
) noexcept nogil:
    cdef Vec[double] tile[TILE_ROWS * TILE_VECS]
    cdef Py_ssize_t panel, row, line, size, row_bytes = row_address(out, 1) - row_address(out, 0)
    cdef char* corner
    for panel in range(first, last):
        corner, size = <char*>row_address(out, first_row) + panel * PANEL_BYTES, row_bytes - panel * PANEL_BYTES
        for row in range(TILE_ROWS):
            for line in range(PANEL_BYTES // 64):
                prefetch(corner + row * row_bytes + 64 * line + 63)
        panels.evaluate(rows, panel, tile)
        for row in range(min(<Py_ssize_t>TILE_ROWS, out.count - first_row)):
            if size >= PANEL_BYTES:  # a constant size is copied inline
                memcpy(corner + row * row_bytes, tile + row * TILE_VECS, PANEL_BYTES)
            else:
                memcpy(corner + row * row_bytes, tile + row * TILE_VECS, size)


cdef void evaluate_tile(
    const Formula* formula, const floating* rows, const floating* panel, Py_ssize_t width, floating* tile
) noexcept nogil:
    if formula.term == PRODUCT:
        sum_tile(PRODUCT, rows, panel, width, tile)
    elif formula.term == SQUARED_GAP:
        sum_tile(SQUARED_GAP, rows, panel, width, tile)
    elif formula.term == ABSOLUTE_GAP:
        sum_tile(ABSOLUTE_GAP, rows, panel, width, tile)
    else:
        sum_tile(LARGEST_GAP, rows, panel, width, tile)
    finish(formula, tile, TILE_ROWS * TILE_VECS)


cdef inline void sum_tile(
    Term term, const floating* rows, const floating* panel, Py_ssize_t width, floating* tile
) noexcept nogil:
    cdef Vec[floating] sums[TILE_ROWS * TILE_VECS]
    cdef Py_ssize_t row, v
    for row in range(TILE_ROWS):  # short loops are unrolled, which keeps the sums in registers
        for v in range(TILE_VECS):
            sums[row * TILE_VECS + v] = Vec[floating].all(0)
    add_tile[floating](term, rows, panel, width, sums)
    for row in range(TILE_ROWS):
        for v in range(TILE_VECS):
            sums[row * TILE_VECS + v].store(tile + (row * TILE_VECS + v) * Vec[floating].lanes())


def finish_sums(formula, double[::1] sums):
    """Apply a formula's ending to sums that were found some other way."""
    cdef Formula native = formula_of(formula)
    cdef Py_ssize_t whole = sums.shape[0] // DOUBLE_LANES, left_over = sums.shape[0] % DOUBLE_LANES
    cdef double[DOUBLE_LANES] last
    with nogil, cython.boundscheck(False):  # there may be no sums
        finish(&native, &sums[0], whole)
        memset(last, 0, VECTOR_BYTES)
        memcpy(last, &sums[0] + whole * DOUBLE_LANES, left_over * 8)
        finish(&native, <double*>last, 1)
        memcpy(&sums[0] + whole * DOUBLE_LANES, last, left_over * 8)


def mirror(floating[:, ::1] square, Py_ssize_t first, Py_ssize_t last):
    """Copy these rows' part of the upper triangle to the lower one."""
    cdef Py_ssize_t i, j
    with nogil:
        for j in range(last, square.shape[0]):
            for i in range(first, last):
                square[j, i] = square[i, j]
