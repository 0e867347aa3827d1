"""Resampling as a part of fitting."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import InvalidParameterError
from fastml.imbalance._random import RandomOverSampler
from fastml.imbalance._wrapper import Rows, _Wrapper


@with_parameters
class ResampledClassifier(_Wrapper):
    """Resamples the training rows inside `fit`, so that rows held out by cross-validation leave no copies behind.

    The fitted parts are `sampler_` and `estimator_`. Probabilities reflect the resampled shares of the classes.

    Parameters
    ----------
    estimator
        Any classifier; by default, LogisticRegression().
    sampler
        Anything with `fit_resample`; by default, RandomOverSampler(random_state=0).
    """

    sampler: Any = field(default=None, kw_only=False)

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """A new row has the weight of the row that it came from. `fit_params` go to the estimator as they are."""
        rows = Rows.read(X, y, sample_weight).without_weightless()
        self.sampler_ = RandomOverSampler(random_state=0) if self.sampler is None else clone(self.sampler)
        new_X, new_y = self.sampler_.fit_resample(rows.X, rows.y)
        sources = getattr(self.sampler_, "sample_indices_", None)
        self._refuse_leak_out_of_bag(sources)
        if rows.weights is not None and sources is None:
            raise ValueError(
                f"sample_weight cannot follow the rows through {type(self.sampler_).__name__}, which has no "
                "sample_indices_. Use one of fastml's samplers."
            )
        weights = None if rows.weights is None else rows.weights[sources]
        self._adopt(self._fit_copy(Rows(new_X, new_y, weights), fit_params))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """`estimator_`'s classes. The rows are not resampled."""
        return self._fitted().predict(X)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.sampler is not None and (isinstance(self.sampler, type) or not hasattr(self.sampler, "fit_resample")):
            raise InvalidParameterError(
                f"The 'sampler' parameter must be an instance with fit_resample, or None. Got {self.sampler!r}."
            )

    def _refuse_leak_out_of_bag(self, sources: np.ndarray | None) -> None:
        parameters = self._template().get_params()
        is_scored = any(value for name, value in parameters.items() if name.rpartition("__")[2] == "oob_score")
        if is_scored and (sources is None or np.bincount(sources).max() > 1):
            raise ValueError(
                "oob_score would be too good after this sampler, since a row that is out of the bag has relatives in "
                "it. Turn it off, or resample inside each bag: "
                "BaggingClassifier(ResampledClassifier(tree, sampler), oob_score=True)."
            )
