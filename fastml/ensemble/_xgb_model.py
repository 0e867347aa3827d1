"""Prediction and inspection for XGBClassifier and XGBRegressor."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._base.estimator import with_parameters
from fastml._base.tables import read_table
from fastml._base.targets import read_numbers
from fastml._native.common.table import Table
from fastml._native.trees.predictor import Link, apply_link_to
from fastml.ensemble._stages import Stage
from fastml.ensemble._xgb_parameters import _XGBParameters

IterationRange = tuple[int, int] | None


@with_parameters
class _XGBModel(_XGBParameters):
    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self._link: int
            self._coefficients: np.ndarray | None  # a Stage's
            self._default_trees: int
            self.evals_result_: dict[str, dict[str, list[float]]]

    def apply(self, X: Any, iteration_range: IterationRange = None) -> np.ndarray:
        """The leaf that each row reaches in each tree. A round has one tree for each output."""
        self._require_trees("apply")
        first, stop = self._tree_range(iteration_range)
        return self._find_leaves(self._read(X), first, stop)

    def predict_contributions(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> np.ndarray:
        """Each column's share of the raw score (TreeSHAP), and last the bias. Several outputs get an axis before it."""
        self._require_trees("predict_contributions")
        first, stop = self._tree_range(iteration_range)
        table = self._read(X, check_names=validate_features)
        contributions = self._contributions(table, first, stop)
        if (margin := self._read_base_margin(base_margin, table.n_rows)) is not None:
            contributions[..., -1] += (margin - self._trees.base).reshape(contributions.shape[:-1])
        return contributions

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Each metric's value on each evaluation set, round by round."""
        self._fitted_trees()
        if not self.evals_result_:
            raise ValueError("There are no evaluation results: fit with an eval_set or early_stopping_rounds.")
        return self.evals_result_

    @property
    def best_iteration(self) -> int:
        """The round, from 0, at which early stopping saw its best score. Predictions use the rounds up to it."""
        self._require_early_stopping()
        return self._default_trees // len(self._trees.base) - 1

    @property
    def best_score(self) -> float:
        """The value at `best_iteration` of the metric that early stopping followed."""
        self._require_early_stopping()
        return self.best_score_

    @property
    def coef_(self) -> np.ndarray:
        """With booster="gblinear", raw scores are X @ coef_.T + intercept_."""
        self._fitted_trees()
        if self._coefficients is None:
            raise AttributeError("coef_ exists only with booster='gblinear'.")
        return self._coefficients[:-1].T.squeeze(0 if len(self._trees.base) == 1 else ()).copy()

    @property
    def intercept_(self) -> np.ndarray:
        """The `base_score` in use; with booster="gblinear", the raw score of a row of zeros."""
        base = self._fitted_trees().base
        if self._coefficients is not None:
            return base + self._coefficients[-1]
        return base.copy() if self._link == Link.SOFTMAX else apply_link_to(base[None], self._link)[0, -len(base) :]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of `importance_type`; with booster="gblinear", of the coefficients' magnitude."""
        trees = self._fitted_trees()
        if self._coefficients is not None:
            sizes = abs(self._coefficients[:-1]).sum(axis=1)
            return sizes / (sizes.sum() or 1)
        self._check_parameters()
        kind = self._settings().importance_type
        amounts = trees.totals(trees.cover)[trees.feature >= 0] if kind.endswith("cover") else trees.gain
        importances = trees.sum_by_feature(None if kind == "weight" else amounts)
        if kind in ("gain", "cover"):
            importances /= np.maximum(trees.sum_by_feature(), 1)
        return importances / (importances.sum() or 1)

    def _is_sound(self) -> bool:
        if not hasattr(self, "_trees"):
            return True
        linear, linear_shape = self._coefficients, (self.n_features_in_ + 1, len(self._trees.base))
        return (
            super()._is_sound()
            and 0 <= self._link <= Link.SOFTMAX
            and (0 <= self._default_trees <= self._trees.n_trees if linear is None else linear.shape == linear_shape)
        )

    def _read(self, X: Any, *, check_names: bool = True) -> Table:
        """A linear model uses every column, even of a sparse matrix."""
        if self._coefficients is None:
            return super()._read(X, check_names=check_names)
        raw = read_table(X)
        return self._encode(raw if check_names else replace(raw, names=self._column_names))

    def _require_early_stopping(self) -> None:
        if not hasattr(self, "best_score_"):
            raise AttributeError("best_iteration and best_score exist only after a fit with early_stopping_rounds.")

    def _require_trees(self, feature: str) -> None:
        self._fitted_trees()
        if self._coefficients is not None:
            raise ValueError(
                f"{feature} is for trees. With booster='gblinear' the whole model is coef_ and intercept_."
            )

    def _tree_range(self, iteration_range: IterationRange) -> tuple[int, int]:
        trees = self._fitted_trees()
        if iteration_range is None:
            return 0, self._default_trees
        self._require_trees("iteration_range")
        per_round = len(trees.base)
        n_rounds = trees.n_trees // per_round
        bounds = np.asarray(iteration_range)
        if bounds.shape == (2,) and bounds.dtype.kind in "iu":
            first, stop = int(bounds[0]), int(bounds[1]) or self._default_trees // per_round
            if 0 <= first <= stop <= n_rounds:
                return first * per_round, stop * per_round
        raise ValueError(
            f"iteration_range must be (first, stop) within the {n_rounds} rounds. Got {iteration_range!r}."
        )

    def _predict(
        self, X: Any, raw: bool, validate_features: bool, base_margin: Any, iteration_range: IterationRange
    ) -> np.ndarray:
        first, stop = self._tree_range(iteration_range)
        table = self._read(X, check_names=validate_features)
        margin = None if base_margin is None else self._read_base_margin(base_margin, table.n_rows)
        if self._coefficients is None:
            return self._sum_leaves(table, first, stop, Link.IDENTITY if raw else self._link, margin)
        scores = Stage(self._trees, self._coefficients).added_to(margin, table, None)
        self._check_finite(table)
        return scores if raw else apply_link_to(scores, self._link)

    def _read_base_margin(self, base_margin: Any, n_rows: int) -> np.ndarray | None:
        return read_margin(read_offsets(base_margin, n_rows), len(self._trees.base))


def read_offsets(base_margin: Any, n_rows: int) -> np.ndarray | None:
    return None if base_margin is None else read_numbers(base_margin, "base_margin", n_rows, most_dimensions=2)


def read_margin(offsets: np.ndarray | None, n_outputs: int) -> np.ndarray | None:
    if offsets is None:
        return None
    if offsets.size != len(offsets) * n_outputs:
        raise ValueError(f"base_margin needs {n_outputs} column(s), one for each output. Got shape {offsets.shape}.")
    return np.ascontiguousarray(offsets.reshape(-1, n_outputs))
