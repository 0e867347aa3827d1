from typing import Any

import numpy as np

from fastml._native.common.team import Team

class DenseDesign:
    def __init__(
        self, rows: Any, origin: np.ndarray, bias: float, in_float32: bool = False, first_row: int = 0
    ) -> None: ...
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
