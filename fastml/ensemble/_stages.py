"""What some rounds of boosting have learned."""

from typing import NamedTuple, Self

import numpy as np

from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml._native.trees.linear_rounds import linear_scores
from fastml._native.trees.predictor import Link
from fastml._native.trees.recorder import Recorder
from fastml.tree._store import TreeStore


class Stage(NamedTuple):
    """A row's scores are the trees' base, plus the leaves that it reaches or else a linear function of it."""

    trees: TreeStore
    coefficients: np.ndarray | None = None  # a column for each output; the last row is the bias

    @classmethod
    def without_trees(cls, base: np.ndarray, n_categories: np.ndarray, coefficients: np.ndarray | None = None) -> Self:
        return cls(TreeStore.take_from(Recorder(1), base, n_categories), coefficients)

    @classmethod
    def join(cls, stages: list[Self]) -> Self:
        """On the first one's base."""
        linear = [stage.coefficients for stage in stages if stage.coefficients is not None]
        return cls(TreeStore.join([stage.trees for stage in stages]), np.sum(linear, axis=0) if linear else None)

    def added_to(self, scores: np.ndarray | None, table: Table, team: Team | None) -> np.ndarray:
        """`scores` take the place of the base, and are not changed."""
        start = self.trees.base if scores is None else scores
        if self.coefficients is not None:
            return linear_scores(table, self.coefficients[:-1], start + self.coefficients[-1])
        if not self.trees.n_trees:
            return np.broadcast_to(start, (table.n_rows, len(self.trees.base)))
        offsets = None if scores is None else np.ascontiguousarray(scores)
        return self.trees.predictor.predict(table, 0, self.trees.n_trees, Link.IDENTITY, offsets, team)
