"""Passes over a fitted tree's nodes. Children come after their parent, so none needs recursion."""


def sum_upwards(const Py_ssize_t[::1] left, double[:, ::1] sums):
    """Set each split's row to the sum of its children's."""
    cdef Py_ssize_t node, k
    with nogil:
        for node in reversed(range(left.shape[0])):
            if left[node] >= 0:
                for k in range(sums.shape[1]):
                    sums[node, k] = sums[left[node], k] + sums[left[node] + 1, k]
