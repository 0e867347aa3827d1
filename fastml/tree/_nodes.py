"""One tree with everything about each of its nodes: the form in which trees are inspected and pruned."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastml._base.entries import are_below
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

    def _is_sound(self) -> bool:
        count = len(self.feature)
        return bool(
            all(len(array) == count for array in self.saved_fields().values())
            and ((self.n_children > 0) == (self.feature >= 0)).all()
            and are_below(self.n_children, count)
            and self.n_children.sum() == count - 1
            and (self.left > np.arange(count)).all()
        )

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
