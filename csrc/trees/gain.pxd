# Second-order boosting's formulas. A leaf with gradient sum G and hessian sum H takes the weight w that minimises
#
#     G w + (H + lambda) w^2 / 2 + alpha |w|,    within bounds,
#
# and its score is twice what that saves. A split's gain is its children's scores less its parent's.

from libc.math cimport INFINITY

from fastml._native.common.simd cimport Doubles, Mask, Pair, Pairs, doubles


cdef struct Penalties:
    double reg_lambda, reg_alpha, min_child_weight


cdef struct Bounds:
    double lower, upper


cdef inline Doubles leaf_weights(Pairs sums, Penalties penalties, Bounds bounds) noexcept nogil:
    cdef Doubles shrunk = sums.g.clip(-penalties.reg_alpha, penalties.reg_alpha) - sums.g
    cdef Doubles weights = shrunk / (sums.h + penalties.reg_lambda)
    return weights.where(sums.h > 0, doubles(0)).clip(bounds.lower, bounds.upper)


cdef inline Doubles leaf_scores(Pairs sums, Doubles w, Penalties penalties) noexcept nogil:
    return -(sums.g * w * 2 + (sums.h + penalties.reg_lambda) * w * w + w.abs() * (2 * penalties.reg_alpha))


cdef inline double leaf_weight(Pair sums, Penalties penalties, Bounds bounds) noexcept nogil:
    return leaf_weights(Pairs.all(sums), penalties, bounds).first()


cdef inline double leaf_score(Pair sums, Penalties penalties, Bounds bounds) noexcept nogil:
    return leaf_scores(Pairs.all(sums), doubles(leaf_weight(sums, penalties, bounds)), penalties).first()


cdef inline Doubles free_split_scores(Pairs left, Pairs right, Penalties penalties) noexcept nogil:
    """With no alpha and no bounds a score is G^2 / (H + lambda), and two of them can share a division."""
    cdef Doubles left_h = left.h + penalties.reg_lambda, right_h = right.h + penalties.reg_lambda
    return (left.g * left.g * right_h + right.g * right.g * left_h) / (left_h * right_h)


cdef inline Doubles bounded_split_scores(
    Pairs left, Pairs right, Penalties penalties, Bounds bounds, double direction
) noexcept nogil:
    """A direction of 1 allows only splits whose weight rises to the right, -1 only those where it falls."""
    cdef Doubles left_w = leaf_weights(left, penalties, bounds), right_w = leaf_weights(right, penalties, bounds)
    cdef Mask[double] monotone = (right_w - left_w) * direction >= 0
    cdef Doubles scores = leaf_scores(left, left_w, penalties) + leaf_scores(right, right_w, penalties)
    return scores.where(monotone, doubles(-INFINITY))
