"""The leading singular values and right vectors of a centred matrix, by whichever method suits its shape."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from fastml._base.memory import check_room
from fastml._base.threads import serial_blas
from fastml._convex.design import blas_for
from fastml._convex.squares import Squares
from fastml._native.linear.tridiagonal import Tridiagonal

# The least eigenvalue that a Gram matrix resolves, as a share of its largest.
RESOLVED: dict[Any, float] = {np.float64: 1e-9, np.float32: 1e-4}
_FEW_DIRECTIONS, _MOST_SERIAL, _MOST_POWER_STEPS = 16, 1200, 30


class Spectrum(NamedTuple):
    squares: np.ndarray  # of the singular values, largest first
    vectors: np.ndarray  # as rows
    total: float  # of all the squares


# How many components are wanted, given their squares and the total.
Counter = Callable[[np.ndarray, float], int]


def from_columns(problem: Squares, most: int, count: Counter, precision: type) -> Spectrum | None:
    """By the covariance matrix. None if float32 cannot resolve what is wanted."""
    gram, width = problem.normal_equations[0], problem.width
    with serial_blas if width <= _MOST_SERIAL else nullcontext():
        squares, vectors = _leading(gram, most, precision)
        wanted = count(squares, total := gram.trace())
        is_resolved = squares >= RESOLVED[precision] * squares[0]
        if is_resolved[wanted - 1]:
            return Spectrum(squares[:wanted], vectors[:wanted], total)
        if precision is np.float32:
            return None
        if width - is_resolved.sum() > _FEW_DIRECTIONS:
            return _by_svd(problem.triangle()[0], count)
        # The few directions that are left get a singular value decomposition of their own.
        squares, vectors = _leading(gram, width, precision)
        small = slice(is_resolved.sum(), None)
        _, values, rotation = linalg.svd(problem.triangle_along(vectors[small]))
        squares[small], vectors[small] = np.pad(values**2, (0, len(rotation) - len(values))), rotation @ vectors[small]
        return Spectrum(squares[:wanted], vectors[:wanted], total)


def from_rows(problem: Squares, most: int, count: Counter) -> Spectrum:
    """For wide data, by the Gram matrix of the rows if one peer has them all and it resolves what is wanted."""
    if problem.design.peers.size == 1:
        with blas_for(problem.n_rows):
            squares, left = _leading(gram := problem.gram_of_rows(), most, np.float64)
        wanted = count(squares, gram.trace())
        if squares[wanted - 1] > 1e3 * RESOLVED[np.float64] * squares[0]:  # the vectors must come out orthogonal too
            vectors = problem.correlate(left[:wanted] / np.sqrt(squares[:wanted, None]))
            return Spectrum(squares[:wanted], vectors, float(gram.trace()))
    check_room(16 * problem.total_rows * problem.width, "The centred rows", "Ask for fewer components.")
    return _by_svd(problem.equivalent_rows()[0], count)


def by_lanczos(problem: Squares, wanted: int, tolerance: float, random: np.random.Generator) -> Spectrum:
    """For large sparse data, on its shorter side unless peers share that."""
    is_wide, total = problem.n_rows < problem.width and problem.design.peers.size == 1, problem.squared_norms.sum()
    if not total:
        return Spectrum(np.zeros(wanted), np.eye(wanted, problem.width), 0)
    first, second = (problem.correlate, problem.fitted) if is_wide else (problem.fitted, problem.correlate)
    size = problem.n_rows if is_wide else problem.width
    operator = LinearOperator((size, size), lambda vector: second(first(vector.reshape(1, -1)))[0], dtype=float)
    with serial_blas:
        vectors = eigsh(operator, wanted, tol=max(tolerance, 1e-12), v0=random.standard_normal(size))[1].T
    return _within(problem, problem.correlate(np.ascontiguousarray(vectors)) if is_wide else vectors, wanted, total)


def by_power_steps(
    problem: Squares, wanted: int, spare: int, steps: int | None, random: np.random.Generator
) -> Spectrum:
    """A randomised decomposition (Halko, Martinsson and Tropp, 2011). By default, until the variance settles."""
    total, found = problem.squared_norms.sum(), 0
    basis = random.standard_normal((min(wanted + spare, problem.width, problem.total_rows), problem.width))
    with serial_blas:
        for _ in range(1 + (_MOST_POWER_STEPS if steps is None else steps)):
            basis, triangle = linalg.qr(problem.correlate(problem.fitted(basis)).T, mode="economic")
            basis, found, before = basis.T, linalg.svdvals(triangle)[:wanted].sum(), found
            if steps is None and abs(found - before) <= 1e-5 * total:
                break
        return _within(problem, basis, wanted, total)


def _within(problem: Squares, directions: np.ndarray, wanted: int, total: float) -> Spectrum:
    """The best components that these directions span."""
    basis = linalg.qr(directions.T, mode="economic")[0].T
    _, values, rotation = linalg.svd(problem.triangle_along(basis))
    return Spectrum(values[:wanted] ** 2, rotation[:wanted] @ basis, total)


def _by_svd(rows: np.ndarray, count: Counter) -> Spectrum:
    _, values, vectors = linalg.svd(rows, full_matrices=False, check_finite=False)
    wanted = count(values**2, total := (values**2).sum())
    return Spectrum(values[:wanted] ** 2, vectors[:wanted], total)


def _leading(gram: np.ndarray, most: int, precision: type) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues, and their vectors as rows."""
    scale = gram.diagonal().max() or 1
    scaled = np.divide(gram, scale, np.empty(gram.shape, precision))
    few = _last_eigenpairs(scaled, most) if 6 * most < len(gram) else None
    values, columns = few or linalg.eigh(scaled, check_finite=False, overwrite_a=True, driver="evd")
    values = np.maximum(values[::-1][:most], 0).astype(np.float64)
    return values * scale, np.array(columns.T[::-1][:most], np.float64, order="C")


def _last_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """None where LAPACK's bisection loses count among equal eigenvalues, which it does not always report."""
    wanted = len(matrix) - count, len(matrix) - 1
    try:
        if len(matrix) > _MOST_SERIAL:
            values, columns = linalg.eigh(matrix, check_finite=False, subset_by_index=wanted)
            return (values, columns) if len(values) == count else None
        reduced = Tridiagonal(matrix)
        values, columns = linalg.eigh_tridiagonal(reduced.diagonal, reduced.beside, select="i", select_range=wanted)
    except linalg.LinAlgError:
        return None
    return values, reduced.turn_back(columns.T).T
