from typing import Any

import numpy as np

from fastml._native.distances.index import Index

class Inverted(Index):
    def __init__(self, points: Any, by_column: Any, metric: str, p: float) -> None: ...
    def measure(self, queries: Any, first: int, out: np.ndarray, products: bool) -> None: ...
