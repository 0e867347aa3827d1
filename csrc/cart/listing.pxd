# What a node's rows hold in the listed columns of a sparse table, as items of a key and a position in the node.
#
# A large node walks along each column that it tries. A small one collects all that its rows hold, in one sort.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fastml._native.cart.ranks cimport RankedColumn, RankedTable, RowIndex, listed_key
from fastml._native.common.sort cimport key_of, keyed, sort_keyed


cdef enum:
    LOOK_UP_STEPS = 16  # a binary search in a listed column, against a step along it


cdef struct Stretch:
    uint32_t start, count


cdef struct Listing:
    const uint32_t* rows
    Py_ssize_t count
    vector[uint32_t] position_of_row  # empty for a dense table
    bint is_collected                 # if so, these are filled:
    vector[uint32_t] columns          # the only listed columns that may be asked for
    vector[Stretch] stretch_of_column
    vector[uint64_t] items


cdef inline void focus(Listing* listing, const uint32_t* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    listing.rows, listing.count, listing.is_collected = rows, count, False
    for i in range(count if listing.position_of_row.size() else 0):
        listing.position_of_row[rows[i]] = i


cdef inline int collect(Listing* listing, RankedTable table) except -1 nogil:
    """Sort the node's entries by column and key, and note each column's stretch of them."""
    cdef const RowIndex* index = &table.by_row
    cdef Py_ssize_t i, entry, start, count = 0
    cdef uint32_t column, first_code, next_code
    for i in range(listing.count):
        count += index.starts[listing.rows[i] + 1] - index.starts[listing.rows[i]]
    listing.items.resize(max(listing.items.size(), <size_t>(2 * count)))
    listing.stretch_of_column.resize(table.n_columns)
    listing.columns.clear()
    cdef uint64_t* items = listing.items.data()
    count = 0
    for i in range(listing.count):
        for entry in range(index.starts[listing.rows[i]], index.starts[listing.rows[i] + 1]):
            items[count] = keyed(index.codes[entry], i)
            count += 1
    sort_keyed(items, count, items + count)
    i = 0
    while i < count:
        start, column = i, index.column_of_code[key_of(items[i])]
        first_code, next_code = index.first_codes[column], index.first_codes[column + 1]
        while i < count and key_of(items[i]) < next_code:
            items[i] -= keyed(first_code, 0)
            i += 1
        listing.columns.push_back(column)
        listing.stretch_of_column[column] = Stretch(start, i - start)
    listing.is_collected = True
    return 0


cdef inline bint is_worth_listing(const Listing* listing, const RankedColumn* column) noexcept nogil:
    return column.is_listed and (listing.is_collected or <Py_ssize_t>column.rows.size() < LOOK_UP_STEPS * listing.count)


cdef inline Py_ssize_t find_listed(
    const Listing* listing, RankedTable table, Py_ssize_t feature, uint64_t* items
) noexcept nogil:
    """Write the column's items and return their number. They are in order of key if the node is collected."""
    cdef const RankedColumn* column = &table.columns[feature]
    cdef Py_ssize_t i, count = 0
    cdef uint32_t position
    if listing.is_collected:
        count = listing.stretch_of_column[feature].count
        memcpy(items, &listing.items[listing.stretch_of_column[feature].start], count * sizeof(uint64_t))
        return count
    for i in range(<Py_ssize_t>column.rows.size()):
        position = listing.position_of_row[column.rows[i]]
        if position < listing.count and listing.rows[position] == <uint32_t>column.rows[i]:
            items[count] = keyed(listed_key(column, i), position)
            count += 1
    return count
