import numpy as np

from fastml._native.common.team import Team
from fastml._native.trees.bag import Bag
from fastml._native.trees.binned import BinnedTable
from fastml._native.trees.recorder import Recorder

class Grower:
    def __init__(self, table: BinnedTable, rules: object, team: Team, add_up: object = None) -> None: ...
    def add_tree(
        self, goal: object, bag: Bag | None, seed: int, scores: np.ndarray, recorder: Recorder
    ) -> list[int]: ...
