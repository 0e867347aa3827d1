"""Classic gradient boosting's parameters, and their translation into rules for growing trees."""

from typing import Annotated, Any, ClassVar

import numpy as np
from sklearn.base import is_classifier

from fastml._base.estimator import with_parameters
from fastml._base.parameters import (
    InvalidParameterError,
    Jobs,
    NonNegative,
    PositiveCount,
    ProperShare,
    RandomState,
    Range,
    Share,
    Verbose,
)
from fastml._native.common.table import Table
from fastml.ensemble._learners import GrowthRules
from fastml.tree._growth import LIMITS_DOC, MaxFeatures, _Limits, count_features

PARAMETERS_DOC = f"""
    Parameters
    ----------
    n_estimators, learning_rate
        The number of rounds, and the factor on each tree's leaves.
    subsample, max_features
        The share of rows drawn for each round, and how many columns each node draws: a count, a share, "sqrt",
        "log2", or None for all.
    max_bins
        The most bins in a column. None splits exactly, as scikit-learn does.
    {LIMITS_DOC}
    init
        An estimator whose predictions the trees start from, or "zero". By default, the best constant.
    n_iter_no_change, tol, validation_fraction
        With `n_iter_no_change`, that share of the rows is held out, and the fit stops when their loss is not `tol`
        below the worst of so many rounds before.
    warm_start
        Another fit keeps the trees, and adds rounds up to `n_estimators`.
    n_jobs, random_state, verbose
        Threads (by default, all usable cores), the seed and a progress bar. Threads never change the result."""


@with_parameters
class _GradientBoostingParameters(_Limits):
    _replacements: ClassVar = {"criterion": "Leave it out: trees always split by squared error."}

    n_estimators: PositiveCount = 100
    learning_rate: NonNegative = 0.1
    subsample: Share = 1.0
    max_depth: PositiveCount | None = 3
    max_features: MaxFeatures = None
    max_bins: Annotated[int, Range(2, 65535, "[]")] | None = 256
    max_categories: Annotated[int, Range(2, 65534, "[]")] = 4096
    init: Any = None
    validation_fraction: ProperShare = 0.1
    n_iter_no_change: PositiveCount | None = None
    tol: NonNegative = 1e-4
    warm_start: bool = False
    n_jobs: Jobs = None
    random_state: RandomState = None
    verbose: Verbose = 0

    def _check_parameters(self) -> None:
        super()._check_parameters()
        method = "predict_proba" if is_classifier(self) else "predict"
        is_model = hasattr(self.init, "fit") and hasattr(self.init, method) and not isinstance(self.init, type)
        if not (is_model or self.init is None or (isinstance(self.init, str) and self.init == "zero")):
            raise InvalidParameterError(
                f"The 'init' parameter must be an estimator with {method}, 'zero' or None. Got {self.init!r}."
            )

    def _growth_rules(self, table: Table, weights: np.ndarray | None, gain_scale: float) -> GrowthRules:
        limits = self._rules(table.n_rows, gain_scale)
        total = (table.n_rows if weights is None else weights.sum()) * self.subsample
        fewest = limits.min_samples_leaf
        return GrowthRules(
            self.learning_rate,
            np.zeros(table.n_columns, np.int8),
            max_depth=self.max_depth or 0,
            max_leaves=limits.max_leaf_nodes,
            # Without weights, a node's hessian is its number of rows.
            min_child_weight=max(self.min_weight_fraction_leaf * total, fewest if weights is None else 0),
            min_child_rows=0 if weights is None else fewest,
            min_split_rows=max(limits.min_samples_split, 2 * fewest),
            max_cat_threshold=self.max_categories,
            min_gain_rate=limits.min_gain,
            leaf_price_rate=self.ccp_alpha / gain_scale,
            colsample_bynode=min(count_features(self.max_features, table.n_columns) / table.n_columns, 1),
            draws_until_split=True,
        )
