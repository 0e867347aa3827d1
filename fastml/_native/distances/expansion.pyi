from typing import Any

import numpy as np

from fastml._native.common.team import Team

def expand(panels: Any, centres: np.ndarray, coefs: np.ndarray, team: Team) -> np.ndarray: ...
