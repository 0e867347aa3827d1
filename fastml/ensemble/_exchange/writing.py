"""From a model to the bytes of a file."""

import json
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from fastml._base.tables import label_column
from fastml._native.trees.predictor import Link
from fastml.ensemble._exchange.categories import NO_NAMES, write_names
from fastml.ensemble._exchange.format import LINKS, NOTES, Contents, to_base, to_base_score, to_float32
from fastml.ensemble._exchange.write_trees import write_trees
from fastml.tree._store import TreeStore

_VERSION = [3, 4, 0]
_UNREADABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # XGBoost's parser does not undo their escapes
_PICKLE = "or save the model with pickle."
_MOST_BASE_ERROR = 1e-3  # in log odds, or in the logarithm of a mean
_MOST_ROUNDING = 0.01  # as a share of the spread of predictions
_NOISE = 1e-12  # a spread below this share of the intercept means a constant target


def write(model: Contents, *, category_names: bool) -> bytes:
    _check_columns(model)
    _check_precision(model)
    model = _with_one_linear_base(model)
    link, base, n_columns = LINKS[model.objective], model.trees.base, len(model.trees.n_categories)
    scores = to_base_score(base, link).tolist()
    types = ["c" if column in model.schema.categories else "float" for column in range(n_columns)]
    cats = write_names(model.schema, n_columns, model.names)
    learner = {
        "attributes": _attributes(model, {} if category_names else {"cats": cats}),
        "feature_names": model.names or [],
        "feature_types": types if model.names or model.schema.categories else [],
        "gradient_booster": _booster(model, cats if category_names else NO_NAMES),
        "learner_model_param": {
            "base_score": str(scores[0]) if len(set(scores)) == 1 else _compact(scores),
            "boost_from_average": "0",
            "num_class": str(len(base) if link == Link.SOFTMAX else 0),
            "num_feature": str(n_columns),
            "num_target": str(1 if link == Link.SOFTMAX else len(base)),
        },
        "objective": _objective(model),
    }
    return _compact({"learner": learner, "version": _VERSION}).encode()


def _with_one_linear_base(model: Contents) -> Contents:
    """XGBoost starts all of a linear model's outputs from the first base_score, so unequal ones join the bias."""
    base = model.trees.base
    if model.coefficients is None or (base == base[0]).all():
        return model
    coefficients = np.vstack([model.coefficients[:-1], base + model.coefficients[-1]])
    return replace(model, coefficients=coefficients, trees=replace(model.trees, base=np.zeros(len(base))))


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=np.ndarray.tolist)


def _booster(model: Contents, cats: dict[str, list]) -> dict[str, Any]:
    trees, n_outputs = model.trees, len(model.trees.base)
    if model.coefficients is not None:
        return {"model": {"boosted_rounds": 1, "weights": model.coefficients.ravel()}, "name": "gblinear"}
    forest = {
        "cats": cats,
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(trees.n_trees)},
        "iteration_indptr": np.arange(0, trees.n_trees + 1, n_outputs),
        "tree_info": np.arange(trees.n_trees) % n_outputs,
        "trees": write_trees(trees, model.schema, model.names),
    }
    return {"model": forest, "name": "gbtree"}


def _objective(model: Contents) -> dict[str, Any]:
    name = model.objective
    if _has_unsorted_quantiles(model):
        name = "reg:squarederror"
    match name:
        case "reg:absoluteerror":
            return {"name": name}
        case "reg:quantileerror":
            return {"name": name, "quantile_loss_param": {"quantile_alpha": _compact(model.quantiles)}}
        case "reg:pseudohubererror":
            return {"name": name, "pseudo_huber_param": {"huber_slope": str(model.huber_slope or 1)}}
        case "count:poisson":
            return {"name": name, "poisson_regression_param": {"max_delta_step": "0.7"}}
        case "multi:softprob" | "multi:softmax":
            return {"name": name, "softmax_multiclass_param": {"num_class": str(len(model.trees.base))}}
    return {"name": name, "reg_loss_param": {"scale_pos_weight": "1"}}


def _has_unsorted_quantiles(model: Contents) -> bool:
    """Under its quantile objective XGBoost sorts the outputs of each row, so these go under one that leaves them be."""
    return model.objective == "reg:quantileerror" and len(model.trees.base) > 1 and not model.sorts_quantiles


def _attributes(model: Contents, more_notes: dict[str, Any]) -> dict[str, str]:
    notes = more_notes | {
        "base": model.trees.base,
        "booleans": model.schema.booleans,
        "empty": [column for column, kind in model.schema.kinds.items() if kind == "empty"],
        "from_xgboost": model.schema.from_xgboost,
    }
    if model.classes is not None:
        notes |= {"classes": _labels(model.classes), "class_type": model.classes.dtype.char.replace("T", "O")}
    if _has_unsorted_quantiles(model):
        notes["quantiles"] = model.quantiles
    task = "regressor" if model.classes is None else "classifier"
    attributes = {NOTES: _compact(notes), "scikit_learn": _compact({"_estimator_type": task})}
    if model.best is not None:
        attributes |= {"best_iteration": str(model.best[0]), "best_score": str(model.best[1])}
    return attributes


def _labels(classes: np.ndarray) -> list[Any]:
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes.tolist()]
    if classes.dtype.kind in "Mm" or not all(isinstance(label, str | int | float) for label in labels):
        raise ValueError(f"JSON cannot hold labels such as {classes[0]!r}. Fit on strings or numbers, {_PICKLE}")
    return labels


def _check_columns(model: Contents) -> None:
    if not math.isnan(model.schema.missing):
        raise ValueError(
            f"XGBoost's format cannot record missing={model.schema.missing}. Fit with NaN for the gaps, {_PICKLE}"
        )
    for column, kind in model.schema.kinds.items():
        if kind in ("date", "duration"):
            raise ValueError(
                f"Column {label_column(model.names, column)} holds {kind}s, which XGBoost's format does not have. "
                f"Convert it to numbers and fit again, {_PICKLE}"
            )
    for name in model.names or []:
        if _UNREADABLE.search(name):
            raise ValueError(f"XGBoost cannot read the control character in column {name!r}. Rename it, {_PICKLE}")


def _check_precision(model: Contents) -> None:
    trees, link = model.trees, LINKS[model.objective]
    terms = trees.value if model.coefficients is None else model.coefficients
    level, spread = abs(trees.base).max(), _spread(trees)
    largest = np.array([abs(numbers).max(initial=0) for numbers in (terms, trees.gain, trees.totals(trees.cover))])
    if not np.isfinite(to_float32(np.append(largest, level + spread))).all():
        raise ValueError(f"This model has numbers too large for float32. Scale down y or the weights, {_PICKLE}")
    if link in (Link.SIGMOID, Link.EXP):
        if not abs(to_base(to_base_score(trees.base, link), link) - trees.base).max() < _MOST_BASE_ERROR:
            raise ValueError(f"The intercept is too extreme for float32. Fit with a milder base_score, {_PICKLE}")
    elif _NOISE * level < spread < np.spacing(to_float32(level)) / _MOST_ROUNDING:
        raise ValueError(
            f"In float32, what the trees add would be lost in rounding. Centre and scale y and fit again, {_PICKLE}"
        )


def _spread(trees: TreeStore) -> float:
    """The most by which two rows' raw scores can differ."""
    values, firsts = trees.value[trees.value_row, 0], (trees.roots[:-1] + np.arange(trees.n_trees)) // 2
    return float(np.sum(np.maximum.reduceat(values, firsts) - np.minimum.reduceat(values, firsts)))
