"""Writes SMOTE's new rows after the old ones."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._base.columns import Column
from fastml._base.filling import fill_table
from fastml._base.memory import allocate
from fastml._base.tables import RawTable
from fastml._base.threads import team_for
from fastml._native.imbalance.between import interpolate, interpolate_sparse
from fastml.imbalance._rows import (
    as_type,
    is_one_matrix,
    is_pandas_of_numbers,
    like,
    number_types,
    pandas_like,
    take_cells,
)

_CELLS_AT_ONCE = 1 << 19


class Recipe(NamedTuple):
    """New row i lies steps[i] of the way from row seeds[i] to row partners[i]."""

    seeds: np.ndarray
    partners: np.ndarray
    steps: np.ndarray


class Brood(NamedTuple):
    """The new rows of one class. Each has a place in `neighbours`, which names a seed and one of its neighbours."""

    members: np.ndarray  # the class's rows in the whole table
    table: RawTable  # just those rows
    neighbours: np.ndarray  # for each member, the k nearest members
    places: np.ndarray
    steps: np.ndarray

    def among_members(self) -> Recipe:
        return Recipe(self.places // self.neighbours.shape[1], self.neighbours.take(self.places), self.steps)

    def recipe(self) -> Recipe:
        seeds, partners, steps = self.among_members()
        return Recipe(self.members[seeds], self.members[partners], steps)

    def elected(self, column: int) -> np.ndarray:
        """For each new row, a neighbour that has the commonest category. Ties go to the partner, then the nearest."""
        voters, ballots = self.members[self.neighbours.T], self.table.column(column).values[self.neighbours.T]
        support = sum(ballots == ballot for ballot in ballots) * (ballots >= 0)
        nearest = voters[support.argmax(axis=0), np.arange(len(self.members))]
        return np.where(support == support.max(axis=0), voters, nearest).T.take(self.places)


def synthesise(X: Any, table: RawTable, broods: list[Brood], n_jobs: int | None) -> tuple[Any, np.ndarray]:
    """The longer X, and each row's seed. An old row is its own."""
    recipe = Recipe(*map(np.concatenate, zip(*(brood.recipe() for brood in broods), strict=True)))
    if sparse.issparse(table.data):
        grown = _grow_sparse(table.data.tocsr(), recipe, broods)
    elif is_one_matrix(X, table):
        grown = _grow_dense(table.data, recipe, n_jobs)
    elif is_pandas_of_numbers(X):
        grown = pandas_like(X, [_grow_column(series.to_numpy(), recipe) for _, series in X.items()])
    else:
        grown = _grow_table(X, table, recipe, broods)
    return like(X, grown), np.concatenate([np.arange(table.shape[0]), recipe.seeds])


def _grow_dense(values: np.ndarray, recipe: Recipe, n_jobs: int | None) -> np.ndarray:
    n_old, width = values.shape
    grown = allocate((n_old + len(recipe.seeds), width), values.dtype, "Ask for fewer rows in sampling_strategy.")
    old, new = _for_kernel(grown[:n_old]), _for_kernel(grown[n_old:])
    team, step = team_for(n_jobs, grown.size / 8), max(1, _CELLS_AT_ONCE // width)

    def blocks(rows: np.ndarray) -> list[slice]:
        return [slice(first, first + step) for first in range(0, len(rows), step)]

    team.map(lambda rows: np.copyto(old[rows], values[rows]), blocks(old))
    seeds, partners, steps = recipe
    team.map(lambda rows: interpolate(old, seeds[rows], partners[rows], steps[rows], new[rows]), blocks(new))
    return grown


def _grow_column(values: np.ndarray, recipe: Recipe) -> np.ndarray:
    grown = np.concatenate([values, np.empty(len(recipe.seeds), values.dtype)])
    cells = _for_kernel(grown)[:, None]
    interpolate(cells, *recipe, cells[len(values) :])
    return grown


def _grow_sparse(matrix: Any, recipe: Recipe, broods: list[Brood]) -> sparse.csr_array:
    lengths, first = np.diff(matrix.indptr), matrix.shape[0]
    room = matrix.nnz + int(lengths[recipe.seeds].sum() + lengths[recipe.partners].sum())
    values, columns = np.empty(room, matrix.dtype), np.empty(room, np.int32)
    starts = np.empty(first + len(recipe.seeds) + 1, np.int64)
    values[: matrix.nnz], columns[: matrix.nnz] = matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz]
    starts[: first + 1] = matrix.indptr
    for brood in broods:
        rows = brood.table.data.tocsr()
        source = _for_kernel(rows.data), rows.indices.astype(np.int32, copy=False), rows.indptr.astype(np.int64)
        interpolate_sparse(*source, *brood.among_members(), _for_kernel(values), columns, starts[first:])
        first += len(brood.steps)
    starts = starts.astype(np.int32) if room < 2**31 else starts  # some estimators refuse 64-bit indices
    return sparse.csr_array((values[: starts[-1]], columns[: starts[-1]], starts), (len(starts) - 1, matrix.shape[1]))


def _grow_table(X: Any, table: RawTable, recipe: Recipe, broods: list[Brood]) -> Any:
    """Every new cell is copied from some row, which keeps its type. Then numbers that lie between two are written."""
    old = np.arange(table.shape[0])
    nearer = np.where(recipe.steps < 0.5, recipe.seeds, recipe.partners)
    sources, fills = [], {}
    for index, number_type in enumerate(number_types(X, table)):
        column = table.column(index)
        donors = nearer if column.levels is None else np.concatenate([brood.elected(index) for brood in broods])
        if (gaps := column.gaps()).any():
            donors = np.where(gaps[recipe.seeds] | gaps[donors], recipe.seeds, donors)
        sources.append(np.concatenate([old, donors]))
        if number_type:
            rows, values = _strictly_between(column, recipe)
            fills[index] = (len(old) + rows, as_type(values, number_type))
    return fill_table(take_cells(X, sources), {index: fill for index, fill in fills.items() if len(fill[0])})


def _strictly_between(column: Column, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """The new rows whose value is neither end's, and those values."""
    old, new = np.split(_grow_column(column.values, recipe), [len(column.values)])
    rows = np.flatnonzero((new != old[recipe.seeds]) & (new != old[recipe.partners]) & ~np.isnan(new))
    return rows, new[rows]


def _for_kernel(values: np.ndarray) -> np.ndarray:
    return values.view(np.uint8) if values.dtype == bool else values
