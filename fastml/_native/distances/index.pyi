from typing import Any

import numpy as np

from fastml._native.common.team import Team

class Index:
    count: int
    steps_per_query: float
    def nearest(
        self, queries: Any, k: int, team: Team, own_rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def count_within(
        self, queries: Any, radii: np.ndarray, team: Team, own_rows: np.ndarray | None = None
    ) -> np.ndarray: ...
    def within(
        self, queries: Any, radii: np.ndarray, team: Team, own_rows: np.ndarray | None, most: int
    ) -> tuple[np.ndarray, ...]: ...
    def visit_within(self, queries: Any, radii: np.ndarray, team: Team, own_rows: np.ndarray, visitor: Any) -> None: ...
