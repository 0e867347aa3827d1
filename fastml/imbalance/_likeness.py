"""How far apart the rows of a raw table are."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.memory import check_room
from fastml._base.numbers import CompressedRows, Numbers
from fastml._base.tables import RawTable
from fastml._base.threads import team_for
from fastml._native.common.team import Team
from fastml._native.distances.given import Given
from fastml._space.indexes import build_inverted
from fastml._space.matrices import even_blocks
from fastml._space.metric import Metric
from fastml._space.rules import Rule
from fastml._space.search import stays_sparse

_EUCLIDEAN = Metric("euclidean")
_MOST_IN_A_MATRIX, _ROWS_AT_ONCE = 4096, 64


def plain_numbers(table: RawTable) -> Any:
    """The table as a matrix, or None if it has a gap or anything but numbers."""
    if isinstance(table.data, list):
        is_plain = all(column.kind == "number" and not column.gaps().any() for column in table.data)
        return as_cells(table) if is_plain else None
    return None if np.isnan(table.data.data if sparse.issparse(table.data) else table.data).any() else table.data


def as_cells(table: RawTable) -> np.ndarray:
    """A new float64 array, with codes for categories and NaN for gaps."""
    check_room(8 * table.shape[0] * table.shape[1], "A dense copy of one class", "Use fewer columns.")
    if isinstance(table.data, list):
        return np.column_stack([np.where(column.gaps(), np.nan, column.values) for column in table.data]).astype(float)
    return np.array(table.data.toarray() if sparse.issparse(table.data) else table.data, np.float64, order="C")


def spreads(cells: np.ndarray) -> np.ndarray:
    """Each column's standard deviation without its gaps; zero if it has nothing else."""
    return np.nanstd(np.where(np.isnan(cells).all(axis=0), 0, cells), axis=0)


def is_few_and_thin(points: Any) -> bool:
    return points.shape[0] <= _MOST_IN_A_MATRIX and stays_sparse(points, _EUCLIDEAN)


def nearest_by_matrix(points: Any, k: int, n_jobs: int | None) -> np.ndarray:
    """Each row's k nearest others. Among a few sparse rows, an index spends most of its time on exact distances."""
    rows = CompressedRows.of(points)
    _EUCLIDEAN.check(Numbers(rows.matrix()), n_jobs)
    index, count = build_inverted(rows, Metric("sqeuclidean")), rows.shape[0]
    team = team_for(n_jobs, count**2)

    def search(block: slice) -> np.ndarray:
        own_rows = np.arange(block.start, block.stop, dtype=np.int32)
        distances = np.empty((len(own_rows), count))
        index.measure(rows, block.start, distances, False)
        return Given(count).nearest(distances, k, Team(1), own_rows)[1]

    return np.concatenate(team.map(search, even_blocks(count, _ROWS_AT_ONCE, team)))


def nearest_mixed(table: RawTable, k: int, n_jobs: int | None) -> np.ndarray:
    """Each row's k nearest others, over the columns that both have.

    Numbers count as they are. Their median spread is the distance between any two categories, as in SMOTE-NC, and the
    spread that dates and durations are given, since their unit is arbitrary.
    """
    cells = as_cells(table)
    _EUCLIDEAN.check(Numbers(np.nan_to_num(cells), table.names), n_jobs)
    kinds = np.array([column.kind for column in table.data] if isinstance(table.data, list) else ["number"])
    is_number, is_time, is_category = (
        np.broadcast_to(np.isin(kinds, group), table.shape[1])
        for group in (["number"], ["date", "duration"], ["text", "category"])
    )
    spread = spreads(cells)
    usual = np.median(spread[is_number]) if is_number.any() else 0
    unit = usual or spread[is_number].max(initial=0) or 1
    cells[:, is_time] *= unit / np.where(spread > 0, spread, 1)[is_time]
    cells[:, is_category] *= 2 * unit  # beyond the cap, whatever the rounding
    index = Rule("gapped", 1, np.where(is_category, unit**2, np.inf)).tally(cells, Team(1))
    team = team_for(n_jobs, len(cells) * index.steps_per_query)
    return index.nearest(cells, k, team, np.arange(len(cells), dtype=np.int32))[1]
