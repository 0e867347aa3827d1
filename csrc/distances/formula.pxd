# A distance or a kernel, as a term for the tile and an ending for its sum s.

from cython cimport floating

from fastml._native.common.exp cimport exp, exp_floats
from fastml._native.common.simd cimport Vec
from fastml._native.distances.power cimport power, whole_exponent
from fastml._native.distances.tile cimport Term


cdef enum Ending:
    SCALED  # gamma s
    ROOT    # sqrt(s)
    DECAY   # exp(-gamma s)
    POWER   # (gamma s + offset)^degree
    TANH    # tanh(gamma s + offset)


cdef struct Formula:
    Term term
    Ending ending
    double gamma, offset, degree


cdef inline Formula formula_of(formula) except *:
    """For the Formula of fastml._space.matrices."""
    cdef int term = ("product", "squared gap", "absolute gap", "largest gap").index(formula.term)
    cdef int ending = ("scaled", "root", "decay", "power", "tanh").index(formula.ending)
    return Formula(<Term>term, <Ending>ending, formula.gamma, formula.offset, formula.degree)


cdef inline void finish(const Formula* formula, floating* sums, Py_ssize_t n_vectors) noexcept nogil:
    cdef Py_ssize_t v, lanes = Vec[floating].lanes()
    cdef floating gamma = <floating>formula.gamma, offset = <floating>formula.offset
    if formula.ending == ROOT:
        for v in range(n_vectors):
            Vec[floating].load(sums + v * lanes).sqrt().store(sums + v * lanes)
    elif formula.ending == DECAY:
        for v in range(n_vectors):
            store_exp(Vec[floating].load(sums + v * lanes) * -gamma, sums + v * lanes)
    elif formula.ending == POWER:
        for v in range(n_vectors):
            power[floating](
                Vec[floating].load(sums + v * lanes) * gamma + offset, formula.degree, whole_exponent(formula.degree)
            ).store(sums + v * lanes)
    elif formula.ending == TANH:
        for v in range(n_vectors):
            store_tanh(Vec[floating].load(sums + v * lanes) * gamma + offset, sums + v * lanes)
    elif gamma != 1:
        for v in range(n_vectors):
            (Vec[floating].load(sums + v * lanes) * gamma).store(sums + v * lanes)


cdef inline void store_exp(Vec[floating] x, floating* out) noexcept nogil:
    """Results near the bottom of the range become zero, since arithmetic on them can be very slow."""
    if floating is float:
        exp_floats(x).where(x > -87, Vec[float].all(0)).store(out)
    else:
        exp(x).where(x > -708, Vec[double].all(0)).store(out)


cdef inline void store_tanh(Vec[floating] x, floating* out) noexcept nogil:
    """(e^2x - 1) / (e^2x + 1) cancels near zero, where Taylor's series takes over."""
    cdef Vec[floating] growth, x2 = x * x
    cdef Vec[floating] series = (x2 * <floating>(62.0 / 2835) - <floating>(17.0 / 315)) * x2 + <floating>(2.0 / 15)
    cdef floating one = 1, small = 0.25 if floating is float else 0.04
    series = x + x * x2 * (series * x2 - <floating>(1.0 / 3))
    store_exp(x + x, out)
    growth = Vec[floating].load(out)
    series.where(x.abs() < small, (growth - one) / (growth + one)).store(out)
