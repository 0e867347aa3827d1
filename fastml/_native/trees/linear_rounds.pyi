import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team

class LinearSweeper:
    def __init__(self, table: Table, reg_lambda: float, reg_alpha: float, learning_rate: float, team: Team) -> None: ...
    def sweep(self, pairs: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None: ...

def linear_scores(table: Table, weights: np.ndarray, start: np.ndarray) -> np.ndarray: ...
