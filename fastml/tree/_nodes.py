"""One tree with everything about each of its nodes: the form in which trees are inspected and pruned."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastml._base.state import Part
from fastml.tree._shape import Shape


@dataclass(frozen=True, eq=False)
class Nodes(Part, saved_name="nodes"):
    """Every field has an entry for each node, in breadth-first order."""

    feature: np.ndarray  # -1 in a leaf
    n_children: np.ndarray
    threshold: np.ndarray  # NaN in a split on categories or intervals
    branch: np.ndarray  # in a multiway tree, the code that leads here, or -1 for gaps; in CART, the split's number
    value: np.ndarray
    cover: np.ndarray
    n_rows: np.ndarray
    impurity: np.ndarray  # this and the gain are multiplied by the cover
    gain: np.ndarray

    @classmethod
    def from_saved_fields(cls, saved: dict[str, Any]) -> Self:
        nodes = cls(**saved)
        count = len(nodes.feature)
        if not (
            all(len(array) == count for array in saved.values())
            and ((nodes.n_children > 0) == (nodes.feature >= 0)).all()
            and (nodes.n_children >= 0).all()
            and nodes.n_children.sum() == count - 1
            and (nodes.left > np.arange(count)).all()
        ):
            raise ValueError("The saved tree is damaged: its arrays do not agree with each other.")
        return nodes

    @cached_property
    def left(self) -> np.ndarray:
        return 1 + np.cumsum(self.n_children) - self.n_children

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.left, self.n_children)

    def take(self, nodes: np.ndarray) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[nodes] for field in fields(self)})

    def collapse(self, marked: np.ndarray) -> Self:
        """The tree in which the marked nodes are leaves."""
        cut = replace(
            self,
            feature=np.where(marked, -1, self.feature),
            n_children=np.where(marked, 0, self.n_children),
            gain=np.where(marked, 0, self.gain),
        )
        return cut.take(~self.shape.is_below(marked))
