"""Least squares plus alpha |coefs|^2, each time by the cheapest method that keeps the digits.

Columns are scaled to one length before anything is judged negligible, so none is dropped for being small. Among
equally good answers, the one given is the shortest in the original units.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastml._base.threads import serial_blas
from fastml._convex.design import MOST_SERIAL, blas_for
from fastml._convex.factor import ExactFactor, lengths_from
from fastml._convex.iterative_ridge import IterativeRidge
from fastml._convex.krylov import Product
from fastml._convex.squares import Squares

_MOST_IN_GRAM, _MOST_IN_SPARSE_GRAM = 8000, 1200
# Reciprocal condition numbers of the Gram matrix: above the first it needs no refinement; below the second it is noise.
_ACCURATE, _RESOLVED = 1e-6, 1e-11
_MOST_REFINEMENTS = 8


class Fit(NamedTuple):
    coefs: np.ndarray
    rank: int | None = None
    gram: np.ndarray | None = None  # with the same non-zero eigenvalues as that of the centred columns
    iterations: np.ndarray | None = None
    converged: bool = True


def solve_ridge(problem: Squares, alpha: float, tolerance: float, most_iterations: int | None) -> Fit:
    """The last two parameters matter only for sparse rows that are too wide for a Gram matrix."""
    is_small = problem.total_rows * problem.width < 1 << 18
    if problem.design.is_sparse and problem.width > _MOST_IN_SPARSE_GRAM and not is_small:
        return _iterate(problem, alpha, tolerance, most_iterations)
    with blas_for(min(problem.width, problem.total_rows)):
        if problem.width > problem.n_rows and problem.design.peers.size == 1 and (fit := _by_rows(problem, alpha)):
            return fit
        if problem.width > max(problem.total_rows, MOST_SERIAL) or problem.width > _MOST_IN_GRAM:
            return _by_svd(problem, alpha, *problem.equivalent_rows())
        return _by_columns(problem, alpha)


def _iterate(problem: Squares, alpha: float, tolerance: float, most_iterations: int | None) -> Fit:
    solver = IterativeRidge(problem, alpha, tolerance, most_iterations or 10 * min(problem.width, problem.total_rows))
    with serial_blas:
        coefs, iterations, converged = zip(*map(solver.solve, problem.targets), strict=True)
    return Fit(np.array(coefs), iterations=np.array(iterations), converged=all(converged))


class _Inverse(NamedTuple):
    """Of a matrix of scaled columns, in the directions that it resolves. `nulls` are the others."""

    solve: Product
    condition: float
    nulls: np.ndarray


def _by_columns(problem: Squares, alpha: float) -> Fit:
    gram, sides = problem.normal_equations
    if problem.weights is not None or problem.design.bias:  # centring leaves a constant column a trace of rounding
        is_constant = gram.diagonal() <= 1e-13 * problem.means**2 * problem.total_weight
        gram = np.where(is_constant | is_constant[:, None], 0, gram)
    lengths = lengths_from(gram.diagonal() + alpha)
    scaled = (gram + alpha * np.eye(len(gram))) / lengths / lengths[:, None]
    factor = ExactFactor(scaled.copy())
    if factor.condition > max(_RESOLVED, _noise(problem, lengths).max() ** 2 * (alpha == 0)):
        inverse = _Inverse(factor.solve, factor.condition, np.zeros((0, len(gram))))
    else:
        inverse = _pseudo_inverse(scaled)
        if alpha or not _are_null(problem, inverse.nulls, lengths):
            return _by_svd(problem, alpha, *problem.triangle())._replace(gram=gram)
    coefs = _refined(problem, alpha, inverse.solve(sides / lengths) / lengths, inverse, lengths)
    return Fit(_shortest(coefs, inverse.nulls, lengths), len(gram) - len(inverse.nulls), gram)


def _pseudo_inverse(matrix: np.ndarray) -> _Inverse:
    values, vectors = linalg.eigh(matrix, check_finite=False, driver="evd")
    kept = values > _RESOLVED * values[-1]
    basis, condition = vectors.T[kept], values[kept].min(initial=1) / max(values[-1], 1)
    return _Inverse(lambda targets: (targets @ basis.T / values[kept]) @ basis, condition, vectors.T[~kept])


def _refined(problem: Squares, alpha: float, coefs: np.ndarray, inverse: _Inverse, lengths: np.ndarray) -> np.ndarray:
    """The rows' own residuals restore the digits that their Gram matrix lost."""
    for _ in range(_MOST_REFINEMENTS if inverse.condition < _ACCURATE else 0):
        pulls = problem.correlate(problem.targets - problem.fitted(coefs)) - alpha * coefs
        correction = inverse.solve(pulls / lengths)
        coefs = coefs + correction / lengths
        if abs(correction).max() * 1e-15 / inverse.condition <= 1e-14 * abs(coefs * lengths).max():
            break
    return coefs


