"""Principal component analysis."""

import math
from dataclasses import field
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._base.estimator import Estimator, fits, with_parameters
from fastml._base.memory import allocate
from fastml._base.names import record_columns
from fastml._base.numbers import Numbers, read_matrix, read_matrix_for
from fastml._base.parameters import Count, Jobs, NonNegative, PositiveCount, ProperShare, RandomState, draw_seed
from fastml._base.peers import peers
from fastml._base.rounding import set_rounded, unrounded
from fastml._base.sampling import spread_rows
from fastml._convex.design import Design
from fastml._convex.squares import Squares
from fastml._space.matrices import Pairing
from fastml._space.metric import Metric
from fastml.decomposition._evidence import likeliest_count
from fastml.decomposition._spectrum import Spectrum, by_lanczos, by_power_steps, from_columns, from_rows

_MOST_IN_GRAM, _MOST_IN_SPARSE_GRAM, _FEWEST_IN_FLOAT32 = 2000, 500, 128
_NEGLIGIBLE = 1e-26  # of the largest variance: a component that is only rounding


@with_parameters
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Finds the orthogonal directions along which the centred rows vary most. Sparse rows are not made dense.

    Each component's entry of largest magnitude is positive.

    Parameters
    ----------
    n_components
        How many to keep; or the share of the variance that they must explain; "mle" for the number with the most
        evidence, by Minka's method; or None for all, which with svd_solver="arpack" is one fewer.
    whiten
        Scale each transformed column to a variance of one. A component with no variance gives zeros.
    svd_solver
        The method is chosen from the data, and is exact except for a few components of a dense matrix that is over
        2,000 both ways. "full", "covariance_eigh" and "arpack" keep it exact then too.
    n_oversamples, iterated_power, random_state
        For that randomised case: spare directions, and steps. "auto" steps until the variance settles.
    tol
        For a few components of a large sparse matrix: their precision, where 0 is nearly full.
    copy, power_iteration_normalizer
        Change nothing: X is never modified, and every step is orthogonalised.
    n_jobs
        Threads; None uses every core.
    """

    n_components: Count | ProperShare | Literal["mle"] | None = field(default=None, kw_only=False)
    copy: bool = True
    whiten: bool = False
    svd_solver: Literal["auto", "full", "covariance_eigh", "arpack", "randomized"] = "auto"
    tol: NonNegative = 0.0
    iterated_power: Count | Literal["auto"] = "auto"
    n_oversamples: PositiveCount = 10
    power_iteration_normalizer: Literal["auto", "QR", "LU", "none"] = "auto"
    random_state: RandomState = None
    n_jobs: Jobs = None

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn `mean_`, `components_` and the variance that each explains."""
        numbers = read_matrix(X, any_order=True, mapped=True)
        self.n_samples_, width = peers().sum(numbers.values.shape[0]), numbers.values.shape[1]
        if self.n_samples_ < 2:
            raise ValueError("X has 1 sample, and a variance needs at least 2.")
        rank = min(self.n_samples_, width)
        if isinstance(self.n_components, Integral) and self.n_components > rank:
            raise ValueError(
                f"n_components={self.n_components} must be at most min(n_samples, n_features={width}) = {rank}."
            )
        if self.n_components == "mle" and self.n_samples_ < width:
            raise ValueError("n_components='mle' needs at least as many rows as columns. Give a count or a share.")
        record_columns(self, width, numbers.names)
        self._keep(*self._decompose(numbers, rank), rank)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of the centred rows along `components_`."""
        numbers = read_matrix_for(self, X, mapped=True, for_products=True)
        scores = self._project(numbers)
        if self.whiten:
            scores *= np.divide(1, deviations := self._deviations(), 0 * deviations, where=deviations > 0)
        return scores.astype(numbers.values.dtype, copy=False)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows that have these coordinates, and nothing in the directions that were left out."""
        if not hasattr(self, "components_"):
            self._raise_not_fitted()
        numbers = read_matrix(X if np.ndim(X) != 1 else np.asarray(X)[None])
        if numbers.values.shape[1] != self.n_components_:
            raise ValueError(f"X has {numbers.values.shape[1]} columns, and there are {self.n_components_} components.")
        numbers.check_finite(self.n_jobs)
        directions = self._components * self._deviations()[:, None] if self.whiten else self._components
        rows = numbers.values @ directions.astype(numbers.values.dtype)
        rows += self._mean
        return rows if np.ndim(X) != 1 else rows[0]

    def get_covariance(self) -> np.ndarray:
        """That of probabilistic PCA: the components' variances, and `noise_variance_` in every other direction."""
        return self._with_spectrum(*self._model_variances(must_be_positive=False))

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`."""
        variances, noise = self._model_variances(must_be_positive=True)
        return self._with_spectrum(1 / variances, noise and 1 / noise)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood under probabilistic PCA."""
        numbers = read_matrix_for(self, X, any_order=True)
        squares, (variances, noise) = self._project(numbers), self._model_variances(must_be_positive=True)
        squares *= squares
        surprise = squares @ (1 / variances) + np.log(variances).sum() + self.n_features_in_ * math.log(2 * math.pi)
        if others := self.n_features_in_ - self.n_components_:
            lengths = Pairing(numbers.values, self._mean[None], 1, self.n_jobs).distances(Metric("sqeuclidean"))[:, 0]
            surprise += np.maximum(lengths - squares.sum(axis=1), 0) / noise + others * math.log(noise)
        return -surprise / 2

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _decompose(self, numbers: Numbers, rank: int) -> tuple[Squares, Spectrum]:
        def pose(in_float32: bool) -> Squares:
            return Squares(numbers, np.zeros((numbers.values.shape[0], 0)), None, True, self.n_jobs, in_float32)

        most = max(int(self.n_components), 1) if isinstance(self.n_components, Integral) else rank
        problem = pose(False)
        if 8 * most < rank > (_MOST_IN_SPARSE_GRAM if problem.design.is_sparse else _MOST_IN_GRAM):
            random = np.random.default_rng(peers().gather(draw_seed(self.random_state))[0])
            if problem.design.is_sparse or self.svd_solver == "arpack":
                return problem, by_lanczos(problem, most, self.tol, random)
            if self.svd_solver in ("auto", "randomized"):
                steps = None if isinstance(self.iterated_power, str) else self.iterated_power
                return problem, by_power_steps(problem, most, self.n_oversamples, steps, random)
        if problem.width > self.n_samples_:
            return problem, from_rows(problem, most, self._count)
        is_worth_trying = (
            2 * most < rank and problem.design.dtype == np.float32 and all(peers().gather(_suits_float32(numbers)))
        )
        if is_worth_trying and (spectrum := from_columns(quick := pose(True), most, self._count, np.float32)):
            return quick, spectrum
        spectrum = from_columns(problem, most, self._count, np.float64)
        assert spectrum is not None
        return problem, spectrum

    def _count(self, squares: np.ndarray, total: float) -> int:
        if isinstance(self.n_components, str):
            return likeliest_count(squares, self.n_samples_)
        if self.n_components is None:
            return max(len(squares) - (self.svd_solver == "arpack"), 1)
        if isinstance(self.n_components, Integral):
            return max(int(self.n_components), 1)
        shares = np.cumsum(squares / (total or 1))  # rounded as explained_variance_ratio_ is
        return min(len(squares), 1 + int(np.searchsorted(shares, self.n_components, "right")))

    def _keep(self, problem: Squares, spectrum: Spectrum, rank: int) -> None:
        """The methods find at least one component, even when none is wanted."""
        self.n_components_ = self._n_features_out = count = 0 if self.n_components == 0 else len(spectrum.squares)
        squares, vectors, total = spectrum.squares[:count], spectrum.vectors[:count], spectrum.total
        left = max(total - squares.sum(), 0) / (self.n_samples_ - 1)
        set_rounded(
            self,
            problem.design.dtype,
            mean_=problem.design.origin + problem.means,
            components_=vectors * np.sign(vectors[np.arange(count), abs(vectors).argmax(axis=1)])[:, None],
            singular_values_=np.sqrt(squares),
            explained_variance_=squares / (self.n_samples_ - 1),
            explained_variance_ratio_=squares / (total or 1),
            noise_variance_=left / (rank - count) if count < rank else 0.0,
        )

    @property
    def _mean(self) -> np.ndarray:
        return unrounded(self, "mean_")

    @property
    def _components(self) -> np.ndarray:
        return unrounded(self, "components_")

    def _project(self, numbers: Numbers) -> np.ndarray:
        mean, components = self._mean, self._components
        if not len(components):
            numbers.check_finite(self.n_jobs)
            return np.empty((numbers.values.shape[0], 0))
        design = Design(numbers, 1, centre=mean, n_jobs=self.n_jobs, in_float32=_suits_float32(numbers))
        scores = design.times(np.column_stack([components, np.einsum("kj,j->k", components, design.origin - mean)]))
        if not np.isfinite(scores[0]).all():
            numbers.refuse_non_finite()
        return scores.T

    def _deviations(self) -> np.ndarray:
        variances = unrounded(self, "explained_variance_")
        return np.sqrt(variances * (variances > _NEGLIGIBLE * variances.max(initial=0)))

    def _model_variances(self, *, must_be_positive: bool) -> tuple[np.ndarray, float]:
        if not hasattr(self, "components_"):
            self._raise_not_fitted()
        noise = unrounded(self, "noise_variance_")
        variances = np.maximum(unrounded(self, "explained_variance_"), noise)
        least = noise if self.n_components_ < self.n_features_in_ else variances[-1]
        if must_be_positive and not least > _NEGLIGIBLE * variances.max(initial=0):
            raise ValueError("There is no likelihood, as some direction has no variance. Keep fewer components.")
        return variances, noise

    def _with_spectrum(self, values: np.ndarray, elsewhere: float) -> np.ndarray:
        matrix = allocate((self.n_features_in_,) * 2, np.float64, "Use components_ and explained_variance_ instead.")
        np.matmul(self._components.T * (values - elsewhere), self._components, out=matrix)
        matrix.flat[:: self.n_features_in_ + 1] += elsewhere
        return matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _suits_float32(numbers: Numbers) -> bool:
    """Only wide rows take long enough to multiply for it to matter, and their squares must be within its range."""
    values = numbers.values
    if sparse.issparse(values) or values.dtype != np.float32 or values.shape[1] < _FEWEST_IN_FLOAT32:
        return False
    return 1e-9 < abs(values[spread_rows(len(values), 16)]).max() < 1e9
