from typing import Any

import numpy as np

from fastml._native.common.team import Team
from fastml._native.distances.index import Index

class Scan(Index):
    def __init__(self, points: np.ndarray, metric: str, p: float, team: Team) -> None: ...
    def measure(self, queries: np.ndarray, out: np.ndarray) -> None: ...

class WideScan(Index):
    def __init__(self, points: np.ndarray, metric: str) -> None: ...

def sum_wide(queries: np.ndarray, points: np.ndarray, formula: Any, in_float32: bool, team: Team) -> np.ndarray: ...
