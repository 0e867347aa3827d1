import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team

def sum_errors(truth: Table, predictions: Table, weights: np.ndarray | None, origin: int, team: Team) -> np.ndarray: ...
def sum_log_losses(
    labels: Table, probabilities: Table, weights: np.ndarray | None, least: float, team: Team
) -> np.ndarray: ...
