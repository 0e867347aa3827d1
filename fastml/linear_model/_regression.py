"""Least squares, plain and penalised."""

from dataclasses import field
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin

from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import Fraction, InvalidParameterError, Jobs, NonNegative, PositiveCount, RandomState
from fastml._base.rounding import set_rounded
from fastml._base.targets import read_numbers
from fastml._base.training import read_regression
from fastml._base.warnings import warn_unconverged
from fastml._convex.lasso import Settings, solve_lasso
from fastml._convex.ridge import Fit, singular_values, solve_ridge
from fastml._convex.squares import Squares
from fastml.linear_model._base import _Linear, warm_coefs
from fastml.metrics._scoring import Regressor

_SHARED_PARAMETERS = """
    fit_intercept
        False makes the model pass through the origin.
    positive
        Keeps the coefficients from being negative.
    copy_X
        Changes nothing: X is never modified.
    n_jobs
        Threads; None uses every core.
    """
_MOST_POSITIVE_SWEEPS = 15_000


@with_parameters
class _Regression(MultiOutputMixin, Regressor, _Linear):
    copy_X: bool = True
    positive: bool = False
    n_jobs: Jobs = None

    def predict(self: Any, X: Any) -> np.ndarray:
        """X @ coef_.T + intercept_."""
        predictions, dtype = self._margins(X)
        return (predictions[:, 0] if np.ndim(self.coef_) == 1 else predictions).astype(dtype, copy=False)

    def _pose(self, X: Any, y: Any, sample_weight: Any) -> Squares:
        numbers, targets, weights, *_ = read_regression(self, X, y, sample_weight, mapped=True)
        return Squares(numbers, targets, weights, self.fit_intercept, self.n_jobs)

    def _solve(self, problem: Squares, alpha: float, tolerance: float, most_iterations: int | None) -> Fit:
        if self.positive:
            settings = Settings(0, alpha, True, tolerance / 100, most_iterations or _MOST_POSITIVE_SWEEPS)
            starts = np.zeros((len(problem.targets), problem.width))
            outputs = [solve_lasso(problem, output, start, settings) for output, start in enumerate(starts)]
            coefs, sweeps, converged, _ = map(np.array, zip(*outputs, strict=True))
            fit = Fit(coefs, iterations=sweeps, converged=all(converged))
        else:
            fit = solve_ridge(problem, alpha, tolerance, most_iterations)
        if not fit.converged:
            warn_unconverged(self, "Raise tol, or scale the columns.")
        return fit

    def _keep(self, problem: Squares, coefs: np.ndarray, y: Any, *, keeps_column: bool = False) -> None:
        """As in scikit-learn, a lone column of y leaves coef_ flat in all but LinearRegression."""
        coefs, intercepts = problem.in_plain_terms(coefs)
        given = y if sparse.issparse(y) else np.asarray(y)
        is_flat = given.ndim < 2
        set_rounded(
            self,
            problem.design.dtype if given.dtype == np.float32 else float,  # predictions need all the digits of y
            coef_=coefs[0] if is_flat or (len(coefs) == 1 and not keeps_column) else coefs,
            intercept_=0.0 if not self.fit_intercept else intercepts[0] if is_flat else intercepts,
        )


