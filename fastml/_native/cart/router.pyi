import numpy as np

from fastml._native.common.table import Table

class Router:
    def __init__(self, nodes: object, cuts: np.ndarray, starts: np.ndarray, spread: bool) -> None: ...
    def route(self, table: Table, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
