from typing import Any

import numpy as np

from fastml._native.common.team import Team

def descend(
    matrix: Any,
    bias: float,
    signs: np.ndarray,
    softness: np.ndarray,
    caps: np.ndarray,
    duals: np.ndarray,
    w: np.ndarray,
    enough: float,
    most_epochs: int,
    team: Team,
) -> int: ...
