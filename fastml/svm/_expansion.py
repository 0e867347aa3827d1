"""The sums over support vectors that a kernel machine predicts with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.numbers import is_matrix
from fastml._base.state import Part
from fastml._base.threads import team_for
from fastml._native.common.team import Team
from fastml._native.distances.expansion import expand
from fastml._native.distances.panels import Panels
from fastml._space.kernels import kernel_formula
from fastml.svm._kernels import Against, Kernel, is_worth_packing

_FEWEST_TILED, _CELLS_AT_ONCE = 24, 1 << 19


@dataclass(frozen=True, eq=False)
class Expansion(Part, saved_name="expansion"):
    """Sums of coefs * kernel(x, point), apart for each group of points. Precomputed points are column numbers."""

    name: str | Callable
    gamma: float
    coef0: float
    degree: int
    points: Any = None
    ends: Any = None  # of the groups, starting with 0
    coefs: Any = None  # a row for each output

    def _is_sound(self) -> bool:
        points = self.points
        has_points = points.ndim == 1 if self.name == "precomputed" else is_matrix(points) and points.dtype == float
        return has_points and self.coefs.shape[1:] == (points.shape[0],) == (self.ends[-1],)

    @cached_property
    def kernel(self) -> Kernel:
        if callable(self.name):
            return Kernel(function=self.name)
        return Kernel(
            None if self.name == "precomputed" else kernel_formula(self.name, self.gamma, self.coef0, self.degree)
        )

    def sums(self, values: Any, n_jobs: int | None) -> Iterator[np.ndarray]:
        """For one block of rows after another, an array by group, output and row."""
        n_points, n_sums = self.points.shape[0], (len(self.ends) - 1) * len(self.coefs)
        is_tiled = self.kernel.formula is not None and isinstance(self.points, np.ndarray)
        is_tiled = is_tiled and values.shape[0] >= _FEWEST_TILED and is_worth_packing(self.points)
        team = team_for(n_jobs, values.shape[0] * n_points * (1 + min(values.shape[1], 1000) / 16) / 4)
        dense_width = 1 if sparse.issparse(self.points) else values.shape[1]
        step = max(1, _CELLS_AT_ONCE // max(n_sums, dense_width, 0 if is_tiled else n_points))
        values = values.tocsr() if sparse.issparse(values) else values
        for first in range(0, values.shape[0], step):
            rows = self._like_points(values[first : first + step])
            if not n_points:
                yield np.zeros((len(self.ends) - 1, len(self.coefs), rows.shape[0]))
            elif is_tiled:
                panels = Panels(rows, self.kernel.formula, team)
                yield np.array([expand(panels, self.points[some], self.coefs[:, some], team) for some in self._groups])
            else:
                kernel = self._against(rows, team)
                yield np.array([np.einsum("kj,ij->ki", self.coefs[:, some], kernel[:, some]) for some in self._groups])

    @cached_property
    def _groups(self) -> list[slice]:
        return [slice(first, last) for first, last in pairwise(self.ends.tolist())]

    @cached_property
    def _against(self) -> Against:
        return self.kernel.against(self.points, Team(1))

    def _like_points(self, rows: Any) -> Any:
        if sparse.issparse(self.points):
            return sparse.csr_matrix(rows)
        return np.ascontiguousarray(rows.toarray() if sparse.issparse(rows) else rows, np.float64)