def _by_rows(problem: Squares, alpha: float) -> Fit | None:
    """For wide data: the answer is a combination of the rows. None if their Gram matrix is too ill-conditioned."""
    roots = np.ones(problem.n_rows) if problem.roots is None else problem.roots[0]
    gram = problem.gram_of_rows()
    # Centred rows are dependent, along a direction that the targets lack.
    system = np.outer(roots, roots * (problem.design.bias * gram.diagonal().mean() / problem.total_weight))
    system += gram
    system.flat[:: len(gram) + 1] += alpha
    factor = ExactFactor(system)
    if factor.condition < _ACCURATE / 100:
        return None
    amounts = factor.solve(problem.targets * roots)
    return Fit(problem.correlate(np.ascontiguousarray(amounts / roots)), len(gram) - bool(problem.design.bias), gram)


def _by_svd(problem: Squares, alpha: float, rows: np.ndarray, targets: np.ndarray) -> Fit:
    """The stable way, for any rows and targets that pose the same problem."""
    lengths = lengths_from(np.einsum("ij,ij->j", rows, rows))
    left, values, right = linalg.svd(rows / lengths, full_matrices=False, check_finite=False)
    kept = values > np.maximum(np.linalg.norm(right * _noise(problem, lengths), axis=1), 1e-13 * values[0])
    if not kept.any():
        return Fit(np.zeros((targets.shape[1], problem.width)), 0, rows @ rows.T)
    # What is left is values * (right * lengths) @ coefs = reached. Householder's QR takes the long columns first.
    reached, order = left.T[kept] @ targets, np.argsort(-lengths)
    basis, triangle, pivots = linalg.qr((right[kept] * lengths).T[order], mode="economic", pivoting=True)
    values, reached = values[kept][pivots, None], reached[pivots]
    if alpha:
        system = np.vstack([values * triangle.T, alpha**0.5 * np.eye(len(triangle))])
        projected, triangle = linalg.qr_multiply(system, np.hstack([reached.T, 0 * reached.T]))
        amounts = linalg.solve_triangular(triangle, projected.T)
    else:
        amounts = linalg.solve_triangular(triangle, reached / values, trans="T")
    return Fit((basis @ amounts)[np.argsort(order)].T, int(kept.sum()), rows @ rows.T)


def _noise(problem: Squares, lengths: np.ndarray) -> np.ndarray:
    """How much of each scaled column may be the rounding of the input's own type."""
    offsets = abs(problem.design.origin + problem.means) * problem.total_weight**0.5 / lengths
    return np.minimum(2 * np.finfo(problem.design.dtype).eps * (1 + offsets), 1e-6)


def _are_null(problem: Squares, directions: np.ndarray, lengths: np.ndarray) -> bool:
    """The Gram matrix cannot tell a dependency from a near one, but the rows can."""
    limits = np.maximum(np.linalg.norm(directions * _noise(problem, lengths), axis=1), 1e-13)
    return bool((problem.squares_along(directions / lengths) <= limits**2).all())


def _shortest(coefs: np.ndarray, nulls: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    if not len(nulls):
        return coefs
    is_involved = abs(nulls).max(axis=0) > 1e-7  # the rest is rounding, which a short column would magnify
    directions = (nulls * is_involved / lengths).T
    directions /= np.linalg.norm(directions, axis=0)
    return coefs - (directions @ np.linalg.lstsq(directions, coefs.T, 1e-9)[0]).T


def singular_values(gram: np.ndarray) -> np.ndarray:
    """Of the matrix with this Gram matrix. Those below 1e-8 of the largest are mostly rounding."""
    with blas_for(len(gram)):
        return np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))
