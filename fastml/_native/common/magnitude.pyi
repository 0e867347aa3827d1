import numpy as np

from fastml._native.common.team import Team

def largest_magnitude(values: np.ndarray, team: Team | None = None) -> float: ...
