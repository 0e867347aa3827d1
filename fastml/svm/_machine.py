"""What SVC and SVR share: the kernel's parameters, and the support vectors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from fastml._base.estimator import Estimator, with_parameters
from fastml._base.moments import Moments
from fastml._base.numbers import read_matrix_for
from fastml._base.parameters import Count, Finite, Jobs, NonNegative, Positive, Verbose
from fastml._base.sampling import middle_row
from fastml._base.training import Training
from fastml._convex.prediction import predict_linear
from fastml._native.common.magnitude import largest_magnitude
from fastml._space.metric import LARGEST_VALUE, Metric
from fastml._space.search import stays_sparse
from fastml.svm._expansion import Expansion
from fastml.svm._solver import Settings

KERNEL_PARAMETERS = """
    kernel
        "linear", "poly", "rbf" or "sigmoid", as in fastml.metrics.pairwise_kernels; "precomputed", where X holds the
        kernel to the training rows; or a function from two matrices of rows to their kernel.
    gamma, degree, coef0
        The kernel's. gamma="scale" is 1 / (n_features * X.var()), and "auto" is 1 / n_features.
    tol, max_iter
        The fit ends when the optimality conditions hold within `tol`, or after `max_iter` steps. With -1 it gives up,
        with a warning, only after ten million steps or a thousand for each row.
    shrinking, cache_size
        These change only the speed. The cache, in MB, holds rows of the kernel when they are costly to compute.
    verbose, n_jobs
        A progress bar; and threads, where None uses every core.
    """
UNCONVERGED = "Scale the columns, lower C, or raise tol or max_iter."
_FLOAT32_ERROR = 2e-7


@with_parameters
class _Machine(Estimator):
    kernel: Literal["linear", "poly", "rbf", "sigmoid", "precomputed"] | Callable = "rbf"
    degree: Count = 3
    gamma: Literal["scale", "auto"] | NonNegative = "scale"
    coef0: Finite = 0.0
    tol: Positive = 1e-3
    shrinking: bool = True
    cache_size: Positive = 200
    verbose: Verbose = False
    max_iter: Count | Literal[-1] = -1
    n_jobs: Jobs = None
    _learned = ("_normals",)

    @property
    def coef_(self) -> Any:
        """The normal w of each separating plane, for the linear kernel. Like `dual_coef_`, it is sparse if X was."""
        if self.kernel != "linear" or not hasattr(self, "_normals"):
            raise AttributeError("coef_ is only available once a model with the linear kernel is fitted.")
        if sparse.issparse(self.dual_coef_):
            return sparse.csr_matrix(self._normals)
        normals = self._normals.view()
        normals.flags.writeable = False  # a change would contradict dual_coef_
        return normals

    @property
    def _settings(self) -> Settings:
        return Settings(self.tol, self.max_iter, self.shrinking)

    def _prepare(self, training: Training, largest_cost: float) -> tuple[Expansion, Any, np.ndarray]:
        """The kernel, X as the solver takes it, and the origin that was subtracted from that."""
        values = training.numbers.values
        largest = training.numbers.check_finite(self.n_jobs)
        if largest > LARGEST_VALUE:
            training.numbers.refuse_non_finite()
        origin = np.zeros(values.shape[1])
        if self.kernel == "precomputed":
            return Expansion(self.kernel, 0, 0, 0), self._square_kernel(training), origin
        if sparse.issparse(values):
            keeps_form = callable(self.kernel) or stays_sparse(values, Metric("euclidean"))
            values = sparse.csr_matrix(values, dtype=np.float64).sorted_indices() if keeps_form else values.toarray()
        expansion = Expansion(self.kernel, self._gamma_for(values), self.coef0, self.degree)
        if callable(self.kernel) or sparse.issparse(values):
            return expansion, values, origin
        # float32 is twice as quick, and serves when its errors, summed over the rows, stay within the tolerance.
        is_enough = self.kernel == "rbf" and _FLOAT32_ERROR * largest_cost * len(values) ** 0.5 < self.tol
        may_narrow = is_enough and 1e-9 < largest < 1e15 and expansion.gamma < 1e30 and len(values) > 1000
        return expansion, *self._dense_points(values, expansion.gamma, may_narrow=may_narrow)

    def _dense_points(self, values: np.ndarray, gamma: float, *, may_narrow: bool) -> tuple[np.ndarray, np.ndarray]:
        """And their origin. An offset costs digits in products or in rounding to float32, but not in differences."""
        origin = np.zeros(values.shape[1])
        if may_narrow and values.dtype == np.float32:
            return np.ascontiguousarray(values), origin
        if may_narrow:
            middle = middle_row(values)
            points = np.subtract(values, middle, np.empty(values.shape, np.float32), casting="same_kind")
            if gamma * largest_magnitude(points) ** 2 < 1e3:
                return points, middle
        if self.kernel != "linear":
            return np.ascontiguousarray(values, np.float64), origin
        origin = middle_row(values)
        return np.subtract(values, origin, order="C"), origin

    def _gamma_for(self, values: Any) -> float:
        if self.gamma != "scale":
            return 1 / values.shape[1] if self.gamma == "auto" else float(self.gamma)
        moments = Moments.of(values, None, self.n_jobs)
        variance = moments.variance.mean() + moments.mean.var()
        return 1 / (values.shape[1] * variance) if variance > 0 else 1.0

    def _square_kernel(self, training: Training) -> np.ndarray:
        values = training.numbers.values
        if sparse.issparse(values):
            raise TypeError("A precomputed kernel cannot be sparse. Convert it with .toarray().")
        if values.shape[1] != training.n_given:
            raise ValueError(f"Precomputed matrix must be a square matrix. Got {training.n_given} x {values.shape[1]}.")
        return values if training.rows is None else values[:, training.rows]

    def _keep_support(
        self, training: Training, expansion: Expansion, support: np.ndarray, sizes: Any, coefs: Any
    ) -> None:
        values = training.numbers.values
        self.support_ = (support if training.rows is None else training.rows[support]).astype(np.int32)
        self.n_support_ = np.array(sizes, np.int32)
        self.dual_coef_ = sparse.csr_matrix(coefs) if sparse.issparse(values) else coefs
        self.shape_fit_ = (training.n_given, values.shape[1])
        if self.kernel == "precomputed":
            self.support_vectors_, points = np.zeros((0, 0)), self.support_
        elif sparse.issparse(values):
            self.support_vectors_ = points = sparse.csr_matrix(values, dtype=np.float64)[support].sorted_indices()
            if not callable(self.kernel) and not stays_sparse(values, Metric("euclidean")):
                points = points.toarray()
        else:
            self.support_vectors_ = points = np.ascontiguousarray(values[support], np.float64)
        self._expansion = replace(expansion, points=points, ends=np.cumsum([0, *sizes]), coefs=coefs)

    def _is_sound(self) -> bool:
        return not hasattr(self, "_expansion") or self._expansion.points.shape[1:] in [(), (self.n_features_in_,)]

    def _keep_normals(self, normals: np.ndarray, origin: np.ndarray) -> None:
        self._normals: np.ndarray = normals
        self.intercept_: np.ndarray = self.intercept_ - normals @ origin

    def _decide(self, X: Any, combine: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        """Blocks of rows, with a column for each intercept. `combine` turns the sums into a row for each."""
        numbers = read_matrix_for(self, X)
        if self._expansion.name == "linear":
            yield predict_linear(numbers, self._normals, self.intercept_)
            return
        numbers.check_finite(self.n_jobs)
        for sums in self._expansion.sums(numbers.values, self.n_jobs):
            if not np.isfinite(sums).all():
                raise ValueError("The kernel's values are not finite for these rows, which are too large for it.")
            yield combine(sums).T + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
