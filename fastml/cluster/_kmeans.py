"""k-means."""

from collections.abc import Callable
from dataclasses import field
from functools import partial, reduce
from typing import Annotated, Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastml._base.entries import dense
from fastml._base.estimator import Estimator, fits, with_parameters
from fastml._base.mapped import MappedRows
from fastml._base.moments import Moments
from fastml._base.numbers import Numbers, read_matrix, read_matrix_for
from fastml._base.parameters import (
    ArrayLike,
    InvalidParameterError,
    Jobs,
    NonNegative,
    PositiveCount,
    RandomState,
    Range,
    Verbose,
    check_value,
    draw_seed,
)
from fastml._base.peers import peers
from fastml._base.progress import progress
from fastml._base.rounding import set_rounded, unrounded
from fastml._base.targets import read_weights
from fastml._base.threads import team_for
from fastml._base.training import read_unlabelled
from fastml._base.warnings import warn
from fastml._native.cluster.seeding import MOST_AT_ONCE
from fastml._native.common.team import Team
from fastml._native.distances.few_centres import MOST_CENTRES, FewCentres
from fastml._space.matrices import Pairing
from fastml._space.metric import Metric
from fastml._space.search import stays_sparse
from fastml.cluster._lloyd import cluster_sizes, run_lloyd, weighted_total
from fastml.cluster._members import members_of
from fastml.cluster._seeding import greedy_seeds, random_seeds

_EUCLIDEAN = Metric("euclidean")
_FEWEST_GRIDDED = 256  # rows
_SAFE_SQUARE = 1e290


