import numpy as np

from fastml._native.common.team import Team

class Refit: ...

class NewtonSteps(Refit):
    def __init__(self, curvatures: np.ndarray, factor: float, team: Team) -> None: ...

class Quantiles(Refit):
    slope: float
    def __init__(
        self, target: np.ndarray, weights: np.ndarray | None, quantile: float, lowest: bool, team: Team
    ) -> None: ...

class GuardedSteps(Quantiles): ...
class HuberSteps(Quantiles): ...

def weighted_quantile(
    values: np.ndarray, weights: np.ndarray | None, quantile: float, lowest: bool = False
) -> float: ...
