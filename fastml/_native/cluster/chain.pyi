import numpy as np

from fastml._native.common.team import Team

def link(condensed: np.ndarray, count: int, name: str, team: Team) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
