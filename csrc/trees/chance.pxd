cdef inline Py_ssize_t chance_choices(Py_ssize_t n_categories) noexcept nogil:
    """Each category picks its side freely, so a split gains in proportion to their number even on pure noise.

    Up to eight of them fit noise no better than a threshold does. The rest are counted against the split.
    """
    return max(0, n_categories - 8)
