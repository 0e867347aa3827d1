from typing import Any

import numpy as np

from fastml._native.common.team import Team

PADDING: int

def place(cells: Any, neighbours: np.ndarray, affinities: np.ndarray, out: np.ndarray, team: Team) -> None: ...
