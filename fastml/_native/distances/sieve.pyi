import numpy as np

from fastml._native.common.team import Team
from fastml._native.distances.index import Index

class Sieve(Index):
    def __init__(self, points: np.ndarray, metric: str, centre: np.ndarray, radius: float, team: Team) -> None: ...
