"""Cholesky factors of positive semi-definite matrices."""

import numpy as np
from scipy.linalg import lapack


class Factor:
    """Of the matrix scaled to a unit diagonal, with the least damping that works."""

    def __init__(self, matrix: np.ndarray, damping: float = 1e-14) -> None:
        diagonal = matrix.diagonal()
        self.scales, failed = np.where(diagonal > 0, diagonal, np.inf) ** -0.5, True
        while failed:
            scaled = matrix * self.scales
            scaled *= self.scales[:, None]
            np.fill_diagonal(scaled, 1 + damping)
            self.lower, failed = lapack.dpotrf(scaled.T, lower=True, clean=False, overwrite_a=True)
            damping *= 100

    def solve(self, target: np.ndarray) -> np.ndarray:
        """For a vector, or for each row of a matrix."""
        return np.ascontiguousarray(self.scales * lapack.dpotrs(self.lower, (self.scales * target).T, lower=True)[0].T)


class ExactFactor:
    """With no damping. `condition` is the reciprocal of the condition number, or 0. Overwrites the matrix."""

    def __init__(self, matrix: np.ndarray) -> None:
        norm = lapack.dlange("1", matrix.T)
        self.lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        self.condition = 0 if failed else lapack.dpocon(self.lower, norm, "L")[0]

    def solve(self, targets: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(self.lower, targets.T, lower=True)[0].T


def lengths_from(squares: np.ndarray) -> np.ndarray:
    """To divide columns by, so an empty one has a length of one."""
    return np.sqrt(np.where(squares > 0, squares, 1))
