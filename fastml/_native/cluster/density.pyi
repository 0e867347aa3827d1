import numpy as np

from fastml._native.distances.visitor import Visitor

class Weigher(Visitor):
    def __init__(self, weights: np.ndarray, totals: np.ndarray, enough: float) -> None: ...

class Linker(Visitor):
    def __init__(self, is_core: np.ndarray, parents: np.ndarray) -> None: ...

class Adopter(Visitor):
    def __init__(self, is_core: np.ndarray, labels: np.ndarray) -> None: ...

def number_sets(parents: np.ndarray, is_core: np.ndarray) -> np.ndarray: ...
