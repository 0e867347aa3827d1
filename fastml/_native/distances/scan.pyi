import numpy as np

from fastml._native.common.team import Team
from fastml._native.distances.index import Index

class Scan(Index):
    def __init__(self, points: np.ndarray, metric: str, p: float, team: Team) -> None: ...
    def measure(self, queries: np.ndarray, out: np.ndarray) -> None: ...