@with_parameters
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Finds centres that make the summed squared distance to the nearest one, `inertia_`, small.

    From a given start the result is that of Lloyd's algorithm. An empty cluster takes the worst-served point.

    Parameters
    ----------
    n_clusters
        The number of centres.
    init, n_init, random_state
        The start: "k-means++", "random" rows, an array of centres, or a function of (X, n_clusters, random_state). The
        best of `n_init` runs is kept. "auto" means ten for "random" or a function, and otherwise one.
    max_iter, tol
        A run ends when no point moves, when the centres' squared shifts sum to `tol` times the columns' mean variance,
        or after `max_iter` steps.
    algorithm, copy_x
        Change nothing: bounds always skip what they can, and X is never modified.
    verbose, n_jobs
        A progress bar; and threads, where None uses every core.
    """

    n_clusters: PositiveCount = field(default=8, kw_only=False)
    init: Literal["k-means++", "random"] | Callable | ArrayLike = "k-means++"
    n_init: PositiveCount | Literal["auto"] = "auto"
    max_iter: PositiveCount = 300
    tol: NonNegative = 1e-4
    verbose: Verbose = 0
    random_state: RandomState = None
    copy_x: bool = True
    algorithm: Literal["lloyd", "elkan"] = "lloyd"
    n_jobs: Jobs = None

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find `cluster_centers_` and each row's `labels_`. y is ignored."""
        everything, (numbers, _, weights, kept, *_) = read_unlabelled(self, X, sample_weight, mapped=True)
        largest, points = self._check_rows(everything), _points_of(numbers, self.n_jobs)
        _check_enough(peers().sum(points.shape[0]), self.n_clusters)
        team, random = self._team(points), np.random.default_rng(peers().gather(draw_seed(self.random_state))[0])
        tolerance = self.tol and self.tol * self._mean_variance(points, weights)
        starts = [self._start(points, largest, weights, random, team) for _ in range(self._count_runs())]
        members, total = members_of(points, weights, self.n_clusters, team), len(starts) * self.max_iter
        with progress("Lloyd steps", total, "step", shown=bool(self.verbose), may_end_early=True) as advance:
            runs = (run_lloyd(members, start, self.max_iter, tolerance, advance) for start in starts)
            self.inertia_, centres, self.labels_, self.n_iter_ = min(runs, key=lambda run: run.inertia)
        set_rounded(self, np.result_type(*set(peers().gather(numbers.values.dtype))), cluster_centers_=centres)
        self._n_features_out = self.n_clusters
        if (found := np.count_nonzero(cluster_sizes(self.labels_, self.n_clusters))) < self.n_clusters:
            warn(
                f"Number of distinct clusters ({found}) found smaller than n_clusters ({self.n_clusters}). "
                "Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )
        if kept is not None:
            self.labels_ = self._nearest(everything, with_distances=False)[0]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The first of each row's nearest centres."""
        return self._nearest(read_matrix_for(self, X, mapped=True), with_distances=False)[0]

    def transform(self, X: Any) -> np.ndarray:
        """The distance to each centre."""
        numbers, centres = read_matrix_for(self, X), self._centres
        largest = max(_EUCLIDEAN.check(numbers, self.n_jobs, is_query=True), float(abs(centres).max()))
        distances = Pairing(numbers.values, centres, largest, self.n_jobs).distances(_EUCLIDEAN)
        return distances.astype(numbers.values.dtype, copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows."""
        numbers = read_matrix_for(self, X, mapped=True)
        weights = read_weights(sample_weight, numbers.values.shape[0])
        return -weighted_total(self._nearest(numbers, with_distances=True)[1], weights)

    @property
    def _centres(self) -> np.ndarray:
        centres = np.ascontiguousarray(unrounded(self, "cluster_centers_"), np.float64)
        if centres.shape[1:] != (self.n_features_in_,) or not len(centres):
            raise ValueError(f"cluster_centers_ needs rows of {self.n_features_in_} values. Got shape {centres.shape}.")
        _EUCLIDEAN.check(Numbers(centres, title="cluster_centers_"), 1, is_query=True)
        return centres

    def _nearest(self, numbers: Numbers, *, with_distances: bool) -> tuple[np.ndarray, Any]:
        """Each row's label, and its squared distance."""
        points, centres = _points_of(numbers, self.n_jobs), self._centres
        if isinstance(points, np.ndarray) and (len(centres) <= MOST_CENTRES or len(points) < _FEWEST_GRIDDED):
            labels, squares = FewCentres(points, centres, self._team(points)).nearest()
            if not squares.max() < _SAFE_SQUARE:  # which saves a pass over the rows
                _EUCLIDEAN.check(numbers, self.n_jobs, is_query=True)
            return labels, squares
        _EUCLIDEAN.check(numbers, self.n_jobs, is_query=True)
        members = members_of(points, None, len(centres), self._team(points))
        members.assign(centres, np.zeros(members.k))
        return members.labels, members.squared_distances(centres) if with_distances else None

    def _check_rows(self, numbers: Numbers) -> float:
        """Returns the largest magnitude on any peer. Only that can be too small."""
        largest = max(peers().gather(numbers.check_finite(self.n_jobs)))
        return _EUCLIDEAN.check(Numbers(np.array([[largest]])), 1)

    def _mean_variance(self, points: Any, weights: np.ndarray | None) -> float:
        return peers().combine(Moments.of(points, weights, self.n_jobs), partial(reduce, Moments.merge)).variance.mean()

    def _team(self, points: Any) -> Team:
        return team_for(self.n_jobs, points.size * (1 + self.n_clusters / 16))

    def _count_runs(self) -> int:
        if not (isinstance(self.init, str) or callable(self.init)):
            return 1  # every run would be the same
        return self.n_init if self.n_init != "auto" else 1 if self.init == "k-means++" else 10

    def _start(self, points: Any, largest: float, weights: Any, random: np.random.Generator, team: Team) -> np.ndarray:
        if callable(self.init):
            if peers().size > 1:
                raise InvalidParameterError("A function as init cannot see distributed rows. Pass the centres instead.")
            rows = points[:] if isinstance(points, MappedRows) else points
            centres = self.init(rows, self.n_clusters, random_state=np.random.RandomState(random.integers(2**32)))
        elif not isinstance(self.init, str):
            centres = self.init
        elif self.init == "random":
            centres = random_seeds(points, weights, self.n_clusters, random)
        else:
            centres = greedy_seeds(points, largest, weights, self.n_clusters, None, random, team)[0]
        given = read_matrix(dense(centres, "init"), "init")
        if given.values.shape != (expected := (self.n_clusters, points.shape[1])):
            raise ValueError(f"The shape of the initial centers (init) must be {expected}. Got {given.values.shape}.")
        _EUCLIDEAN.check(given, 1, is_query=True)
        return np.array(given.values, np.float64, order="C")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: RandomState = None,
    n_local_trials: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """(centres, their rows), by greedy k-means++.

    Each is the best of `n_local_trials` candidates: by default 2 + log(n_clusters), and at most 24. `x_squared_norms`
    is not needed.
    """
    check_value("n_clusters", n_clusters, PositiveCount)
    check_value("n_local_trials", n_local_trials, Annotated[int, Range(1, MOST_AT_ONCE, "[]")] | None)
    check_value("random_state", random_state, RandomState)
    numbers = read_matrix(X)
    largest, points = _EUCLIDEAN.check(numbers, None), _points_of(numbers, None)
    _check_enough(points.shape[0], n_clusters)
    weights, random = read_weights(sample_weight, points.shape[0]), np.random.default_rng(draw_seed(random_state))
    return greedy_seeds(points, largest, weights, n_clusters, n_local_trials, random, team_for(None, points.size))


def _check_enough(n_rows: int, n_clusters: int) -> None:
    if n_rows < n_clusters:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")


def _points_of(numbers: Numbers, n_jobs: int | None) -> Any:
    values = numbers.values
    if isinstance(values, MappedRows):
        return values
    if stays_sparse(values, _EUCLIDEAN):
        return values.tocsr()
    return _EUCLIDEAN.coordinates(values, n_jobs, compressed=False)
