# Copying a few rows of A = [X - origin, bias] into a block that stays in the cache, whatever X's type and strides.

from cython cimport floating
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastml._native.common.intrinsics cimport prefetch
from fastml._native.common.numbers cimport Number
from fastml._native.common.team cimport blocks

cdef enum:
    MOST_BLOCK_ROWS = 192


cdef struct Source:
    const char* cells
    char kind                      # of X's dtype
    Py_ssize_t size, down, across  # a cell's bytes, and the strides in cells
    const Py_ssize_t* chosen       # the numbers of the rows, or NULL for all
    Py_ssize_t columns
    const void* origin             # in the block's type
    double bias
    Py_ssize_t pitch               # the cells of a block's row


cdef inline void load_as_doubles(
    const Source* source, Py_ssize_t first, Py_ssize_t count, double* block
) noexcept nogil:
    cdef const void* cells = source.cells
    if source.kind == b"f" and source.size == 4:
        load_rows(source, <const float*>cells, first, count, block)
    elif source.kind == b"f":
        load_rows(source, <const double*>cells, first, count, block)
    elif source.kind == b"i" and source.size == 1:
        load_rows(source, <const int8_t*>cells, first, count, block)
    elif source.kind == b"i" and source.size == 2:
        load_rows(source, <const int16_t*>cells, first, count, block)
    elif source.kind == b"i" and source.size == 4:
        load_rows(source, <const int32_t*>cells, first, count, block)
    elif source.kind == b"i":
        load_rows(source, <const int64_t*>cells, first, count, block)
    elif source.size == 1:
        load_rows(source, <const uint8_t*>cells, first, count, block)
    elif source.size == 2:
        load_rows(source, <const uint16_t*>cells, first, count, block)
    elif source.size == 4:
        load_rows(source, <const uint32_t*>cells, first, count, block)
    else:
        load_rows(source, <const uint64_t*>cells, first, count, block)


cdef inline void load_rows(
    const Source* source, const Number* cells, Py_ssize_t first, Py_ssize_t count, floating* block
) noexcept nogil:
    cdef Py_ssize_t i, j, columns = source.columns, pitch = source.pitch
    cdef const floating* origin = <const floating*>source.origin
    cdef const Number* run
    cdef Py_ssize_t[MOST_BLOCK_ROWS] starts
    for i in range(count):
        starts[i] = (source.chosen[first + i] if source.chosen else first + i) * source.down
        block[i * pitch + columns] = <floating>source.bias
    if source.across == 1:
        for i in range(count):
            run = cells + starts[i]
            for j in range(columns):
                block[i * pitch + j] = <floating>run[j] - origin[j]
    else:
        for j in range(columns):
            run = cells + j * source.across
            for i in range(0, count, 8):
                prefetch(run + starts[i] + count)  # too many streams for the hardware to follow
            for i in range(count):
                block[i * pitch + j] = <floating>run[starts[i]] - origin[j]


# The next block of C-ordered rows, to be fetched a part at a time during the arithmetic on this one.
cdef struct Upcoming:
    const char* address
    Py_ssize_t lines


cdef inline Upcoming upcoming_rows(
    const Source* source, Py_ssize_t first, Py_ssize_t count, Py_ssize_t parts
) noexcept nogil:
    cdef Py_ssize_t row_bytes = source.down * source.size
    return Upcoming(source.cells + first * row_bytes, 0 if source.chosen else blocks(count * row_bytes, 64 * parts))


cdef inline void fetch_part(Upcoming* upcoming) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(upcoming.lines):
        prefetch(upcoming.address + 64 * line)
    upcoming.address += 64 * upcoming.lines
