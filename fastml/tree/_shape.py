"""Who is whose child, in one tree or several."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fastml._native.trees.shapes import sum_downwards, sum_upwards


@dataclass(frozen=True, eq=False)
class Shape:
    """Node i has n_children[i] children, numbered from left[i], and all of them come after it."""

    left: np.ndarray
    n_children: np.ndarray

    def sum_up(self, amounts: np.ndarray) -> np.ndarray:
        """For each node, the total over itself and all the nodes below it."""
        sums = np.array(amounts, np.float64, order="C")
        sum_upwards(self.left, self.n_children, sums.reshape(len(sums), sums[:1].size))
        return sums

    def sum_down(self, amounts: np.ndarray) -> np.ndarray:
        """For each node, the whole-number total over itself and all the nodes above it."""
        sums = np.array(amounts, np.intp)
        sum_downwards(self.left, self.n_children, sums)
        return sums

    @cached_property
    def parent(self) -> np.ndarray:
        """-1 for a root."""
        parents = np.repeat(np.arange(len(self.left)), self.n_children)
        firsts = np.cumsum(self.n_children) - self.n_children
        parent = np.full(len(self.left), -1)
        parent[np.arange(len(parents)) + (self.left - firsts)[parents]] = parents
        return parent

    @cached_property
    def depth(self) -> np.ndarray:
        return self.sum_down(self.parent >= 0)

    @cached_property
    def preorder(self) -> np.ndarray:
        """Each node's number in a depth-first walk of its tree, which is the numbering that users see."""
        sizes = self.sum_up(np.ones(len(self.left))).astype(np.intp)
        before = np.cumsum(sizes) - sizes
        return self.sum_down(
            np.where(self.parent < 0, 0, 1 + before - before.take(self.left[self.parent], mode="clip"))
        )

    def is_below(self, marked: np.ndarray) -> np.ndarray:
        """Whether each node has a marked node above it."""
        return self.sum_down(marked) > marked

    def paths(self, ends: sparse.csr_array) -> sparse.csr_array:
        """From the weights with which rows end in nodes, to those with which they pass through them."""
        step = ends.tocoo()
        rows, nodes, weights = [step.row], [step.col], [step.data]
        while (going := self.parent[nodes[-1]] >= 0).any():
            rows.append(rows[-1][going])
            nodes.append(self.parent[nodes[-1][going]])
            weights.append(weights[-1][going])
        return sparse.csr_array((np.concatenate(weights), (np.concatenate(rows), np.concatenate(nodes))), ends.shape)


def one_hot_rows(columns: np.ndarray, n_columns: int, weights: np.ndarray | None = None) -> sparse.csr_array:
    """A sparse matrix with entries, by default ones, in each row's given columns."""
    starts = np.arange(len(columns) + 1) * columns[:1].size
    data = np.ones(columns.size) if weights is None else weights.astype(np.float64).ravel()
    return sparse.csr_array((data, columns.ravel(), starts), (len(columns), n_columns))
