import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team

class Survey:
    has_missing: np.ndarray
    n_values: np.ndarray
    values: np.ndarray
    cuts: np.ndarray
    starts: np.ndarray
    def __init__(self, table: Table, max_bins: int, team: Team) -> None: ...

def quantile_cuts(values: np.ndarray, weights: np.ndarray, max_bins: int) -> np.ndarray: ...
