# Each boosting loss, and its gradient and hessian with respect to the raw score.
# Where the true hessian can vanish beside the gradient, XGBoost 3.5's stand-in keeps the steps bounded.

from fastml._native.common.exp cimport exp, log, log1p
from fastml._native.common.simd cimport Doubles, Pairs, doubles
from fastml._native.trees.links cimport Odds, sigmoid


cpdef enum Loss:
    SQUARED_ERROR
    PINBALL       # its parameter is the quantile
    PSEUDO_HUBER  # its parameter is the slope
    HUBER         # so is this one's
    POISSON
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
    """The curvature is that of a parabola which lies above the loss, so no step can raise it."""
    cdef Doubles residual = score - y
    cdef Doubles damping = doubles(slope) / (residual * residual + slope * slope).sqrt()
    return Pairs.of(residual * damping, damping)


cdef inline Pairs huber(Doubles score, Doubles y, double slope) noexcept nogil:
    return Pairs.of((score - y).clip(-slope, slope), doubles(1))


cdef inline Pairs poisson(Doubles score, Doubles y) noexcept nogil:
    cdef Doubles mean = exp(score)
    return Pairs.of(mean - y, (mean * 2 + y) * (1.0 / 3))


cdef inline Pairs logistic(Doubles score, Doubles y) noexcept nogil:
    cdef Odds odds = sigmoid(score)
    return Pairs.of(odds.yes - y, (odds.yes * odds.no).max(smallest_hessian()))


cdef inline Pairs exponential(Doubles score, Doubles y) noexcept nogil:
    cdef Doubles against = -y * 2 + 1.0, loss = exp(against * score)
    return Pairs.of(against * loss, loss)


cdef inline Pairs cross_entropy(Doubles probability, Doubles y, double k) noexcept nogil:
    """With the gradient's size as the curvature, no step exceeds one."""
    cdef Doubles gradient = (probability - 1).where(y == k, probability)
    return Pairs.of(gradient, gradient.abs().max(smallest_hessian()))


cdef inline Doubles true_softmax_hessian(Doubles probability) noexcept nogil:
    return (probability * (doubles(1) - probability)).max(smallest_hessian())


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
    return poisson(x, y)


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
