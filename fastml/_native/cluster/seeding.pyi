from typing import Any

import numpy as np

from fastml._native.common.team import Team

MOST_AT_ONCE: int

class Trials:
    nearest: np.ndarray
    def __init__(self, panels: Any, weights: np.ndarray | None, n_trials: int, block_size: int) -> None: ...
    def try_out(self, candidates: np.ndarray, chosen: int, team: Team) -> np.ndarray: ...
