import numpy as np

from fastml._native.common.team import Team
from fastml._native.distances.tree import Tree

def by_boruvka(tree: Tree, team: Team) -> tuple[np.ndarray, np.ndarray]: ...
def by_prim(points: np.ndarray, name: str, p: float, team: Team) -> tuple[np.ndarray, np.ndarray]: ...
