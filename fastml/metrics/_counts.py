"""The counting pass, from which every score of predicted labels is worked out."""

from typing import Any, NamedTuple

import numpy as np

from fastml._base.counting import count_codes, count_whole
from fastml._base.targets import place_labels, read_codes
from fastml.metrics._inputs import has_columns, read_indicators, read_pair, total_weight


class Counts(NamedTuple):
    """For each label, the weight of the rows that have it and are given it, that have it, and that are given it."""

    labels: np.ndarray
    hits: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    total: float  # the weight of all the rows

    def among(self, labels: Any) -> "Counts":
        """Of these labels, in their order. One that never occurs has counts of zero."""
        places = place_labels(labels, self.labels)
        is_found = places >= 0
        hits, true, predicted = (counts[places] * is_found for counts in (self.hits, self.true, self.predicted))
        return Counts(labels, hits, true, predicted, self.total)

    def pooled(self) -> "Counts":
        hits, true, predicted = (counts.sum(keepdims=True) for counts in (self.hits, self.true, self.predicted))
        return Counts(self.labels, hits, true, predicted, self.total * len(self.labels))


class Outcomes:
    """True and predicted labels: one for each row, or several as matrices of 0 and 1."""

    def __init__(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        self.true, self.predicted, self.weights = read_pair(y_true, y_pred, "y_pred", sample_weight)
        self.is_multilabel = has_columns(self.true)
        if self.is_multilabel != has_columns(self.predicted):
            raise ValueError(
                "Only one of y_true and y_pred has several columns: that is a mix of multilabel and single-label "
                "targets. Pass predicted labels, not probabilities."
            )
        if self.is_multilabel:
            if self.true.shape != self.predicted.shape:
                raise ValueError(f"y_true has {self.true.shape[1]} columns and y_pred has {self.predicted.shape[1]}.")
            self.true, self.predicted = read_indicators(self.true, "y_true"), read_indicators(self.predicted, "y_pred")

    def require_single_labels(self) -> None:
        if self.is_multilabel:
            raise ValueError("This score needs one label for each row: multilabel-indicator is not supported.")

    def right_and_wrong(self) -> tuple[float, float]:
        """The weight of the rows whose labels are all right, and of the rest."""
        if self.is_multilabel:
            is_wrong = (self.true != self.predicted).sum(axis=1) > 0
            right, wrong = np.bincount(is_wrong, self.weights, 2).tolist()
        else:
            right, wrong, _ = self._tally(in_full=False)[1].sum(axis=1).tolist()
        return right, wrong

    def by_label(self) -> Counts:
        """Of the labels that occur in rows of some weight, or of every column."""
        if self.is_multilabel:
            matrices = self.true * self.predicted, self.true, self.predicted
            hits, true, predicted = (m.sum(axis=0) if self.weights is None else self.weights @ m for m in matrices)
            return Counts(np.arange(len(hits)), hits, true, predicted, total_weight(self.true, self.weights))
        low, tally = self._tally(in_full=False)
        places = tally.sum(axis=0).nonzero()[0]
        hits, missed, mistaken = self._whole(tally.take(places, axis=1))
        true = hits + missed
        return Counts(self._labels(low, places), hits, true, hits + mistaken, true.sum())

    def by_row(self, columns: np.ndarray | None) -> Counts:
        """With the parts of rows and labels exchanged."""
        true, predicted = (y if columns is None else y[:, columns] for y in (self.true, self.predicted))
        hits = (true * predicted).sum(axis=1)
        return Counts(np.arange(len(hits)), hits, true.sum(axis=1), predicted.sum(axis=1), true.shape[1])

    def matrix(self, labels: np.ndarray | None) -> np.ndarray:
        """The weight of each true label (row) and predicted label (column)."""
        self.require_single_labels()
        if labels is None:
            tally = self._tally(in_full=True)[1]
            places = (tally + tally.T).any(axis=0).nonzero()[0]
            return self._whole(tally.take(places, axis=0).take(places, axis=1))
        true, predicted = (
            (place_labels(classes, labels) % (len(labels) + 1))[codes.astype(np.intp)]  # other labels come last
            for classes, codes in self._encode()
        )
        tally = count_codes(true, predicted, self.weights, len(labels) + 1, in_full=True)
        if not tally[:-1].any():
            raise ValueError(f"At least one of the labels {labels.tolist()} must be in y_true.")
        return self._whole(tally[:-1, :-1])

    def _tally(self, in_full: bool) -> tuple[int | np.ndarray, np.ndarray]:
        """With the labels that it is by: either those, or the first of a run of whole numbers."""
        if counted := count_whole(self.true, self.predicted, self.weights, in_full):
            return counted
        encoded = self._encode()
        first, second = (classes for classes, _ in encoded)
        labels = first if first.tolist() == second.tolist() else np.union1d(first, second)
        true, predicted = (
            codes if len(classes) == len(labels) else np.searchsorted(labels, classes)[codes.astype(np.intp)]
            for classes, codes in encoded
        )
        return labels, count_codes(true, predicted, self.weights, len(labels), in_full)

    def _encode(self) -> list[tuple[np.ndarray, np.ndarray]]:
        encoded = [read_codes(self.true, None, "y_true"), read_codes(self.predicted, None, "y_pred")]
        if {classes.dtype.kind for classes, _ in encoded} == {"i", "u"}:  # NumPy would join these as floats
            encoded = [(classes.astype(object), codes) for classes, codes in encoded]
        first, second = (classes[:1].tolist()[0] for classes, _ in encoded)
        try:
            sorted([first, second])
        except TypeError:
            raise ValueError(f"Mix of label input types: y_true holds {first!r} and y_pred {second!r}.") from None
        return encoded

    def _labels(self, known: int | np.ndarray, places: np.ndarray) -> np.ndarray:
        if isinstance(known, np.ndarray):
            return known[places]
        return (places + known).astype(np.promote_types(self.true.dtype, self.predicted.dtype))

    def _whole(self, counts: np.ndarray) -> np.ndarray:
        return counts.astype(np.int64) if self.weights is None else counts
