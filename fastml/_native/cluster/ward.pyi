from typing import Any

import numpy as np

from fastml._native.common.team import Team
from fastml._native.distances.tree import Tree

def partners_in_tree(tree: Tree, sizes: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]: ...

class Centroids:
    def __init__(
        self, panels: Any, centroids: np.ndarray, sizes: np.ndarray, names: np.ndarray, team: Team
    ) -> None: ...
    def merge_all(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
