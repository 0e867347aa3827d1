"""Finds the tree to draw in any tree model, and says what is in its nodes."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from fastml.ensemble._averaging import _Averaging
from fastml.ensemble._gbdt_model import _GradientBoostingModel
from fastml.ensemble._xgb_model import _XGBModel
from fastml.plot._canvas import column_names, counted, fitted
from fastml.tree._export import Wording
from fastml.tree._grove import Details, Grove
from fastml.tree._nodes import Nodes
from fastml.tree._single import _SingleTree


class BoostedWording(Wording):
    """A boosted tree's leaves hold what it adds to the raw score, and its cover is a sum of hessians."""

    def __init__(self, model: Any, index: int, feature_names: Sequence[str] | None, decimals: int) -> None:
        self.store = model._trees.tree(index)
        super().__init__(model, feature_names, None, decimals)
        self.is_binary = True

    def outcome(self, node: int, *, show_weights: bool) -> str:
        if self.nodes.feature[node] >= 0:
            return f"gain: {self.number_text(self.nodes.gain[node])}"
        return f"leaf: {self.number_text(self.nodes.value[node, 0])}"

    def _nodes_of(self, model: Any) -> Nodes:
        unrecorded = np.zeros(len(self.store.cover))
        with np.errstate(invalid="ignore"):  # hessians can vanish
            return Grove(self.store, Details(unrecorded, unrecorded, np.empty(0))).nodes()

    def _has_gaps(self, column: int) -> bool:
        return True  # not recorded, so every split says where they would go


def wording_of(
    model: Any, index: int | None, feature_names: Sequence[str] | None, class_names: Sequence[str] | None, decimals: int
) -> Wording:
    if isinstance(model, _SingleTree):
        _check_index(index or 0, 1)
        return Wording(model, feature_names, class_names, decimals)
    if isinstance(model, _XGBModel | _GradientBoostingModel):
        if class_names is not None:
            raise ValueError("A boosted tree holds scores rather than classes. Leave out class_names.")
        return BoostedWording(model, _check_index(index, model._fitted_trees().n_trees), feature_names, decimals)
    members = fitted(model, "estimators_", "one of fastml's trees, or a fitted ensemble of them")
    member = members[index := _check_index(index, len(members))]
    if not isinstance(member, _SingleTree):
        raise TypeError(f"This plot needs fastml's trees. The members are {type(member).__module__}'s estimators.")
    if isinstance(model, _Averaging) and model._class_counts():
        member, class_names = _relabelled(model, member, class_names), None if model.n_outputs_ == 1 else class_names
    return Wording(member, _member_columns(model, index, feature_names), class_names, decimals)


def _check_index(index: int | None, count: int) -> int:
    if index is None or index >= count:
        raise ValueError(f"index must say which tree to draw, from 0 to {count - 1}. Got {index}.")
    return index


def _member_columns(model: Any, index: int, feature_names: Sequence[str] | None) -> list[str]:
    """A bagged tree numbers only the columns that it drew."""
    names = column_names(model._column_names if feature_names is None else feature_names, model.n_features_in_)
    return [names[c] for c in model.estimators_features_[index]] if hasattr(model, "estimators_features_") else names


def _relabelled(model: _Averaging, member: Any, class_names: Sequence[str] | None) -> Any:
    """The members of forests and bags know the classes that they drew, and only by their numbers."""
    names = model._all_classes()
    if class_names is not None and len(names) == 1:
        names = [np.array(counted(class_names, len(names[0]), "class_names"), object)]
    member = copy(member)
    member._set_classes([known[drawn.astype(int)] for known, drawn in zip(names, member._all_classes(), strict=True)])
    return member
