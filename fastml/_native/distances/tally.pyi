from typing import Any

import numpy as np

from fastml._native.common.team import Team
from fastml._native.distances.index import Index

class Tally(Index):
    def __init__(
        self, points: np.ndarray, rule: str, p: float, constants: Any, team: Team, with_boxes: bool = False
    ) -> None: ...
    def measure(self, queries: np.ndarray, out: np.ndarray) -> None: ...
