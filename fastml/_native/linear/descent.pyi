from typing import Any

import numpy as np

from fastml._native.common.team import Team

class Descent:
    def sweep(self, most: int, enough: float, team: Team) -> tuple[float, int]: ...

class MatrixDescent(Descent):
    def __init__(self, hessian: np.ndarray, *descent: np.ndarray) -> None: ...

class ColumnDescent(Descent):
    def __init__(
        self, columns: Any, own: np.ndarray, shared: np.ndarray | None, l2: np.ndarray, *descent: np.ndarray
    ) -> None: ...

def slide(upper: np.ndarray, scales: np.ndarray, *point_pulls_signs: np.ndarray, team: Team) -> np.ndarray: ...
