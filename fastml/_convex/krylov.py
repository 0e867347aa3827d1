"""Linear systems and least squares by products alone."""

import math
from collections.abc import Callable

import numpy as np

from fastml._base.peers import Peers
from fastml._native.linear.vectors import combine, inner

Product = Callable[[np.ndarray], np.ndarray]


def conjugate_gradients(
    times: Product, precondition: Product, target: np.ndarray, accuracy: float, most_iterations: int
) -> np.ndarray:
    """The x whose product is the target, but for a residual of that share of it."""
    found, residual = np.zeros(target.shape), target.copy()
    direction = precondition(residual)
    size = inner(residual, direction)
    enough = accuracy**2 * size
    for _ in range(most_iterations):
        product = times(direction)
        if (bend := inner(direction, product)) <= 0:
            break
        combine(found, 1, size / bend, direction)
        combine(residual, 1, -size / bend, product)
        eased = precondition(residual)
        size, last_size = inner(residual, eased), size
        if size <= enough:
            break
        combine(direction, size / last_size, 1, eased)
    return found


def lsqr(
    times: Product, transposed: Product, target: np.ndarray, tolerance: float, most_iterations: int, peers: Peers
) -> tuple[np.ndarray, int, bool]:
    """(the x that makes |A x - target| least, iterations, whether it converged), after Paige and Saunders, 1982.

    Each peer has some of the rows of A and of the target, and `transposed` sums over all of them.
    """
    left, target_length = _normalised(target, peers.sum(inner(target, target)))
    right, alpha = _normalised(pull := transposed(left), inner(pull, pull))
    found, direction, tolerance = np.zeros(len(right)), right, max(tolerance, np.finfo(float).eps)
    residual, diagonal, matrix_length = target_length, alpha, 0.0
    if not alpha:
        return found, 0, True
    for iteration in range(1, most_iterations + 1):
        # Extend the bidiagonal form of A by a column, then rotate it into a triangle.
        left, beta = _normalised(push := times(right) - alpha * left, peers.sum(inner(push, push)))
        matrix_length = math.hypot(matrix_length, alpha, beta)
        right, alpha = _normalised(pull := transposed(left) - beta * right, inner(pull, pull))
        pivot = math.hypot(diagonal, beta)
        cosine, sine = diagonal / pivot, beta / pivot
        found += cosine * residual / pivot * direction
        direction, diagonal, residual = right - sine * alpha / pivot * direction, -cosine * alpha, sine * residual
        is_met = residual <= tolerance * (target_length + matrix_length * inner(found, found) ** 0.5)
        if is_met or abs(diagonal) <= tolerance * matrix_length:
            return found, iteration, True
    return found, most_iterations, False


def _normalised(vector: np.ndarray, squared_length: float) -> tuple[np.ndarray, float]:
    length = math.sqrt(squared_length)
    return vector / (length or 1), length
