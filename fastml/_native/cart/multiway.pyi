import numpy as np

from fastml._native.cart.ranks import RankedTable
from fastml._native.cart.targets import Targets
from fastml._native.common.team import Team

class MultiwayGrower:
    def __init__(
        self, table: RankedTable, targets: Targets, bins: object, rules: object, min_branch_weight: float, team: Team
    ) -> None: ...
    def grow(self, weights: np.ndarray) -> dict[str, np.ndarray]: ...
