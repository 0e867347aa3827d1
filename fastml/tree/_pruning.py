"""Which splits each kind of post-pruning turns into leaves."""

import numpy as np
from scipy import sparse
from scipy.special import betaincinv
from sklearn.utils import Bunch

from fastml._native.trees.shapes import cheapest_leaves, weakest_links
from fastml.tree._nodes import Nodes


def too_weak(nodes: Nodes, ccp_alpha: float) -> np.ndarray:
    """Minimal cost-complexity pruning (Breiman et al., 1984)."""
    # The margin lets an alpha from the pruning path prune its own step, however the gains were rounded.
    return (nodes.n_children > 0) & (_weakest_links(nodes)[0] <= ccp_alpha * (1 + 1e-12))


def cost_complexity_path(nodes: Nodes) -> Bunch:
    alphas, added_risks = _weakest_links(nodes)[1].T
    risk = nodes.impurity[nodes.feature < 0].sum() / nodes.cover[0]
    return Bunch(ccp_alphas=np.r_[0, alphas], impurities=np.cumsum(np.r_[risk, added_risks]))


def _weakest_links(nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    return weakest_links(nodes.left, nodes.n_children, nodes.gain / nodes.cover[0])


def no_help_on(
    nodes: Nodes, ends: sparse.csr_array, y: np.ndarray, n_classes: list[int], weights: np.ndarray | None
) -> np.ndarray:
    """Reduced-error pruning (Quinlan, 1987): the smallest subtree with the least error on held-out rows."""

    def errors(visits: sparse.csr_array) -> np.ndarray:
        visit = visits.tocoo()
        if n_classes:
            votes = np.column_stack(
                [part.argmax(axis=1) for part in np.split(nodes.value, np.cumsum(n_classes)[:-1], 1)]
            )
            losses = (votes[visit.col] != y[visit.row]).sum(axis=1)
        else:
            losses = ((nodes.value[visit.col] - y[visit.row]) ** 2).sum(axis=1)
        return np.bincount(
            visit.col, losses * visit.data * (1 if weights is None else weights[visit.row]), len(nodes.feature)
        )

    return cheapest_leaves(nodes.left, nodes.n_children, errors(nodes.shape.paths(ends)), errors(ends))


def no_help_expected(nodes: Nodes, confidence: float) -> np.ndarray:
    """C4.5's error-based pruning: a leaf's error rate is taken as the upper limit of its binomial interval."""
    right = nodes.cover * nodes.value.max(axis=1)
    expected = nodes.cover * betaincinv(nodes.cover - right + 1, right, 1 - confidence)
    return cheapest_leaves(nodes.left, nodes.n_children, expected, np.zeros(len(expected)))
