"""ID3, C4.5 and the prunings, by recursion and from their definitions."""

from dataclasses import dataclass, field

import numpy as np
from scipy.stats import beta


@dataclass
class Node:
    counts: np.ndarray
    feature: int = -1
    threshold: float | None = None
    children: dict = field(default_factory=dict)  # by value, by side of the threshold, or None for gaps

    def n_leaves(self):
        return sum(child.n_leaves() for child in self.children.values()) or 1


def entropy(counts):
    shares = np.array([count for count in counts if count > 1e-12]) / np.sum(counts)
    return -(shares * np.log2(shares)).sum()


def gain(groups):
    return entropy(sum(groups)) - sum(group.sum() * entropy(group) for group in groups) / sum(groups).sum()


def id3(X, y, w, n_classes):
    node = Node(np.bincount(y, w, n_classes))
    best = -1
    for feature, column in enumerate(X.T if np.count_nonzero(node.counts) > 1 else []):
        sides = {value: column == value for value in np.unique(column[~np.isnan(column)])}
        sides |= {None: np.isnan(column)} if np.isnan(column).any() else {}
        score = gain([np.bincount(y[side], w[side], n_classes) for side in sides.values()])
        if len(sides) > 1 and score > best + 1e-9:
            best, node.feature, chosen = score, feature, sides
    if node.feature >= 0:
        node.children = {value: id3(X[side], y[side], w[side], n_classes) for value, side in chosen.items()}
    return node


def c45_test(column, y, w, n_classes, is_category):
    """(gain, split entropy, threshold, sides), or None."""
    known = ~np.isnan(column)
    values = np.unique(column[known])
    options = [(None, {value: column == value for value in values})]
    if not is_category:
        options = [(cut, {False: column <= cut, True: column > cut}) for cut in (values[1:] + values[:-1]) / 2]
    best = None
    for threshold, sides in options:
        groups = [np.bincount(y[side], w[side], n_classes) for side in sides.values()]
        if sum(group.sum() >= 2 - 1e-9 for group in groups) >= 2:
            score = gain(groups) * w[known].sum() / w.sum() - np.log2(len(options)) / w.sum()
            if best is None or score > best[0] + 1e-9:
                best = score, entropy([*map(sum, groups), w[~known].sum()]), threshold, sides
    return best if best and best[0] > -1e-9 else None


def c45(X, y, w, n_classes, categorical):
    node = Node(np.bincount(y, w, n_classes))
    tests = {
        feature: test
        for feature, column in enumerate(X.T if np.count_nonzero(node.counts) > 1 else [])
        if (test := c45_test(column, y, w, n_classes, feature in categorical))
    }
    best = 0
    for feature, (score, split_entropy, threshold, sides) in tests.items():
        if score > np.mean([test[0] for test in tests.values()]) - 1e-9 and score / split_entropy > best + 1e-9:
            best, node.feature, node.threshold, chosen = score / split_entropy, feature, threshold, sides
    if node.feature >= 0:
        gaps = np.isnan(X[:, node.feature])
        for key, side in chosen.items():
            shared, rows = np.where(gaps, w * w[side].sum() / w[~gaps].sum(), w), side | gaps
            node.children[key] = c45(X[rows], y[rows], shared[rows], n_classes, categorical)
    return node


def visits(node, row, spread, share=1.0):
    """(node, share, whether the row ends there) for every node that a row passes through."""
    value = row[node.feature]
    key = None if np.isnan(value) else value if node.threshold is None else bool(value > node.threshold)
    onward = [(node.children[key], 1)] if key in node.children else []
    if spread and key is None:
        onward = [(child, child.counts.sum() / node.counts.sum()) for child in node.children.values()]
    yield node, share, not onward
    for child, part in onward:
        yield from visits(child, row, spread, share * part)


def predict_proba(root, X, spread):
    return np.array(
        [sum(share * n.counts / n.counts.sum() for n, share, ends in visits(root, row, spread) if ends) for row in X]
    )


def prune(node, as_leaf, as_split=lambda node: 0):
    """Collapse every split that costs no less than a leaf would. Returns the cost that is left."""
    if not node.children:
        return as_leaf(node)
    kept = as_split(node) + sum(prune(child, as_leaf, as_split) for child in node.children.values())
    if as_leaf(node) <= kept + 1e-9:
        node.children = {}
    return min(kept, as_leaf(node))


def prune_by_confidence(root, confidence):
    def expected_errors(node):
        total, right = node.counts.sum(), node.counts.max()
        return total * beta.ppf(1 - confidence, total - right + 1, right)

    prune(root, expected_errors)


def prune_by_cost(root, alpha):
    prune(root, lambda node: node.counts.sum() * entropy(node.counts) / root.counts.sum() + alpha)


def prune_on(root, X, y, spread):
    passing, ending = {}, {}
    for row, label in zip(X, y, strict=True):
        for node, share, ends in visits(root, row, spread):
            error = share * (node.counts.argmax() != label)
            passing[id(node)] = passing.get(id(node), 0) + error
            ending[id(node)] = ending.get(id(node), 0) + error * ends
    prune(root, lambda node: passing.get(id(node), 0), lambda node: ending.get(id(node), 0))


def from_sklearn(tree, node=0):
    copy = Node(tree.value[node, 0] * tree.weighted_n_node_samples[node], tree.feature[node], tree.threshold[node])
    if tree.children_left[node] >= 0:
        sides = {False: tree.children_left[node], True: tree.children_right[node]}
        copy.children = {side: from_sklearn(tree, child) for side, child in sides.items()}
    copy.feature = max(copy.feature, 0)
    return copy
