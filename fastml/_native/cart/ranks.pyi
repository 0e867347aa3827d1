import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team

class RankedTable:
    n_rows: int
    n_columns: int
    n_categories: np.ndarray
    def __init__(
        self, table: Table, n_categories: np.ndarray, time_columns: list[int], team: Team, leaves_raw: bool
    ) -> None: ...
    def varying_columns(self) -> np.ndarray: ...
    def columns_with_gaps(self) -> list[int]: ...
