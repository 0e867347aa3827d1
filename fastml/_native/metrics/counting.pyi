import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team

def count_pairs(
    pairs: Table, weights: np.ndarray | None, low: float, size: int, in_full: bool, team: Team
) -> tuple[np.ndarray, float, float]: ...
def count_below(values: np.ndarray, limits: np.ndarray) -> np.ndarray: ...
