import numpy as np

from fastml._native.cart.ranks import RankedTable
from fastml._native.cart.targets import Targets
from fastml._native.common.team import Team

class Planter:
    def __init__(self, table: RankedTable, targets: Targets, rules: object, team: Team) -> None: ...
    def grow(self, orders: list[tuple[np.ndarray, np.ndarray, int]]) -> dict[str, np.ndarray]: ...
    def grow_together(self, weights: np.ndarray, features: np.ndarray, seed: int) -> dict[str, np.ndarray]: ...
