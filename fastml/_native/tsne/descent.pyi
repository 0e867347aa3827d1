from typing import Any

import numpy as np

from fastml._native.common.team import Team

class Descent:
    def __init__(self, positions: np.ndarray, affinities: Any, rows: np.ndarray, team: Team) -> None: ...
    def gradient(self, angle: float) -> tuple[float, np.ndarray]: ...
    def run(self, steps: int, exaggeration: float, momentum: float, rate: Any, angle: float) -> tuple[float, float]: ...
