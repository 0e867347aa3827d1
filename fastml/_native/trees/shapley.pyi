import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team

class Explainer:
    def __init__(self, store: object, positions: np.ndarray) -> None: ...
    def explain(self, table: Table, first_tree: int, stop_tree: int, out: np.ndarray, team: Team) -> None: ...
