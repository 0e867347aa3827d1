import numpy as np

from fastml._native.common.team import Team
from fastml._native.distances.index import Index

class Tree(Index):
    def __init__(self, points: np.ndarray, metric: str, p: float, leaf_size: int, team: Team) -> None: ...
    def blocks_measured(self, queries: np.ndarray, k: int) -> int: ...