@with_parameters
class LinearRegression(_Regression):
    __doc__ = f"""Ordinary least squares, for one target or several.

    It solves the normal equations from one pass over the rows, and turns to refinement or QR when their conditioning
    calls for it. No column is dropped for its scale. Dependent columns give the shortest of the equally good answers.
    `rank_` and `singular_` describe the centred X, unless the fit was iterative.

    Parameters
    ----------
    tol
        For an iterative fit: under `positive`, or on sparse rows of over 1,200 columns.{_SHARED_PARAMETERS}"""

    tol: NonNegative = 1e-6

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn `coef_` and `intercept_`. y may have a column for each of several targets."""
        problem = self._pose(X, y, sample_weight)
        fit = self._solve(problem, 0, self.tol, None)
        self._keep(problem, fit.coefs, y, keeps_column=True)
        if fit.gram is not None:
            self.rank_, self.singular_ = fit.rank, singular_values(fit.gram)[: min(problem.total_rows, problem.width)]
        return self


@with_parameters
class Ridge(_Regression):
    __doc__ = f"""Minimises the sum of squared errors plus alpha |coef_|^2, as accurately as LinearRegression.

    Parameters
    ----------
    alpha
        One value, or one for each target.
    tol, max_iter
        For an iterative fit: under `positive`, or on sparse rows of over 1,200 columns.
    solver, random_state
        Change nothing: the method is chosen from the data, and draws nothing.{_SHARED_PARAMETERS}"""

    alpha: NonNegative | np.ndarray | list | tuple = field(default=1.0, kw_only=False)
    tol: NonNegative = 1e-4
    max_iter: PositiveCount | None = None
    solver: Literal["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"] = "auto"
    random_state: RandomState = None

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn `coef_` and `intercept_`. y may have a column for each of several targets."""
        problem = self._pose(X, y, sample_weight)
        alphas = self._alphas(len(problem.targets))
        coefs, iterations = np.empty((len(alphas), problem.width)), np.ones(len(alphas), int)
        for alpha in set(alphas.tolist()):
            fit, chosen = self._solve(problem, alpha, self.tol, self.max_iter), alphas == alpha
            coefs[chosen] = fit.coefs[chosen]
            if fit.iterations is not None:
                iterations[chosen] = fit.iterations[chosen]
        self.n_iter_, self.solver_ = iterations, "lsqr" if fit.iterations is not None else "cholesky"
        self._keep(problem, coefs, y)
        return self

    def _alphas(self, n_outputs: int) -> np.ndarray:
        alphas = read_numbers(self.alpha, "alpha", np.size(self.alpha))
        if len(alphas) not in (1, n_outputs) or alphas.min() < 0:
            raise InvalidParameterError(
                f"alpha must be one value or one for each of the {n_outputs} targets, none negative. Got {self.alpha}."
            )
        return np.broadcast_to(alphas, n_outputs)


_SPARSE_PARAMETERS = f"""
    tol, max_iter
        The fit ends when no coefficient would move the predictions by tol / 100 of the target's spread, or after
        `max_iter` sweeps over the coefficients.
    warm_start
        Start from the last fit's coefficients.
    precompute, selection, random_state
        Change nothing: the method is chosen from the data, and reaches the same optimum.{_SHARED_PARAMETERS}"""


@with_parameters
class _SparseRegression(_Regression):
    alpha: NonNegative = field(default=1.0, kw_only=False)
    precompute: bool | np.ndarray = False
    max_iter: PositiveCount = 1000
    tol: NonNegative = 1e-4
    warm_start: bool = False
    random_state: RandomState = None
    selection: Literal["cyclic", "random"] = "cyclic"

    @fits
    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
        """Learn `coef_` and `intercept_` for each column of y. X is checked whatever `check_input` says."""
        problem = self._pose(X, y, sample_weight)
        starts = warm_coefs(self, (len(problem.targets), problem.width))
        strength = self.alpha * problem.total_weight
        l1, l2 = strength * self.l1_ratio, strength * (1 - self.l1_ratio)
        settings = Settings(l1, l2, self.positive, self.tol, self.max_iter)
        outputs = [solve_lasso(problem, output, start, settings) for output, start in enumerate(starts)]
        coefs, sweeps, converged, gaps = zip(*outputs, strict=True)
        if not all(converged):
            warn_unconverged(self)
        self._keep(problem, np.array(coefs), y)
        self.n_iter_ = sweeps[0] if len(outputs) == 1 else list(sweeps)
        self.dual_gap_ = np.squeeze(gaps)[()] / problem.total_weight
        return self

    @property
    def sparse_coef_(self: Any) -> sparse.csr_matrix:
        """`coef_` as a CSR matrix."""
        return sparse.csr_matrix(self.coef_)


@with_parameters
class ElasticNet(_SparseRegression):
    __doc__ = f"""Minimises half the mean squared error + alpha (l1_ratio |coef_|_1 + (1 - l1_ratio) |coef_|^2 / 2).

    Parameters
    ----------
    alpha, l1_ratio
        The strength of the penalty, and the share of it that sets coefficients to zero.{_SPARSE_PARAMETERS}"""

    l1_ratio: Fraction = 0.5


@with_parameters
class Lasso(_SparseRegression):
    __doc__ = f"""Minimises half the mean squared error + alpha |coef_|_1.

    Parameters
    ----------
    alpha
        The strength of the penalty.{_SPARSE_PARAMETERS}"""

    l1_ratio = 1.0
