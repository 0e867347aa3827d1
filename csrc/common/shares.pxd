# Rows cut into a few shares that depend on their number alone, so that sums come out the same on any number of threads.

cdef enum:
    FEWEST_SHARE_ROWS = 1 << 14
    MOST_SHARES = 32


cdef inline Py_ssize_t count_shares(Py_ssize_t n_rows, Py_ssize_t cells=1) noexcept nogil:
    """Each share is worth the `cells` totals that it keeps to itself."""
    return max(1, min(n_rows // (FEWEST_SHARE_ROWS + 4 * cells), <Py_ssize_t>MOST_SHARES))


cdef inline Py_ssize_t share_start(Py_ssize_t share, Py_ssize_t n_shares, Py_ssize_t n_rows) noexcept nogil:
    return share * n_rows // n_shares
