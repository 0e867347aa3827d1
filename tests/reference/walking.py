"""Prediction from a TreeStore, one row and one node at a time."""

import numpy as np


def router(store):
    split_of = np.cumsum(store.feature >= 0) - 1
    set_starts = store.set_starts

    def goes_right(node, value):
        split = split_of[node]
        if np.isnan(value):
            return not store.missing_left[split]
        if store.n_categories[store.feature[node]]:
            return np.unpackbits(store.category_sets[set_starts[split] : set_starts[split + 1]], bitorder="little")[
                int(value)
            ]
        return value > store.threshold[split]

    return goes_right


def apply(store, X):
    split_of, goes_right = np.cumsum(store.feature >= 0) - 1, router(store)

    def leaf(root, row):
        node = root
        while store.feature[node] >= 0:
            node = root + 2 * (split_of[node] - split_of[root]) + 1 + int(goes_right(node, row[store.feature[node]]))
        return node - root

    return np.array([[leaf(root, row) for root in store.roots[:-1]] for row in X])


def predict(store, X):
    leaves = (np.cumsum(store.feature < 0) - 1)[apply(store, X) + store.roots[:-1]]
    return store.base + store.value[store.value_row[leaves]].reshape(len(X), -1, len(store.base)).sum(axis=1)
