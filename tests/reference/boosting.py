"""Second-order boosting, written the slow and obvious way: every threshold is tried on the rows themselves."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, softmax


@dataclass
class Rules:
    learning_rate: float = 0.3
    max_depth: int = 6
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    gamma: float = 0
    reg_lambda: float = 1
    reg_alpha: float = 0
    min_child_weight: float = 1
    max_delta_step: float = 0
    monotone_constraints: tuple = ()


@dataclass
class Node:
    rows: np.ndarray
    depth: int
    bounds: tuple
    gain: float = 0
    children: list = field(default_factory=list)


def weight(g, h, bounds, rules):
    shrunk = np.sign(g.sum()) * max(abs(g.sum()) - rules.reg_alpha, 0)
    return np.clip(-shrunk / (h.sum() + rules.reg_lambda), *bounds)


def score(g, h, bounds, rules):
    w = weight(g, h, bounds, rules)
    return -(2 * g.sum() * w + (h.sum() + rules.reg_lambda) * w**2 + 2 * rules.reg_alpha * abs(w))


def candidate_splits(column):
    gaps = np.isnan(column)
    for gaps_left in (False, True) if gaps.any() else (False,):
        for value in np.unique(column[~gaps]):
            yield (column <= value) | (gaps & gaps_left)


def find_split(node, X, g, h, rules):
    """Leave the best split's gain and children in the node."""
    parent = score(g[node.rows], h[node.rows], node.bounds, rules)
    for feature, column in enumerate(X[node.rows].T):
        direction = rules.monotone_constraints[feature] if rules.monotone_constraints else 0
        for goes_left in candidate_splits(column):
            sides = [node.rows[goes_left], node.rows[~goes_left]]
            if any(len(rows) == 0 or h[rows].sum() < rules.min_child_weight for rows in sides):
                continue
            left, right = (weight(g[rows], h[rows], node.bounds, rules) for rows in sides)
            gain = sum(score(g[rows], h[rows], node.bounds, rules) for rows in sides) - parent
            is_best = gain > node.gain * (1 + 1e-9) + 1e-12 * abs(parent)
            if is_best and gain >= rules.gamma and direction * (right - left) >= 0:
                low, high, middle = *node.bounds, (left + right) / 2
                bounds = [(low, middle), (middle, high)][::direction] if direction else [node.bounds] * 2
                node.gain = gain
                node.children = [Node(rows, node.depth + 1, limits) for rows, limits in zip(sides, bounds, strict=True)]


def grow(X, g, h, rules):
    """The leaves of one tree."""
    step = rules.max_delta_step or np.inf
    leaves, fresh = [], [Node(np.arange(len(X)), 0, (-step, step))]
    while True:
        for node in fresh:
            if node.depth < (rules.max_depth or np.inf):
                find_split(node, X, g, h, rules)
        leaves += fresh
        splittable = [node for node in leaves if node.children]
        if not splittable or len(leaves) == rules.max_leaves:
            return leaves
        chosen = max(splittable, key=lambda node: node.gain) if rules.grow_policy == "lossguide" else splittable[0]
        leaves, fresh = [node for node in leaves if node is not chosen], chosen.children


def derivatives(objective, scores, y, quantile):
    residual = scores - y[:, None]
    match objective:
        case "reg:squarederror":
            return residual, np.ones_like(scores)
        case "reg:pseudohubererror":
            return residual / np.sqrt(1 + residual**2), (1 + residual**2) ** -0.5
        case "reg:quantileerror":
            return np.where(residual > 0, 1 - quantile, -quantile) * (residual != 0), np.ones_like(scores)
        case "count:poisson":
            return np.exp(scores) - y[:, None], (2 * np.exp(scores) + y[:, None]) / 3
        case "binary:logistic":
            return expit(scores) - y[:, None], expit(scores) * expit(-scores)
        case "multi:softprob":
            errors = softmax(scores, axis=1) - np.eye(scores.shape[1])[y]
            return errors, abs(errors)


def boost(X, y, objective, base, n_rounds, rules, weights=None, quantile=None):
    """The training rows' raw scores, a column for each output."""
    weights = np.ones(len(y)) if weights is None else weights
    scores = np.tile(base, (len(y), 1)).astype(float)
    for _ in range(n_rounds):
        gradients, hessians = derivatives(objective, scores, y, quantile)
        for k, (g, h) in enumerate(zip(gradients.T * weights, hessians.T * weights, strict=True)):
            for leaf in grow(X, g, h, rules):
                rows = leaf.rows
                if quantile is None:
                    step = weight(g[rows], h[rows], leaf.bounds, rules)
                else:
                    step = np.quantile(
                        y[rows] - scores[rows, k], quantile, weights=weights[rows], method="inverted_cdf"
                    )
                scores[rows, k] += rules.learning_rate * step
    return scores
