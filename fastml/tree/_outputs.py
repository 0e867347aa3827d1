"""How trees and their ensembles read y, and turn leaf values into predictions."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import Tags

from fastml._base.choices import likeliest
from fastml._base.examples import Examples
from fastml._base.parameters import InvalidParameterError
from fastml._base.tables import RawTable
from fastml._base.targets import (
    agree_on_classes,
    drop_absent_classes,
    place_labels,
    read_label_columns,
    read_targets,
    read_weights,
    weigh_classes,
)
from fastml.metrics._losses import r2_score
from fastml.metrics._scoring import Classifier, Regressor

CLASS_WEIGHT_DOC = """class_weight
        A factor for each label, a list of such dicts for several outputs, or "balanced"."""


class Outputs:
    """`_values` gives a row of leaf values for each row: every output's class shares side by side, or its number."""

    if TYPE_CHECKING:
        n_outputs_: int

    _takes_several_outputs = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.multi_output = self._takes_several_outputs
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = self._takes_several_outputs
        return tags

    def _values(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _read_examples(self, X: RawTable, y: Any, sample_weight: Any) -> Examples:
        """The rows of positive weight. Their y has a column for each output, with class numbers for labels."""
        raise NotImplementedError

    def _read_held_out(self, y: Any, n_rows: int) -> np.ndarray:
        """Like the examples' y, for a model that is already fitted."""
        raise NotImplementedError

    def _check_outputs(self, count: int) -> None:
        if count != self.n_outputs_:
            raise ValueError(f"y has {count} column(s), but the model was fitted on {self.n_outputs_}.")

    def _all_classes(self) -> list[np.ndarray]:
        """For each output; none for a regressor."""
        return []

    def _class_counts(self) -> list[int]:
        return [len(classes) for classes in self._all_classes()]

    def _by_output(self, values: np.ndarray) -> Any:
        return values if self.n_outputs_ == 1 else np.split(values, np.cumsum(self._class_counts())[:-1], axis=1)

    def _arrange_contributions(self, contributions: np.ndarray) -> Any:
        """So that sums over the last axis have the shape of `predict_proba`, or of a regressor's `predict`."""
        if not self._class_counts():
            return contributions
        return self._by_output(contributions.reshape(len(contributions), -1, contributions.shape[-1]))

    def _from_numbers(self, y: np.ndarray) -> np.ndarray:
        """The examples' y, as the user gave it."""
        return y[:, 0] if self.n_outputs_ == 1 else y

    def _default_score(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
        raise NotImplementedError

    def _to_predictions(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _set_outputs(self, count: int) -> None:
        if count > 1 and not self._takes_several_outputs:
            raise ValueError(
                f"y should be a 1d array, but has {count} columns. Wrap {type(self).__name__} in one of "
                "sklearn.multioutput's estimators."
            )
        self.n_outputs_ = count


class PredictsNumbers(Outputs, Regressor):
    def predict(self, X: Any) -> np.ndarray:
        """A number for each row; for several outputs, a column for each."""
        return self._to_predictions(self._values(X))

    def _to_predictions(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _default_score(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
        return r2_score(truth, predicted, sample_weight=weights)

    def _read_examples(self, X: RawTable, y: Any, sample_weight: Any) -> Examples:
        targets = read_targets(y, X.shape[0], warn_of_column=not self._takes_several_outputs)
        self._set_outputs(targets.shape[1])
        return Examples(X, targets, read_weights(sample_weight, X.shape[0])).without_weightless()

    def _read_held_out(self, y: Any, n_rows: int) -> np.ndarray:
        targets = read_targets(y, n_rows)
        self._check_outputs(targets.shape[1])
        return targets


class PredictsClasses(Outputs, Classifier):
    if TYPE_CHECKING:
        classes_: Any
        n_classes_: Any

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class; for several outputs, a column for each. Ties go to the first in `classes_`."""
        return self._to_predictions(self._values(X))

    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`; for several outputs, a list of such arrays."""
        return self._by_output(self._values(X))

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._values(X)))

    def _to_predictions(self, values: np.ndarray) -> np.ndarray:
        if self.n_outputs_ == 1:
            return likeliest(self.classes_, values)
        return self._from_numbers(np.column_stack([shares.argmax(axis=1) for shares in self._by_output(values)]))

    def _from_numbers(self, y: np.ndarray) -> np.ndarray:
        outputs = [classes.take(labels) for classes, labels in zip(self._all_classes(), y.T, strict=True)]
        if len({output.dtype.kind for output in outputs}) > 1:  # keeps numbers from becoming text
            outputs = [output.astype(object) for output in outputs]
        return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)

    def _default_score(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
        """The share of rows with every output right."""
        return float(np.average((truth == predicted).reshape(len(truth), -1).all(axis=1), weights=weights))

    def _read_examples(self, X: RawTable, y: Any, sample_weight: Any) -> Examples:
        outputs = read_label_columns(y, X.shape[0], warn_of_column=not self._takes_several_outputs)
        self._set_outputs(len(outputs))
        outputs = [agree_on_classes(classes, labels) for classes, labels in outputs]
        weights = weigh_classes(self._class_weights(), outputs, read_weights(sample_weight, X.shape[0]))
        examples = Examples(X, np.column_stack([labels for _, labels in outputs]), weights).without_weightless()
        outputs = [
            drop_absent_classes(classes, labels) for (classes, _), labels in zip(outputs, examples.y.T, strict=True)
        ]
        self._set_classes([classes for classes, _ in outputs])
        return replace(examples, y=np.column_stack([labels for _, labels in outputs]))

    def _read_held_out(self, y: Any, n_rows: int) -> np.ndarray:
        """A label that the model does not know becomes -1, which no prediction matches."""
        outputs, columns = read_label_columns(y, n_rows), []
        self._check_outputs(len(outputs))
        for (found, labels), known in zip(outputs, self._all_classes(), strict=True):
            columns.append(place_labels(found, known)[labels])
            if columns[-1].max() < 0:
                raise ValueError(f"y has the labels {found.tolist()}, and none is among the classes {known.tolist()}.")
        return np.column_stack(columns)

    def _all_classes(self) -> list[np.ndarray]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _set_classes(self, classes: list[np.ndarray]) -> None:
        self.classes_ = classes[0] if len(classes) == 1 else classes
        self.n_classes_ = len(classes[0]) if len(classes) == 1 else [len(known) for known in classes]

    def _class_weights(self) -> list[Any]:
        chosen = getattr(self, "class_weight", None)
        if chosen is None or isinstance(chosen, str):
            return [chosen] * self.n_outputs_
        each = chosen if isinstance(chosen, list) else [chosen]
        if len(each) != self.n_outputs_ or not all(isinstance(factors, dict) for factors in each):
            raise InvalidParameterError(f"class_weight needs a dict for each of the {self.n_outputs_} outputs.")
        return each
