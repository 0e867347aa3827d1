"""t-distributed stochastic neighbour embedding (van der Maaten and Hinton, 2008)."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._base.estimator import Estimator, fits, with_parameters
from fastml._base.memory import check_room
from fastml._base.names import record_columns
from fastml._base.numbers import Numbers, read_matrix, read_matrix_for
from fastml._base.parameters import (
    Advice,
    ArrayLike,
    Fraction,
    InvalidParameterError,
    Jobs,
    NonNegative,
    Positive,
    RandomState,
    Range,
    Verbose,
    check_value,
    draw_seed,
)
from fastml._base.progress import Advance, progress
from fastml._base.state import Part
from fastml._base.threads import team_for
from fastml._native.tsne.placement import PADDING, place
from fastml._native.tsne.repulsion import fit_cells
from fastml._space.matrices import even_blocks
from fastml._space.metric import MetricChoice
from fastml.decomposition import PCA
from fastml.manifold._affinities import conditional_affinities, joint_affinities
from fastml.manifold._schedule import WIDEST_MAP, Schedule, Stage
from fastml.neighbors._points import Points

_EXAGGERATED_STEPS = 250
_START_SCALE = 1e-4
_MOST_ALL_PAIRS = 500
_PLACING_PERPLEXITY = 5.0


@dataclass(frozen=True, eq=False)
class Map(Part, saved_name="map"):
    positions: np.ndarray
    angle: float

    def _is_sound(self) -> bool:
        positions = self.positions
        is_map = positions.shape[1:] in [(1,), (2,), (3,)] and float(abs(positions).max()) < WIDEST_MAP
        return is_map and 0 <= self.angle <= 1

    @cached_property
    def cells(self) -> Any:
        return fit_cells(np.array(self.positions), self.angle)


@with_parameters
class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Draws a map in which each row stays near its neighbours. Distances between far-apart clusters mean little.

    The model keeps X itself, for `transform`.

    Parameters
    ----------
    n_components
        The map's dimensions: 1, 2 or 3.
    perplexity
        About how many neighbours each row attends to. It must be below the number of rows.
    early_exaggeration, learning_rate
        The first 250 steps multiply the attraction by the former. "auto" is n / early_exaggeration / 4, or at least 50.
    max_iter, n_iter_without_progress, min_grad_norm
        The descent ends after this many steps, after this many without a lower divergence, or at this small a gradient.
    metric, metric_params
        As in fastml.neighbors.NearestNeighbors.
    init, random_state
        The start: "pca", "random", or an array of positions.
    method, angle
        "exact" takes every pair of rows, in quadratic time and memory. "barnes_hut" keeps the affinities of the nearest
        3 * perplexity rows, and past 500 rows lets a cell repel as one mass when it spans at most `angle`.
    verbose, n_jobs
        A progress bar; and threads, where None uses every core.
    """

    n_components: Annotated[int, Range(1, 3, "[]"), Advice("For more, use PCA.")] = field(default=2, kw_only=False)
    perplexity: Positive = 30.0
    early_exaggeration: Annotated[float, Range(1)] = 12.0
    learning_rate: Positive | Literal["auto"] = "auto"
    max_iter: Annotated[int, Range(_EXAGGERATED_STEPS)] = 1000
    n_iter_without_progress: Annotated[int, Range(-1)] = 300
    min_grad_norm: NonNegative = 1e-7
    metric: MetricChoice = "euclidean"
    metric_params: dict | None = None
    init: Literal["pca", "random"] | ArrayLike = "pca"
    verbose: Verbose = 0
    random_state: RandomState = None
    method: Literal["barnes_hut", "exact"] = "barnes_hut"
    angle: Fraction = 0.5
    n_jobs: Jobs = None

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the map, and keep it as `embedding_`."""
        numbers = read_matrix(X)
        count = numbers.values.shape[0]
        if self.perplexity >= count or count < 2:
            raise ValueError(f"perplexity ({self.perplexity}) must be less than n_samples, and n_samples = {count}.")
        k = count - 1 if self.method == "exact" else min(count - 1, int(3 * self.perplexity + 1))
        check_room(48 * count * k, "The affinities", "Use method='barnes_hut' and a moderate perplexity.")
        search = {"metric": self.metric, "p": None, "options": self.metric_params, "n_jobs": self.n_jobs}
        self._points = Points.indexed(numbers, algorithm="auto", leaf_size=32, k=k, **search)
        record_columns(self, numbers.values.shape[1], numbers.names)
        is_auto = isinstance(self.learning_rate, str)
        self.learning_rate_: Any = max(count / self.early_exaggeration / 4, 50) if is_auto else self.learning_rate
        angle = 0 if self.method == "exact" or count <= _MOST_ALL_PAIRS else self.angle
        with progress("t-SNE", self.max_iter, "step", shown=bool(self.verbose), may_end_early=True) as advance:
            start = self._start(numbers)
            affinities = joint_affinities(self._points.searcher, k, self.perplexity, self.n_jobs)
            self.embedding_: np.ndarray = self._descend(start, affinities, angle, advance)
        self._map, self._n_features_out = Map(self.embedding_.copy(), angle), self.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def transform(self, X: Any) -> np.ndarray:
        """Place each row in the fitted map on its own. A training row gets its fitted position, or its first copy's."""
        numbers = read_matrix_for(self, X)
        check_value("perplexity", self.perplexity, Positive)
        positions, perplexity = self._map.positions, min(self.perplexity, _PLACING_PERPLEXITY)
        k = min(len(positions), int(3 * perplexity + 1))
        neighbours, affinities, is_known = conditional_affinities(
            self._points.searcher, numbers, k, perplexity, self.n_jobs
        )
        placed, padding = positions[neighbours[:, 0]], [(0, 0), (0, -k % PADDING)]
        neighbours, affinities = np.pad(neighbours[~is_known], padding), np.pad(affinities[~is_known], padding)
        moved, team, cells = placed[~is_known], team_for(self.n_jobs, 10_000 * len(neighbours)), self._map.cells
        if len(moved):
            blocks = even_blocks(len(moved), 48, team)
            team.map(lambda rows: place(cells, neighbours[rows], affinities[rows], moved[rows], team), blocks)
        placed[~is_known] = moved
        return placed

    def _is_sound(self) -> bool:
        return not hasattr(self, "_map") or self._points.values.shape == (len(self._map.positions), self.n_features_in_)

    def _start(self, numbers: Numbers) -> np.ndarray:
        shape = (numbers.values.shape[0], self.n_components)
        if not isinstance(self.init, str):
            given = read_matrix(self.init, "init")
            if given.values.shape != shape or given.check_finite() > WIDEST_MAP:
                raise ValueError(f"init must have the shape {shape} and moderate values. Got {given.values.shape}.")
            return np.array(given.values, np.float32, order="C")
        seed = draw_seed(self.random_state)
        start = np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(_START_SCALE)
        if self.init == "pca":
            if self.metric == "precomputed":
                raise InvalidParameterError('init="pca" cannot be used with metric="precomputed". Use init="random".')
            pca = PCA(min(self.n_components, *numbers.values.shape), random_state=seed, n_jobs=self.n_jobs)
            scores = pca.fit(numbers.values)._project(numbers)
            spreads = scores.std(axis=0)
            varied = np.flatnonzero(spreads > 1e-9 * spreads[0])  # along the others, the map could never unfold
            start[:, varied] = scores[:, varied] / spreads[0] * _START_SCALE
        return start

    def _descend(self, positions: np.ndarray, affinities: Any, angle: float, advance: Advance) -> np.ndarray:
        schedule = Schedule(positions, affinities, self.learning_rate_, angle, self.min_grad_norm, self.n_jobs)
        schedule.run(Stage(self.early_exaggeration, 0.5, _EXAGGERATED_STEPS, _EXAGGERATED_STEPS), advance)
        descent = schedule.run(Stage(1, 0.8, self.max_iter, self.n_iter_without_progress), advance)
        self.n_iter_, self.kl_divergence_ = schedule.step - 1, descent.gradient(angle / 4)[0]
        return schedule.positions[np.argsort(schedule.rows)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
