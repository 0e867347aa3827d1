from typing import Protocol

import numpy as np

from fastml._native.common.team import Team

# What dense.pyx and sparse.pyx both offer.
class Products(Protocol):
    def times(self, coefs: np.ndarray, team: Team) -> np.ndarray: ...
    def bend(self, vector: np.ndarray, weights: np.ndarray, team: Team) -> np.ndarray: ...
    def sums(
        self,
        sides: np.ndarray,
        roots: np.ndarray | None,
        pairs: np.ndarray,
        team: Team,
        of_squares: bool = False,
        lightest: float = 0,
    ) -> tuple[np.ndarray, np.ndarray]: ...
