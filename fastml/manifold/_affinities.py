"""How strongly each point is drawn to its neighbours."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.numbers import Numbers
from fastml._base.threads import team_for
from fastml._native.tsne.affinities import turn_into_affinities
from fastml._space.matrices import even_blocks
from fastml._space.search import Searcher


def conditional_affinities(
    searcher: Searcher, queries: Numbers | None, k: int, perplexity: float, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each query: its k neighbours, affinities to them that sum to one, and whether it is on the first."""
    values, neighbours = searcher.nearest(queries, k, n_jobs)
    if searcher.metric.takes_gaps and np.isinf(values[:, -1]).any():
        raise ValueError(f"A row shares a column with fewer than {k} others. Drop it, or fill its gaps first.")
    is_on_first, team = values[:, 0] == 0, team_for(n_jobs, 4 * values.size)
    team.map(lambda rows: turn_into_affinities(values[rows], perplexity), even_blocks(len(values), 240, team))
    neighbours = neighbours.astype(np.int32)  # frees the wider ones before the next copy
    return neighbours, values.astype(np.float32), is_on_first


def joint_affinities(searcher: Searcher, k: int, perplexity: float, n_jobs: int | None) -> Any:
    """P: symmetric, with a sum of one."""
    transposed = _halved_affinities(searcher, k, perplexity, n_jobs).T.tocsr()
    return transposed + transposed.T.tocsr()  # transposing sorts the rows, and sorted rows add quickly


def _halved_affinities(searcher: Searcher, k: int, perplexity: float, n_jobs: int | None) -> sparse.csr_array:
    neighbours, values, _ = conditional_affinities(searcher, None, k, perplexity, n_jobs)
    values /= 2 * len(values)
    starts = np.arange(0, values.size + 1, k, dtype=sparse.get_index_dtype(maxval=values.size))  # the indices follow
    return sparse.csr_array((values.ravel(), neighbours.ravel(), starts), (len(values),) * 2)
