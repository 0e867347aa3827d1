import numpy as np

from fastml._native.distances.index import Index

class Mixed(Index):
    def __init__(self, points: np.ndarray, caps: np.ndarray) -> None: ...
