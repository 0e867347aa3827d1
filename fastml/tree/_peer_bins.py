"""Bins that all the peers agree on, from mergeable summaries of their columns."""

from functools import partial

import numpy as np
from scipy import sparse

from fastml._base.peers import peers
from fastml._native.common.table import Table
from fastml._native.common.team import Team
from fastml._native.trees.cuts import Survey, quantile_cuts

_POINTS_PER_BIN = 16
Weighted = tuple[np.ndarray, np.ndarray]  # ascending values, and their weights


def shared_survey(mine: Survey, max_bins: int, team: Team) -> Survey:
    """A survey of every peer's distinct values. A column that has too many on one peer has too many in all."""
    counts = np.where(mine.n_values > max_bins, 0, mine.n_values)
    starts = np.append(0, counts.cumsum())
    places = np.arange(starts[-1]) - np.repeat(starts[:-1], counts)
    values = mine.values[places + np.repeat(mine.starts[:-1], counts)]
    listed = sparse.csc_array((values, places, starts), (max_bins, len(counts)))
    everyone, n_values, has_missing = peers().combine((listed, mine.n_values, mine.has_missing), _pool_surveys)
    survey = Survey(Table(everyone, np.nan).with_implicit_gaps(), max_bins, team)
    survey.n_values[:], survey.has_missing[:] = np.maximum(survey.n_values, n_values), has_missing
    return survey


def shared_cuts(columns: list[Weighted], limits: np.ndarray) -> list[np.ndarray]:
    """Each peer's columns are cut down to a few points for each bin, which errs by at most one point's weight."""
    summaries = [_summarise(*column, _POINTS_PER_BIN * limit) for column, limit in zip(columns, limits, strict=True)]
    return peers().combine(summaries, partial(_cut_pooled, limits))


def _pool_surveys(each: list[tuple]) -> tuple:
    listed, n_values, has_missing = zip(*each, strict=True)
    return sparse.vstack(listed, "csc"), np.max(n_values, axis=0), np.any(has_missing, axis=0)


def _summarise(values: np.ndarray, weights: np.ndarray, size: int) -> Weighted:
    """Each point is a value, with the weight since the point before. A heavy value is always a point."""
    if len(values) <= size:
        return values, weights
    passed = weights.cumsum()
    reached = values[passed.searchsorted(np.linspace(0, passed[-1], size + 1))]
    points = np.unique(reached)
    return points, np.diff(passed[values.searchsorted(points, "right") - 1], prepend=0)


def _cut_pooled(limits: np.ndarray, each: list[list[Weighted]]) -> list[np.ndarray]:
    cuts = []
    for column, limit in enumerate(limits):
        values, weights = (np.concatenate([summaries[column][part] for summaries in each]) for part in (0, 1))
        order = values.argsort()
        cuts.append(quantile_cuts(values[order], weights[order], limit))
    return cuts
