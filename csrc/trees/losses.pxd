# Each boosting loss, and its gradient and hessian with respect to the raw score.

from fastml._native.common.exp cimport exp, log, log1p
from fastml._native.common.simd cimport Doubles, Pairs, doubles
from fastml._native.trees.links cimport Odds, sigmoid


cpdef enum Loss:
    SQUARED_ERROR
    PINBALL       # its parameter is the quantile
    PSEUDO_HUBER  # its parameter is the slope
    HUBER         # so is this one's
    POISSON       # its parameter inflates the hessian by exp(parameter), which shortens the steps
    LOGISTIC
    EXPONENTIAL   # AdaBoost's; the score is half the log-odds
    SOFTMAX       # the target is the class number


cdef inline Doubles smallest_hessian() noexcept nogil:
    return doubles(1e-16)


cdef inline Pairs squared_error(Doubles score, Doubles y) noexcept nogil:
    return Pairs.of(score - y, doubles(1))


cdef inline Pairs pinball(Doubles score, Doubles y, double quantile) noexcept nogil:
    """The loss has no curvature. A hessian of one makes the trees fit its gradient by least squares."""
    cdef Doubles slope = doubles(1 - quantile).where(score > y, doubles(-quantile).where(score < y, doubles(0)))
    return Pairs.of(slope, doubles(1))


cdef inline Pairs pseudo_huber(Doubles score, Doubles y, double slope) noexcept nogil:
    cdef Doubles residual = score - y
    cdef Doubles damping = doubles(slope) / (residual * residual + slope * slope).sqrt()
    return Pairs.of(residual * damping, damping * damping * damping)


cdef inline Pairs huber(Doubles score, Doubles y, double slope) noexcept nogil:
    return Pairs.of((score - y).clip(-slope, slope), doubles(1))


cdef inline Pairs poisson(Doubles score, Doubles y, double inflation) noexcept nogil:
    return Pairs.of(exp(score) - y, exp(score + inflation))


cdef inline Pairs logistic(Doubles score, Doubles y) noexcept nogil:
    cdef Odds odds = sigmoid(score)
    return Pairs.of(odds.yes - y, (odds.yes * odds.no).max(smallest_hessian()))


cdef inline Pairs exponential(Doubles score, Doubles y) noexcept nogil:
    cdef Doubles against = -y * 2 + 1.0, loss = exp(against * score)
    return Pairs.of(against * loss, loss)


cdef inline Pairs cross_entropy(Doubles probability, Doubles y, double k) noexcept nogil:
    """Twice the hessian's diagonal bounds the whole matrix, so the classes can take their steps together."""
    cdef Doubles hessian = probability * (doubles(1) - probability) * 2
    return Pairs.of((probability - 1).where(y == k, probability), hessian.max(smallest_hessian()))


cdef inline Pairs derivatives(Loss loss, Doubles x, Doubles y, double parameter) noexcept nogil:
    if loss == SQUARED_ERROR:
        return squared_error(x, y)
    if loss == LOGISTIC:
        return logistic(x, y)
    if loss == SOFTMAX:
        return cross_entropy(x, y, parameter)
    if loss == PINBALL:
        return pinball(x, y, parameter)
    if loss == PSEUDO_HUBER:
        return pseudo_huber(x, y, parameter)
    if loss == HUBER:
        return huber(x, y, parameter)
    if loss == EXPONENTIAL:
        return exponential(x, y)
    return poisson(x, y, parameter)


cdef inline Doubles value(Loss loss, Doubles x, Doubles y, double parameter) noexcept nogil:
    """Of the losses that classic gradient boosting reports. For softmax, class `parameter`'s part of it."""
    cdef Doubles slope
    if loss == LOGISTIC:
        return x.max(doubles(0)) - x * y + log1p(exp(-x.abs()))
    if loss == SOFTMAX:
        return -log(x.max(doubles(1e-300))).where(y == parameter, doubles(0))
    if loss == EXPONENTIAL:
        return exponential(x, y).h
    slope = derivatives(loss, x, y, parameter).g
    return slope * (x - y) if loss == PINBALL else slope * (x - y - slope * 0.5)
