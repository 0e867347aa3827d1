import numpy as np

from fastml._native.common.team import Team

class Loss:
    floor: float
    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None: ...
    def evaluate(
        self,
        margins: np.ndarray,
        residuals: np.ndarray,
        roots: np.ndarray,
        team: Team,
        start: np.ndarray | None = None,
        moves: np.ndarray | None = None,
        length: float = 0,
    ) -> float: ...

class Logistic(Loss): ...
class Softmax(Loss): ...

class SmoothHinge(Loss):
    def __init__(
        self, signs: np.ndarray, weights: np.ndarray, anchors: np.ndarray | None, stiffness: float, cap: float
    ) -> None: ...

class SmoothJointHinge(Loss):
    def __init__(self, labels: np.ndarray, weights: np.ndarray, anchors: np.ndarray, stiffness: float) -> None: ...

def probabilities(margins: np.ndarray) -> np.ndarray: ...
def highest(margins: np.ndarray) -> np.ndarray: ...
