import numpy as np

class Refit: ...

class NewtonSteps(Refit):
    def __init__(self, curvatures: np.ndarray, factor: float) -> None: ...

class Quantiles(Refit):
    def __init__(
        self, target: np.ndarray, weights: np.ndarray | None, quantile: float, lowest: bool, settle: object = None
    ) -> None: ...

class HuberSteps(Quantiles):
    slope: float

def weighted_quantile(
    values: np.ndarray, weights: np.ndarray | None, quantile: float, lowest: bool = False
) -> float: ...
