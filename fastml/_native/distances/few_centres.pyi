import numpy as np

from fastml._native.common.team import Team

MOST_CENTRES: int

class FewCentres:
    def __init__(self, points: np.ndarray, centres: np.ndarray, team: Team) -> None: ...
    def nearest(self) -> tuple[np.ndarray, np.ndarray]: ...
    def fill(self, matrix: np.ndarray, takes_roots: bool) -> None: ...
