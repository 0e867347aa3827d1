import numpy as np

from fastml._native.common.team import Team

def rescale(matrix: np.ndarray, steps: np.ndarray, low: float, high: float, out: np.ndarray, team: Team) -> bool: ...
