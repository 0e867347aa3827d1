"""Shapley values of a TreeStore: from their definition, and from exact integrals for trees too deep for that."""

from fractions import Fraction
from itertools import combinations
from math import comb

import numpy as np

from tests.reference.walking import router


def leaf_terms(store, row):
    """For each leaf: its outputs, their values, and for each feature on its path (share of cover, row follows)."""
    cover, left, goes_right = store.totals(store.cover), store.left, router(store)
    leaf_of, n_values = np.cumsum(store.feature < 0) - 1, store.value.shape[1]
    for tree, root in enumerate(store.roots[:-1]):
        first, waiting = tree * n_values % len(store.base), [(root, {})]
        while waiting:
            node, path = waiting.pop()
            if (feature := store.feature[node]) < 0:
                yield slice(first, first + n_values), store.value[store.value_row[leaf_of[node]]], path
                continue
            share, follows = path.get(feature, (1, True))
            for side in (0, 1):
                part = cover[left[node] + side] / cover[node] if cover[node] else 0.5
                step = share * part, follows and bool(goes_right(node, row[feature]) == side)
                waiting.append((left[node] + side, path | {feature: step}))


def by_definition(store, row):
    """The weighted gains from adding each feature to every set of the others."""
    terms, n = list(leaf_terms(store, row)), len(row)
    worth = {}
    for known in (frozenset(chosen) for size in range(n + 1) for chosen in combinations(range(n), size)):
        worth[known] = store.base.copy()
        for outputs, value, path in terms:
            worth[known][outputs] += value * np.prod([step[feature in known] for feature, step in path.items()])
    gains = [
        sum((worth[known | {i}] - worth[known]) / (n * comb(n - 1, len(known))) for known in worth if i not in known)
        for i in range(n)
    ]
    return np.column_stack([*gains, worth[frozenset()]])


def by_polynomials(store, row, feature):
    """One feature's value in a model of one output, with the sets of each size summed in rational arithmetic."""
    total = Fraction()
    for _, value, path in leaf_terms(store, row):
        if feature in path and value[0]:
            share, follows = path.pop(feature)
            by_size = np.array([Fraction(1)])
            for other_share, other_follows in path.values():
                by_size = np.convolve(by_size, [Fraction(other_share), int(other_follows)])
            mean = sum(worth / comb(len(path), size) for size, worth in enumerate(by_size)) / len(by_size)
            total += Fraction(value[0]) * (follows - Fraction(share)) * mean
    return float(total)
