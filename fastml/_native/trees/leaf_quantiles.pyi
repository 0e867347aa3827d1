import numpy as np

from fastml._native.common.team import Team

class LeafQuantiles:
    def __init__(
        self, target: np.ndarray, weights: np.ndarray | None, quantile: float, team: Team, huber_slope: float = 0
    ) -> None: ...

def weighted_quantile(values: np.ndarray, weights: np.ndarray | None, quantile: float) -> float: ...
