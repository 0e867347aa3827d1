from typing import Any

import numpy as np

from fastml._native.common.team import Team

BLOCK_SIZE: int
MOST_AT_ONCE: int

class Trials:
    nearest: np.ndarray
    def __init__(self, panels: Any, weights: np.ndarray | None, n_trials: int) -> None: ...
    def try_out(self, candidates: np.ndarray, chosen: int, team: Team) -> np.ndarray: ...
