"""Scalers that shift and stretch each column."""

import math
from dataclasses import field
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._base.estimator import Estimator, fits, updates, with_parameters
from fastml._base.mapped import row_blocks
from fastml._base.moments import Moments
from fastml._base.names import record_columns
from fastml._base.numbers import Numbers, read_matrix, read_matrix_for
from fastml._base.parameters import Finite, InvalidParameterError, check_value
from fastml._base.targets import read_weights
from fastml._base.threads import team_for
from fastml._native.columns.rescaling import rescale, rescale_entries
from fastml._native.columns.summaries import block_ranges

_UNCLIPPED = (-math.inf, math.inf)
_EPSILON = np.finfo(float).eps
_FEWEST_ROUNDINGS, _MOST_ROUNDINGS = 4, 10_000  # that a constant column may vary by


@with_parameters
class _Scaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    copy: bool = True

    def _read_batch(self, X: Any) -> Numbers:
        if hasattr(self, "n_features_in_"):
            return read_matrix_for(self, X, mapped=True)
        numbers = read_matrix(X, mapped=True)
        record_columns(self, numbers.values.shape[1], numbers.names)
        return numbers

    def _read_rows(self, X: Any, *, needs_names: bool = True) -> Numbers:
        """A scaler whose attributes were set by hand knows nothing of its columns."""
        if not hasattr(self, "n_features_in_") and hasattr(self, "scale_"):
            return read_matrix(X)
        return read_matrix_for(self, X, needs_names=needs_names)

    def _rescale(self, numbers: Numbers, steps: list[Any], in_place: bool, clip: Any = _UNCLIPPED) -> np.ndarray:
        """(x - steps[0]) / steps[1] * steps[2] + steps[3]."""
        values, by_column = numbers.values, np.empty((4, numbers.values.shape[1]))
        by_column[0], by_column[1], by_column[2], by_column[3] = steps
        in_place = numbers.was_converted or (in_place and values.flags.writeable and not np.isinf(values).any())
        out = values if in_place else np.empty_like(values)
        if not rescale(values, by_column, clip[0], clip[1], out, team_for(None, values.size / 8)):
            numbers.refuse_non_finite(allow_gaps=True)
        return out

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@with_parameters
class StandardScaler(_Scaler):
    """Gives each column a mean of 0 and a variance of 1. Gaps are left out of both, and stay gaps.

    A column that is constant, or is so but for rounding, is only centred. As in scikit-learn, that allows a deviation
    of one rounding error for each row; but here never over 2e-12 of the mean, so tall tables keep their timestamps.

    Parameters
    ----------
    with_mean
        Whether to subtract the mean. Sparse input needs False, to stay sparse.
    with_std
        Whether to divide by the standard deviation.
    copy
        False lets `transform` and `inverse_transform` overwrite an array of floats.
    """

    with_mean: bool = True
    with_std: bool = True
    _learned = ("_moments",)

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's `mean_`, `var_` and `scale_`."""
        return self._learn(X, sample_weight)

    @updates
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in more rows."""
        return self._learn(X, sample_weight)

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """(X - mean_) / scale_. `copy` overrides the parameter of that name."""
        numbers = self._read_rows(X)
        return _as_narrow_as(X, self._scale(numbers, [*self._origin_and_unit(), 1, 0], copy))

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """X * scale_ + mean_, which undoes `transform`."""
        numbers = self._read_rows(X, needs_names=False)
        return _as_narrow_as(X, self._scale(numbers, [0, 1, *self._origin_and_unit()[::-1]], copy))

    def _learn(self, X: Any, sample_weight: Any) -> Self:
        numbers = self._read_batch(X)
        self._check_stays_sparse(numbers)
        moments = Moments.of(numbers.values, read_weights(sample_weight, numbers.values.shape[0]))
        if not np.isfinite(moments.variance[moments.weight > 0]).all():
            numbers.refuse_non_finite(allow_gaps=True)
        if hasattr(self, "_moments"):
            moments = Moments(*self._moments).merge(moments)
        self._moments: np.ndarray = np.array(moments)
        deviation = np.sqrt(moments.variance)
        self.mean_ = moments.mean if self.with_mean or self.with_std else None
        self.var_ = moments.variance if self.with_std else None
        noise = moments.weight.clip(_FEWEST_ROUNDINGS, _MOST_ROUNDINGS) * _EPSILON * abs(moments.mean)
        self.scale_ = np.where(deviation <= noise, 1, deviation) if self.with_std else None
        seen = moments.weight if sample_weight is not None or (moments.weight % 1).any() else moments.weight.astype(int)
        self.n_samples_seen_ = seen[0] if seen.min() == seen.max() else seen
        return self

    def _origin_and_unit(self) -> tuple[Any, Any]:
        return self.mean_ if self.with_mean else 0, self.scale_ if self.with_std else 1

    def _scale(self, numbers: Numbers, steps: list[Any], copy: bool | None) -> Any:
        if not sparse.issparse(numbers.values):
            return self._rescale(numbers, steps, not (self.copy if copy is None else copy))
        self._check_stays_sparse(numbers)
        matrix = numbers.values
        factors = np.ones(matrix.shape[1]) * steps[2] / steps[1]
        indices, data = matrix.indices.copy(), np.empty(matrix.data.shape, matrix.dtype)
        columns = indices if matrix.format == "csr" else np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr))
        if not rescale_entries(np.ascontiguousarray(matrix.data), columns, factors, data):
            numbers.refuse_non_finite(allow_gaps=True)
        if not (self.copy if copy is None else copy) and matrix.data.flags.writeable:
            matrix.data[:] = data
        return numbers.like_input(type(matrix)((data, indices, matrix.indptr.copy()), matrix.shape))

    def _check_stays_sparse(self, numbers: Numbers) -> None:
        if self.with_mean and sparse.issparse(numbers.values):
            raise ValueError("Cannot center sparse matrices: pass with_mean=False, or convert X with .toarray().")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags


@with_parameters
class MinMaxScaler(_Scaler):
    """Maps each column's least and greatest values to the ends of a range. Gaps are left out, and stay gaps.

    A column that is constant, or is so but for rounding, goes to the low end.

    Parameters
    ----------
    feature_range
        (low, high).
    clip
        Whether `transform` keeps values beyond those of the training rows within the range.
    copy
        False lets `transform` and `inverse_transform` overwrite an array of floats.
    """

    feature_range: tuple | list = field(default=(0, 1), kw_only=False)
    clip: bool = False

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's `data_min_` and `data_max_`."""
        return self._learn(X)

    @updates
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take in more rows."""
        return self._learn(X)

    def transform(self, X: Any) -> np.ndarray:
        """X * scale_ + min_, which takes the fitted range to `feature_range`."""
        numbers, clip = _dense(self._read_rows(X)), self.feature_range if self.clip else _UNCLIPPED
        return _as_narrow_as(X, self._rescale(numbers, self._steps(), not self.copy, clip))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """(X - min_) / scale_, which undoes `transform` except for its clipping."""
        numbers = _dense(self._read_rows(X, needs_names=False))
        return _as_narrow_as(X, self._rescale(numbers, self._steps()[::-1], not self.copy))

    def _steps(self) -> list[Any]:
        """The learned steps are exact at the ends of the range. But a user may have set scale_ and min_ by hand."""
        if hasattr(self, "_learned_steps") and np.array_equal(self._learned_steps[4:], [self.scale_, self.min_], True):
            return list(self._learned_steps[:4])
        return [0, 1, self.scale_, self.min_]

    def _learn(self, X: Any) -> Self:
        low, high = self._checked_range()
        numbers = _dense(self._read_batch(X))
        least, greatest = _ranges(numbers.values)
        has_only_gaps = least > greatest
        least[has_only_gaps] = greatest[has_only_gaps] = np.nan
        self.data_min_: np.ndarray = np.fmin(least, getattr(self, "data_min_", np.nan))
        self.data_max_: np.ndarray = np.fmax(greatest, getattr(self, "data_max_", np.nan))
        if np.fmax.reduce(np.fmax(-self.data_min_, self.data_max_)) > np.finfo(float).max / 2:
            numbers.refuse_non_finite(allow_gaps=True)
        self.data_range_ = self.data_max_ - self.data_min_
        unit = np.where(self.data_range_ <= _FEWEST_ROUNDINGS * _EPSILON * abs(self.data_max_), 1, self.data_range_)
        self.scale_ = (high - low) / unit
        self.min_ = low - self.data_min_ * self.scale_
        steps = (self.data_min_, unit, high - low, low, self.scale_, self.min_)
        self._learned_steps: np.ndarray = np.array(np.broadcast_arrays(*steps))
        self.n_samples_seen_: int = getattr(self, "n_samples_seen_", 0) + len(numbers.values)
        return self

    def _checked_range(self) -> tuple[float, float]:
        for end in self.feature_range:
            check_value("feature_range", end, Finite)
        if len(self.feature_range) != 2 or self.feature_range[0] >= self.feature_range[1]:
            raise InvalidParameterError(f"feature_range must be (low, high) with low < high. Got {self.feature_range}.")
        return float(self.feature_range[0]), float(self.feature_range[1])


def _ranges(values: Any) -> tuple[np.ndarray, np.ndarray]:
    team, least = team_for(None, values.size / 8), np.full(values.shape[1], np.inf)
    greatest = -least
    for _, block in row_blocks(values):
        lows, highs = block_ranges(block, team)
        least, greatest = np.minimum(least, lows.min(axis=0)), np.maximum(greatest, highs.max(axis=0))
    return least, greatest


def _as_narrow_as(X: Any, scaled: Any) -> Any:
    """An array of float16 is scaled in float64, and keeps that type only if its own would overflow."""
    if isinstance(X, np.ndarray) and X.dtype == np.float16 and not (abs(scaled) > np.finfo(np.float16).max).any():
        return scaled.astype(np.float16)
    return scaled


def _dense(numbers: Numbers) -> Numbers:
    if sparse.issparse(numbers.values):
        raise TypeError("MinMaxScaler does not take sparse input. Use StandardScaler(with_mean=False), or .toarray().")
    return numbers
