"""What the XGB estimators and classic gradient boosting share."""

from dataclasses import replace

import numpy as np

from fastml._base.examples import Examples
from fastml._base.parameters import ClassWeight
from fastml._base.targets import agree_on_classes, drop_absent_classes, match_labels, read_labels, weigh_classes
from fastml.metrics._scoring import Classifier


def flat(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] if scores.shape[1] == 1 else scores


class BoostedClassifier(Classifier):
    @property
    def n_classes_(self) -> int:
        """The length of `classes_`."""
        return len(self.classes_)

    def _labelled(self, given: Examples, class_weight: ClassWeight, known: np.ndarray | None) -> Examples:
        """The rows of some weight, with class numbers for y. A model that is being continued has `known` classes."""
        if known is None:
            classes, labels = agree_on_classes(*read_labels(given.y, given.X.shape[0]))
        else:
            classes, labels = known, match_labels(given.y, given.X.shape[0], known, "y")
        weights = weigh_classes([class_weight], [(classes, labels)], given.weights)
        examples = replace(given, y=labels, weights=weights).without_weightless()
        self.classes_, labels = drop_absent_classes(classes, examples.y) if known is None else (known, examples.y)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class with any weight, {self.classes_.tolist()[0]!r}. It needs two or more."
            )
        return replace(examples, y=labels)
