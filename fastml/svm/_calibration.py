"""Probabilities from the decision values of pairs of classes."""

import numpy as np
from scipy.special import expit

from fastml._base.numbers import Numbers
from fastml._convex.design import Design
from fastml._convex.newton import Objective
from fastml._native.linear.losses import Logistic

_LEAST_PROBABILITY, _LEAST_SLOPE, _LEAD = 1e-7, 1e-6, 1e-9


def fit_sigmoid(decisions: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """(slope, offset) of Platt's sigmoid, on held-out decisions. Each label is softened by its class's size."""
    is_positive, weights = signs > 0, weights / weights.mean()
    doubts = 1 / (2 + np.where(is_positive, is_positive.sum(), (~is_positive).sum()))
    design = Design(Numbers(np.tile(decisions, 2)[:, None]), 1, centre=False, n_jobs=1)
    loss = Logistic(np.concatenate([signs, -signs]), np.concatenate([weights * (1 - doubts), weights * doubts]))
    slope, offset = Objective(design, loss, np.array([[1e-12, 0]])).minimise(np.zeros((1, 2)), 1e-4, 100).coefs[0]
    if slope > _LEAST_SLOPE:
        return slope, offset
    return _LEAST_SLOPE, np.log(weights[is_positive].sum() / weights[~is_positive].sum())  # the decisions tell nothing


def couple(logits: np.ndarray, n_classes: int) -> np.ndarray:
    """The probabilities that best agree with those of the pairs (Wu, Lin and Weng, 2004, second method)."""
    first, second = np.triu_indices(n_classes, 1)
    wins = np.zeros((len(logits), n_classes, n_classes))
    wins[:, first, second] = np.clip(expit(logits), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    wins[:, second, first] = 1 - wins[:, first, second]
    # Adding a constant to every cell keeps the matrix invertible, and only rescales the solution.
    system = 1 - wins * wins.transpose(0, 2, 1)
    system[:, range(n_classes), range(n_classes)] += (wins**2).sum(axis=1)
    shares = np.maximum(np.linalg.solve(system, np.ones((len(logits), n_classes, 1)))[..., 0], 0)
    return shares / shares.sum(axis=1, keepdims=True)


def agree_with(probabilities: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """The nearest probabilities under which each row's winner is the likeliest: it shares with the classes above it."""
    rows = np.flatnonzero(probabilities.argmax(axis=1) != winners)
    disputed, own = probabilities[rows], probabilities[rows, winners[rows]]
    disputed[range(len(rows)), winners[rows]] = 0
    pooled = own[:, None] + np.cumsum(-np.sort(-disputed, axis=1), axis=1)
    levels = (pooled / np.arange(2, pooled.shape[1] + 2)).max(axis=1)
    disputed = np.minimum(disputed, levels[:, None])
    disputed[range(len(rows)), winners[rows]] = levels + _LEAD * (1 + own)  # keeps the order of the rows too
    probabilities[rows] = disputed / disputed.sum(axis=1, keepdims=True)
    return probabilities
