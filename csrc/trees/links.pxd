# From raw scores to predictions, for a vector of rows.

from fastml._native.common.exp cimport exp
from fastml._native.common.simd cimport Doubles, doubles, load_doubles


cdef struct Odds:
    Doubles no, yes


cdef inline Odds sigmoid(Doubles score) noexcept nogil:
    """Both probabilities, each with full relative precision."""
    cdef Doubles against = exp(-score)
    cdef Odds odds
    odds.yes = doubles(1) / (against + 1)
    odds.no = against * odds.yes
    return odds


cdef inline void softmax(
    const double* scores, Py_ssize_t stride, Py_ssize_t n_classes, double* out, Py_ssize_t out_stride
) noexcept nogil:
    """Class k's scores are at scores + k * stride. `out` may be `scores`."""
    cdef Doubles top = load_doubles(scores), total = doubles(0), term
    cdef Py_ssize_t k
    for k in range(1, n_classes):
        top = top.max(load_doubles(scores + k * stride))
    for k in range(n_classes):
        term = exp(load_doubles(scores + k * stride) - top)
        term.store(out + k * out_stride)
        total = total + term
    total = doubles(1) / total
    for k in range(n_classes):
        (load_doubles(out + k * out_stride) * total).store(out + k * out_stride)
