"""Logistic regression."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from scipy import special

from fastml._base.estimator import fits, with_parameters
from fastml._base.numbers import Numbers
from fastml._base.parameters import (
    Advice,
    ClassWeight,
    Cost,
    Count,
    Fraction,
    Jobs,
    NonNegative,
    RandomState,
    Range,
    Verbose,
)
from fastml._base.peers import peers
from fastml._base.progress import progress
from fastml._base.rounding import set_rounded, unrounded
from fastml._base.sampling import spread_rows
from fastml._base.training import read_classification
from fastml._base.warnings import warn_unconverged
from fastml._convex.design import Design
from fastml._convex.newton import Objective
from fastml._native.linear.losses import Logistic, Softmax, probabilities
from fastml.linear_model._base import _LinearClassifier, warm_coefs

_NeverPenalised = Annotated[float, Range(1), Advice("The intercept is never penalised, so it needs no scaling.")]
_SEPARATED = 1e-9
_SAMPLING, _ROUGH_STEPS = 16, 6


@with_parameters
class LogisticRegression(_LinearClassifier):
    """Minimises C times the summed log loss + l1_ratio |coef_|_1 + (1 - l1_ratio) |coef_|^2 / 2.

    More than two classes share one multinomial model. Newton's method reaches the optimum whatever the columns' scales
    and offsets, though the penalty itself still depends on the scales.

    Parameters
    ----------
    C
        Larger values penalise less, and `numpy.inf` not at all.
    l1_ratio
        0 for the L2 penalty, 1 for L1, and between them the elastic net.
    fit_intercept, intercept_scaling
        The intercept is never penalised, which is all that a larger `intercept_scaling` could bring about.
    class_weight
        A weight for each label, or "balanced".
    tol, max_iter
        The fit ends after a step that lowers the objective by less than tol / 10 of it, or after `max_iter` steps.
    warm_start
        Start from the last fit.
    solver, dual, random_state
        The method is chosen from the data, and draws nothing. But as in scikit-learn, "liblinear" gives float64
        results for float32 X.
    verbose, n_jobs
        A progress bar; and threads, where None uses every core.
    """

    _replacements: ClassVar = {"penalty": "Write l1_ratio=0 for 'l2', l1_ratio=1 for 'l1', or C=numpy.inf for None."}

    C: Cost = 1.0
    l1_ratio: Fraction = 0.0
    dual: bool = False
    tol: NonNegative = 1e-4
    intercept_scaling: _NeverPenalised = 1
    class_weight: ClassWeight = None
    random_state: RandomState = None
    solver: Literal["auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"] = "lbfgs"
    max_iter: Count = 100
    verbose: Verbose = 0
    warm_start: bool = False
    n_jobs: Jobs = None

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn `coef_` and `intercept_`: a row for each class, or with two classes one for the second."""
        numbers, labels, weights, *_ = read_classification(self, X, y, sample_weight, mapped=True)
        weights = np.ones(len(labels)) if weights is None else weights
        objective = self._pose(numbers, labels, weights)
        design, start = objective.design, self._start(objective.design, labels, weights)
        with progress("Newton steps", self.max_iter, "step", shown=bool(self.verbose), may_end_early=True) as advance:
            solution = objective.minimise(start, self.tol, self.max_iter, advance)
        if math.isinf(self.C) and solution.objective < _SEPARATED * peers().sum(weights.sum()):
            warn_unconverged(self, "The classes are separable, so with C=inf there is no optimum. Use a finite C.")
        elif not solution.converged:
            warn_unconverged(self)
        coefs, intercepts = design.in_plain_terms(solution.coefs)
        if len(start) > 1:  # adding the same to every class changes no probability
            intercepts -= intercepts.mean()
            coefs -= 0 if objective.l1 is not None else coefs.mean(axis=0)
        set_rounded(self, float if self.solver == "liblinear" else design.dtype, coef_=coefs, intercept_=intercepts)
        self.n_iter_ = np.array([solution.iterations], np.int32)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        margins, dtype = self._margins(X)
        return probabilities(margins.T).astype(dtype, copy=False)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`, which stay finite where that rounds to zero."""
        margins, dtype = self._margins(X)
        logs = special.log_expit(margins * [-1, 1]) if margins.shape[1] == 1 else special.log_softmax(margins, axis=1)
        return logs.astype(dtype, copy=False)

    def _pose(self, numbers: Numbers, labels: np.ndarray, weights: np.ndarray) -> Objective:
        has_l1, is_binary = self.l1_ratio > 0 and math.isfinite(self.C), len(self.classes_) == 2
        design = Design(
            numbers,
            self.fit_intercept,
            centre=bool(self.fit_intercept),
            n_jobs=self.n_jobs,
            merge=not has_l1,
            peers=peers(),
        )
        loss = Logistic(2.0 * labels - 1, weights) if is_binary else Softmax(labels.astype(float), weights)
        strengths = np.full((1 if is_binary else len(self.classes_), design.width), 1 / self.C)
        strengths[:, -1] = 0
        l1 = strengths * self.l1_ratio if has_l1 else None
        return Objective(design, loss, strengths * (1 - self.l1_ratio), l1, is_smooth=True)

    def _start(self, design: Design, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The last fit; or a rough fit to a sample of a tall table; or just the classes' shares."""
        priors = np.log(peers().sum(np.bincount(labels, weights, len(self.classes_))))
        priors = priors[1:] - priors[0] if len(priors) == 2 else priors - priors.mean()
        if hasattr(self, "coef_"):
            coefs = warm_coefs(self, (len(priors), self.n_features_in_))
            return design.from_plain_terms(coefs, unrounded(self, "intercept_"))
        start = np.zeros((len(priors), design.width))
        if not self.max_iter:  # nothing is to be learned, not even the shares
            return start
        start[:, -1] = priors * self.fit_intercept
        if design.is_sparse or design.share.total < max(20_000, 20 * _SAMPLING * design.width):
            return start
        rows = design.share.own(np.sort(spread_rows(design.share.total, design.share.total // _SAMPLING)))
        rows, factor = (rows, _SAMPLING) if len(rows) else (np.arange(1), 0)  # a peer cannot do without rows
        sampled = design.numbers._replace(values=design.values).take(rows)
        sample = self._pose(sampled, labels[rows], weights[rows] * factor)
        rough = sample.minimise(start, 0.1, min(self.max_iter, _ROUGH_STEPS)).coefs
        return design.from_plain_terms(*sample.design.in_plain_terms(rough))
