from typing import Any

import numpy as np

from fastml._native.common.team import Team

class DualDescent:
    def __init__(
        self, matrix: Any, bias: float, signs: np.ndarray, caps: np.ndarray, duals: np.ndarray, w: np.ndarray
    ) -> None: ...
    def descend(self, enough: float, most_epochs: int, team: Team) -> int: ...

class HingeDescent(DualDescent):
    def __init__(self, softness: np.ndarray, *descent: Any) -> None: ...

class JointDescent(DualDescent): ...
