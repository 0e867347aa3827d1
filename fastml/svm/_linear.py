"""The linear SVM, in time linear in the rows."""

from dataclasses import field
from typing import Annotated, Any, Literal, Self

import numpy as np

from fastml._base.estimator import fits, with_parameters
from fastml._base.parameters import (
    Advice,
    ClassWeight,
    Count,
    InvalidParameterError,
    Jobs,
    Positive,
    RandomState,
    Verbose,
)
from fastml._base.progress import progress
from fastml._base.training import read_classification
from fastml._base.warnings import warn_unconverged
from fastml._convex.design import Design
from fastml._convex.hinge import Hinge, JointHinge
from fastml._convex.newton import Solution
from fastml.linear_model._base import _LinearClassifier


@with_parameters
class LinearSVC(_LinearClassifier):
    """Minimises a penalty plus C times the summed loss, for each class against the rest.

    Parameters
    ----------
    penalty, loss
        "l2" is |coef_|^2 / 2 and "l1" is |coef_|_1. The loss is "hinge", max(0, 1 - margin), or "squared_hinge".
        "l1" needs the squared hinge.
    C, class_weight
        The cost of errors; and a weight for each label, or "balanced".
    fit_intercept, intercept_scaling
        The intercept is the coefficient of a column that holds `intercept_scaling`, and is penalised like the others.
    multi_class
        "crammer_singer" fits all classes at once, by each row's hinge loss against its strongest rival. As in
        scikit-learn, the penalty is then "l2" and the loss "hinge", whatever those parameters say.
    tol, max_iter
        The fit ends within `tol` of the optimum, as a share of the objective, or after `max_iter` iterations.
    dual, random_state
        Change nothing: the method is chosen from the data, and reaches the same optimum.
    verbose, n_jobs
        A progress bar; and threads, where None uses every core.
    """

    penalty: Literal["l1", "l2"] = field(default="l2", kw_only=False)
    loss: Literal["hinge", "squared_hinge"] = field(default="squared_hinge", kw_only=False)
    dual: bool | Literal["auto"] = "auto"
    tol: Positive = 1e-4
    C: Annotated[Positive, Advice("For a hard margin, use SVC(kernel='linear', C=numpy.inf).")] = 1.0
    multi_class: Literal["ovr", "crammer_singer"] = "ovr"
    intercept_scaling: Positive = 1
    class_weight: ClassWeight = None
    verbose: Verbose = 0
    random_state: RandomState = None
    max_iter: Count = 1000
    n_jobs: Jobs = None

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn `coef_` and `intercept_`: a row for each class, or with two classes one for the second."""
        is_joint = self.multi_class == "crammer_singer"
        is_l1 = self.penalty == "l1" and not is_joint
        if is_l1 and self.loss == "hinge":
            raise InvalidParameterError("penalty='l1' is not supported with loss='hinge'. Use loss='squared_hinge'.")
        numbers, labels, weights, *_ = read_classification(self, X, y, sample_weight)
        bias = self.intercept_scaling * self.fit_intercept
        design = Design(numbers, bias, centre=False, n_jobs=self.n_jobs, merge=not is_l1)
        costs = self.C * (np.ones(len(labels)) if weights is None else weights)
        coefs, iterations, converged, _ = zip(*self._solve(design, labels, costs, is_joint, is_l1), strict=True)
        if not all(converged):
            warn_unconverged(self)
        by_class = np.vstack(coefs)
        self.coef_, intercepts = design.in_plain_terms(np.diff(by_class, axis=0) if len(by_class) == 2 else by_class)
        self.intercept_, self.n_iter_ = intercepts if self.fit_intercept else 0.0, max(iterations)
        return self

    def _solve(
        self, design: Design, labels: np.ndarray, costs: np.ndarray, is_joint: bool, is_l1: bool
    ) -> list[Solution]:
        """One problem for all the classes; or one for each against the rest, of which two classes need only one."""
        classes, solutions = np.arange(len(self.classes_)), []
        positives = [classes] if is_joint else classes[int(len(classes) == 2) :]
        is_squared = self.loss == "squared_hinge" and not is_joint
        with progress("Solving", len(positives), "problem", shown=bool(self.verbose)) as advance:
            for positive in positives:
                signs = np.where(labels == np.reshape(positive, (-1, 1)), 1.0, -1.0)
                problem = (JointHinge if is_joint else Hinge)(design, signs, costs, is_squared)
                solutions.append((problem.solve_l1 if is_l1 else problem.solve_l2)(self.tol, self.max_iter))
                advance()
        return solutions
