import numpy as np

from fastml._native.common.team import Team

class Graph:
    def __init__(self, count: int, method: str, points: np.ndarray) -> None: ...
    def link(self, firsts: np.ndarray, seconds: np.ndarray, lengths: np.ndarray, team: Team) -> np.ndarray: ...
