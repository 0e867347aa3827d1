cimport cython
from libc.math cimport log
from libc.stdint cimport int32_t
from libcpp.vector cimport vector


cpdef enum Form:
    SCALAR   # one number; two classes under gini are the numbers 0 and 1
    LABELS   # one class number, standing for a one-hot vector
    VECTORS  # several numbers, or the one-hot vectors of several outputs

cpdef enum Impurity:
    SQUARES   # squared error and gini
    ENTROPY
    POISSON
    ABSOLUTE


@cython.final
cdef class Targets:
    cdef Form form
    cdef Impurity impurity
    cdef Py_ssize_t n_values  # in a prediction: numbers or classes
    cdef Py_ssize_t width    # of those, the ones that are summed
    cdef Py_ssize_t stride   # of a row of statistics: `width` weighted sums, padding, and last the weight
    cdef bint is_classes
    cdef const double[:, ::1] y
    cdef const int32_t[::1] labels
    cdef vector[double] whole_x_log_x


cdef inline double x_log_x(Targets targets, double x) noexcept nogil:
    """Weights are usually counts, which a table serves."""
    if 0 <= x < targets.whole_x_log_x.size() and <Py_ssize_t>x == x:
        return targets.whole_x_log_x[<Py_ssize_t>x]
    return x * log(x) if x > 0 else 0
