"""Labels, numeric targets and weights."""

from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from fastml._base.columns import factorize_objects, factorize_series, read_array
from fastml._base.counting import count_whole
from fastml._base.memory import check_count
from fastml._base.parameters import ClassWeight, InvalidParameterError
from fastml._base.peers import peers
from fastml._native.common.distinct import number_strings

_LONG_SERIES = 1000


def read_numbers(values: Any, name: str, n_rows: int, *, most_dimensions: int = 1) -> np.ndarray:
    """Finite float64 values, one (or one row of them) for each row of X."""
    array = as_array(values, name, n_rows)
    if array.ndim > most_dimensions:
        raise ValueError(f"{name} must have at most {most_dimensions} dimension(s). Got shape {array.shape}.")
    column = read_array(array.ravel(), name)
    if column.kind not in ("number", "empty"):
        raise ValueError(f"{name} must hold numbers, but holds {column.kind} such as {array.flat[0]!r}.")
    numbers = column.values.astype(np.float64, copy=False).reshape(array.shape)
    _check_finite(numbers, name)
    return numbers


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    classes, codes = read_codes(y, n_rows, "y")
    return classes, codes.astype(np.intp)


def read_codes(y: Any, n_rows: int | None, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The same without a copy: where the labels are their own positions, those are y itself, of whatever type."""
    if type(y) is not np.ndarray and is_text_series(y):
        _check_length(len(y), name, n_rows)
        return _sort_levels(*factorize_series(nw.from_native(y, series_only=True)), name)
    labels = as_array(y, name, n_rows)
    if labels.ndim == 2 and labels.shape[1] != 1:
        raise ValueError(
            f"y should be a 1d array of labels, but has shape {labels.shape}. "
            "For several labels in a row, use sklearn.multioutput.MultiOutputClassifier."
        )
    labels = column_or_1d(labels, warn=True) if labels.ndim > 1 else labels
    if labels.dtype.kind in "OT":
        return _sort_levels(*factorize_objects(labels, name), name)
    if labels.dtype.kind == "U":
        codes, strings = number_strings(np.require(labels, requirements=["C", "A"]))
        order = strings.argsort()
        return strings[order], order.argsort()[codes]
    if counted := count_whole(labels, labels, None):
        return _close_up(labels, *counted)
    classes = np.unique(labels)
    _check_discrete(classes, name)
    return classes, np.searchsorted(classes, labels)


def is_text_series(y: Any) -> bool:
    """Whether this is a pandas, polars or pyarrow column of strings or categories, worth reading in its own way."""
    if getattr(getattr(y, "dtype", None), "kind", "O") in "biuf" or not nw.dependencies.is_into_series(y):
        return False
    return len(y) >= _LONG_SERIES and nw.from_native(y, series_only=True).dtype in (nw.String, nw.Categorical, nw.Enum)


def list_labels(labels: Any) -> np.ndarray:
    """A `labels` option: some distinct labels, in the user's order."""
    listed = as_array(labels, "labels")
    if listed.ndim != 1 or not 0 < len(listed) == len(set(listed.tolist())):
        raise ValueError(f"'labels' must list at least one label, and each must be unique. Got {labels!r}.")
    return listed


def read_label_columns(y: Any, n_rows: int, *, warn_of_column: bool = False) -> list[tuple[np.ndarray, np.ndarray]]:
    """read_labels for each output."""
    if nw.dependencies.is_into_dataframe(y):
        return [read_labels(series.to_native(), n_rows) for series in nw.from_native(y, eager_only=True).iter_columns()]
    if nw.dependencies.is_into_series(y) or (labels := as_array(y, "y", n_rows)).ndim != 2 or not labels.size:
        return [read_labels(y, n_rows)]
    if warn_of_column and labels.shape[1] == 1:
        return [read_labels(y, n_rows)]
    return [read_labels(column, n_rows) for column in labels.T]


def read_targets(y: Any, n_rows: int, name: str = "y", *, warn_of_column: bool = False) -> np.ndarray:
    """A column for each output."""
    targets = read_numbers(y, name, n_rows, most_dimensions=2)
    if not targets.size:
        raise ValueError(f"{name} has no columns: its shape is {targets.shape}.")
    if warn_of_column and targets.shape[1:] == (1,):
        column_or_1d(targets, warn=True)
    return targets.reshape(n_rows, -1)


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = read_numbers(
        np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight, name, n_rows
    )
    if weights.min() < 0:
        raise ValueError(f"{name} cannot be negative, but row {weights.argmin()} has {weights.min()}.")
    if not weights.any():
        raise ValueError(f"{name} is zero for every row. At least one weight must be positive.")
    return weights


def weigh_classes(
    class_weights: list[ClassWeight], outputs: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray | None
) -> np.ndarray | None:
    """Each row's weight, times that of its class in each output. "balanced" gives every class the same total."""
    factors = [
        class_factors(class_weight, classes, labels, weights)[labels]
        for class_weight, (classes, labels) in zip(class_weights, outputs, strict=True)
        if class_weight is not None
    ]
    if not factors:
        return weights
    return read_weights(np.prod(factors, axis=0) * (1 if weights is None else weights), len(factors[0]), "class_weight")


def class_factors(
    class_weight: ClassWeight, classes: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    if not isinstance(class_weight, dict):
        totals = peers().sum(np.bincount(labels, weights, len(classes)))
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, np.zeros(len(classes)), where=totals > 0)
    known = classes.tolist()
    strangers = [label for label in class_weight if label not in known]
    if strangers and any(label not in class_weight for label in known):  # a fold may lack a class, but not so
        raise ValueError(f"class_weight names {strangers}, which are not among the classes {known}.")
    return read_numbers([class_weight.get(label, 1.0) for label in known], "class_weight", len(known))


def agree_on_classes(classes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes of all the peers, and these rows' positions among them."""
    if peers().size == 1:
        return classes, labels
    everyone = peers().combine(classes, _all_classes)
    return everyone, place_labels(classes, everyone)[labels]


def _all_classes(each: list[np.ndarray]) -> np.ndarray:
    if len({classes.dtype.kind in "biuf" for classes in each}) > 1:
        raise ValueError("Unknown label type: some partitions of y hold numbers, and others do not.")
    return read_labels(np.concatenate(each), sum(map(len, each)))[0]


def drop_absent_classes(classes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    present = peers().sum(np.bincount(labels, minlength=len(classes))) > 0
    return (classes, labels) if present.all() else (classes[present], (np.cumsum(present) - 1)[labels])


def match_labels(y: Any, n_rows: int, classes: np.ndarray, name: str) -> np.ndarray:
    """Each row's position among classes that are already known."""
    found, labels = read_labels(y, n_rows)
    positions = place_labels(found, classes)
    if positions.min() < 0:
        raise ValueError(f"{name} has the labels {found[positions < 0].tolist()}, which the training rows lack.")
    return positions[labels]


def place_labels(found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    positions = {label: position for position, label in enumerate(classes.tolist())}
    return np.array([positions.get(label, -1) for label in found.tolist()])


def as_array(values: Any, name: str, n_rows: int | None = None) -> np.ndarray:
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None.")
    if sparse.issparse(values):
        raise InvalidParameterError(f"{name} cannot be sparse. Convert it with .toarray().")
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"{name} contains masked (missing) values. Drop those rows.")
    array = np.asarray(values)
    if (
        array.dtype.kind in "US"
        and isinstance(values, Iterable)
        and not isinstance(values, np.ndarray)
        and len(set(map(type, values))) > 1
    ):
        array = np.array(values, object)  # keeps a NaN among strings from becoming the label "nan"
    _check_length(len(array) if array.ndim else 1, name, n_rows)
    return np.atleast_1d(array)


def _check_length(length: int, name: str, n_rows: int | None) -> None:
    check_count(length, name, "samples")
    if n_rows not in (None, length):
        raise ValueError(f"Found inconsistent numbers of samples: there are {n_rows} rows, and {name} has {length}.")


def _check_finite(numbers: np.ndarray, name: str) -> None:
    if not np.isfinite(numbers).all():
        fault = "NaN (missing values)" if np.isnan(numbers).any() else "infinity"
        raise ValueError(f"Input {name} contains {fault}. Drop or fill those rows.")


def _close_up(labels: np.ndarray, low: int, tally: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """read_codes, for whole numbers that have been counted."""
    places = tally[0].nonzero()[0]
    classes = (places + low).astype(labels.dtype)
    if low == 0 and places[-1] < len(places):
        return classes, labels
    return classes, ((tally[0] > 0).cumsum() - 1)[labels.astype(np.intp, copy=False) - low]


def _check_discrete(classes: np.ndarray, name: str) -> None:
    if classes.dtype.kind in "fcMm":
        _check_finite(classes, name)
    if classes.dtype.kind == "c" or (classes.dtype.kind == "f" and (classes != np.round(classes)).any()):
        raise ValueError(
            f"Unknown label type: continuous. Classes must be discrete, but {name} holds numbers with fractions. "
            "Those are for a regressor, or for a score of probabilities."
        )


def _sort_levels(codes: np.ndarray, levels: list[Any], name: str) -> tuple[np.ndarray, np.ndarray]:
    if codes.min() < 0:
        raise ValueError(f"Input {name} contains NaN (missing values), first in row {codes.argmin()}. Drop those rows.")
    try:
        order = sorted(range(len(levels)), key=levels.__getitem__)
    except TypeError as error:
        raise ValueError(f"Unknown label type: {name} mixes labels that cannot be sorted ({error}).") from None
    classes = np.fromiter((levels[index] for index in order), object)
    if all(isinstance(label, int | float | np.number | np.bool_) for label in classes):
        classes = np.array(classes.tolist())
        _check_discrete(classes, name)
    return classes, np.array(order).argsort()[codes]
