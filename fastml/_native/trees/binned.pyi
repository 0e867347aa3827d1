import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team

class BinnedTable:
    n_rows: int
    cost: float
    n_categories: np.ndarray
    def __init__(
        self, table: Table, bins: object, team: Team, counts_rows: bool = False, is_lean: bool = False
    ) -> None: ...
