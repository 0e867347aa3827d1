import numpy as np

class Tridiagonal:
    diagonal: np.ndarray
    beside: np.ndarray
    def __init__(self, matrix: np.ndarray) -> None: ...
    def turn_back(self, vectors: np.ndarray) -> np.ndarray: ...
