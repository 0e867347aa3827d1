from libc.stdint cimport int32_t

cdef enum:
    DEEPEST = 48  # a node this far below where its growth began stays a leaf, whatever its size
    MIXED = -1    # the column of a leaf
    ALIKE = -2    # the column of a leaf whose points are all equal, in the order of their rows


cdef struct Node:
    double cut            # the left child has the points below it
    int32_t column
    int32_t left          # the right child follows it, and both come after their parent
    int32_t first, count  # its points' places in the tree
