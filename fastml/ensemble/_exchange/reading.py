"""From the bytes of a file to a model."""

import math
from typing import Any

import numpy as np

from fastml._native.trees.predictor import Link
from fastml.ensemble._exchange.categories import read_names
from fastml.ensemble._exchange.fields import (
    count,
    finite,
    integers,
    member,
    parse,
    quoted_numbers,
    reals,
    require,
    strings,
)
from fastml.ensemble._exchange.format import LINKS, NOTES, Contents, to_base, to_base_score, to_float32
from fastml.ensemble._exchange.read_trees import FileTrees
from fastml.tree._bins import most_categories
from fastml.tree._schema import Schema

_MOST_COLUMNS, _MOST_OUTPUTS, _MOST_TREES = 2**26, 2**16, 2**31 - 1
# The versions of XGBoost from which each holds.
_CLIPS_PROBABILITY, _SORTS_QUANTILES, _STORES_ANY_TEXT = [3, 2], [3, 4], [3, 4]
_NEXT_FORMAT = [4]


def read(text: bytes, *, as_classifier: bool, missing: float) -> Contents:
    if text[:2] in (b"{L", b"{l", b"{I", b"{i", b"{U") or text.startswith(b"binf"):
        raise ValueError(
            "The model file is in one of XGBoost's binary formats, such as UBJSON. "
            "Load it in XGBoost and save it under a name that ends in .json."
        )
    document = parse(text, "The model file")
    if not (isinstance(document, dict) and "learner" in document):
        raise ValueError("The file is JSON, but not a model. It should come from save_model, not from dump_model.")
    return _Reader(document).contents(as_classifier, missing)


class _Reader:
    def __init__(self, document: dict[str, Any]) -> None:
        self.version = integers([document], "version", [3]).tolist()
        if self.version >= _NEXT_FORMAT:
            raise ValueError(f"The model file is from XGBoost {self.version[0]}, and fastml reads up to XGBoost 3.")
        self.learner = member(document, "learner", dict)
        self.attributes = member(self.learner, "attributes", dict, {})
        self.notes = self._attribute(NOTES)
        self.parameters = member(self.learner, "learner_model_param", dict)
        self.n_columns = count(self.parameters, "num_feature", _MOST_COLUMNS)
        require(self.n_columns, "num_feature is 0")
        self.loss = member(self.learner, "objective", dict)
        self.objective = member(self.loss, "name", str)
        if self.objective not in LINKS:
            raise ValueError(f"fastml cannot run the objective {self.objective[:40]!r}. It has {', '.join(LINKS)}.")
        self.link = LINKS[self.objective]
        self.n_outputs = self._count_outputs()

    def contents(self, as_classifier: bool, missing: float) -> Contents:
        self._check_task(as_classifier)
        booster = member(self.learner, "gradient_booster", dict)
        kind = member(booster, "name", str)
        require(kind in ("gbtree", "dart", "gblinear"), f"there is no booster called {kind[:40]!r}")
        model = member(member(booster, "gbtree", dict) if kind == "dart" else booster, "model", dict)
        listed = FileTrees([] if kind == "gblinear" else self._rounds(model), self.n_columns)
        schema = self._schema(model, listed.count_codes(), missing)
        weights = _tree_weights(booster if "weight_drop" in booster else model, len(listed.trees))
        base = self._base(is_linear=kind == "gblinear")
        trees = listed.store(base, schema.count_categories(self.n_columns), weights, exact=bool(self.notes))
        require(kind != "gblinear" or not schema.categories, "a linear model has categories")
        require(kind != "dart" or "weight_drop" in booster, "weight_drop is absent")
        return Contents(
            trees=trees,
            coefficients=self._coefficients(model) if kind == "gblinear" else None,
            schema=schema,
            names=self._names(),
            classes=self._classes() if as_classifier else None,
            best=None if kind == "gblinear" else self._best(trees.n_trees // self.n_outputs),
            **self._loss_settings(),
        )

    def _attribute(self, name: str) -> dict[str, Any]:
        return member({name: parse(member(self.attributes, name, str, "{}"), f"The attribute {name}")}, name, dict)

    def _count_outputs(self) -> int:
        n_classes = count(self.parameters, "num_class", _MOST_OUTPUTS)
        n_targets = count(self.parameters, "num_target", _MOST_OUTPUTS, "1")
        if self.link == Link.SOFTMAX:
            require(n_classes > 1 and n_targets == 1, f"num_class or num_target does not suit {self.objective}")
            return n_classes
        require(n_classes <= 1 <= n_targets, f"num_class or num_target does not suit {self.objective}")
        if self.link == Link.SIGMOID and n_targets > 1:
            raise ValueError("fastml cannot run a logistic model of several targets (multi-label classification).")
        return n_targets

    def _check_task(self, as_classifier: bool) -> None:
        stated = self._attribute("scikit_learn").get("_estimator_type")
        is_classifier = self.link == Link.SOFTMAX
        if self.link == Link.SIGMOID:
            is_classifier = as_classifier if stated is None else stated == "classifier"
        if is_classifier != as_classifier:
            task = "classifier" if is_classifier else "regressor"
            raise ValueError(f"The file holds a {task} ({self.objective}). Load it with XGB{task.title()}.")

    def _rounds(self, model: dict[str, Any]) -> list[Any]:
        trees, parameters = member(model, "trees", list), member(model, "gbtree_model_param", dict)
        if count(parameters, "num_parallel_tree", _MOST_TREES, "1") > 1:
            raise ValueError("fastml cannot run a model with num_parallel_tree above 1.")
        require(count(parameters, "num_trees", _MOST_TREES) == len(trees), "num_trees is not the number of trees")
        if any(count(member(tree, "tree_param", dict), "size_leaf_vector", _MOST_OUTPUTS) > 1 for tree in trees):
            raise ValueError("fastml cannot run trees with several outputs (multi_strategy='multi_output_tree').")
        outputs = integers([model], "tree_info", [len(trees)])
        require(
            len(trees) % self.n_outputs == 0
            and (outputs == np.arange(len(trees)) % self.n_outputs).all()
            and model.get("iteration_indptr") in (None, list(range(0, len(trees) + 1, self.n_outputs))),
            "its rounds do not have one tree for each output, in order",
        )
        return trees

    def _coefficients(self, model: dict[str, Any]) -> np.ndarray:
        weights = finite(reals([model], "weights", [(self.n_columns + 1) * self.n_outputs]), "weights")
        return (weights if self.notes else to_float32(weights).astype(np.float64)).reshape(-1, self.n_outputs)

    def _base(self, *, is_linear: bool) -> np.ndarray:
        score = to_float32(quoted_numbers(self.parameters, "base_score"))
        require(len(score) in (1, self.n_outputs), f"base_score has {len(score)} numbers for {self.n_outputs} outputs")
        score = np.resize(score[:1] if is_linear else score, self.n_outputs)  # linear models use only the first
        base = to_base(score, self.link, clips=self.version >= _CLIPS_PROBABILITY)
        require(np.isfinite(base).all(), f"base_score is out of range for {self.objective}")
        if not self.notes:
            return base
        exact = finite(reals([self.notes], "base", [self.n_outputs]), "base")
        return exact if np.allclose(to_base_score(exact, self.link), score, rtol=1e-6, atol=0) else base

    def _schema(self, model: dict[str, Any], n_codes: dict[int, int], missing: float) -> Schema:
        named = read_names(self.notes if "cats" in self.notes else model, self.n_columns)
        texts = "".join(level for levels in named.values() for level in levels if isinstance(level, str))
        if not (texts.isascii() or self.notes or self.version >= _STORES_ANY_TEXT):
            raise ValueError(
                "Before version 3.4, XGBoost garbles the names of categories that are not ASCII. "
                "Train with a later version, or rename those categories."
            )
        # A split of the gaps from all the categories lists one code past the last.
        require(
            all(n_codes.get(column, 0) <= len(levels) + bool(self.notes) for column, levels in named.items()),
            "a split lists a category that has no name",
        )
        types = strings(self.learner, "feature_types", self.n_columns)
        marked = {column for column, kind in enumerate(types) if kind == "c"}
        require(not types or marked >= {*named, *n_codes}, "feature_types marks categories as numbers")
        coded = {column: list(range(n_codes.get(column, 0) + 1)) for column in {*marked, *n_codes} - {*named}}
        categories = dict(sorted((named | coded).items()))
        kinds = {column: "category" if column in named else "codes" for column in categories}
        kinds |= {column: "empty" for column in self._noted_columns("empty") if column not in kinds}
        most_codes = max([most_categories(0), *map(len, categories.values())])
        from_xgboost = member(self.notes, "from_xgboost", bool, True)
        return Schema(kinds, categories, self._noted_columns("booleans"), most_codes, missing, from_xgboost)

    def _noted_columns(self, name: str) -> list[int]:
        columns = integers([self.notes] if self.notes else [], name)
        require(((columns >= 0) & (columns < self.n_columns)).all(), f"{name} is out of range")
        return columns.tolist()

    def _names(self) -> list[Any] | None:
        names = strings(self.learner, "feature_names", self.n_columns)
        require(len(set(names)) == len(names), "feature_names has a name twice")
        return names or None

    def _classes(self) -> np.ndarray:
        n_classes = max(2, self.n_outputs)
        if "classes" not in self.notes:
            return np.arange(n_classes)
        labels, dtype = member(self.notes, "classes", list), member(self.notes, "class_type", str)
        require(all(isinstance(label, str | int | float) for label in labels), "classes holds what is not a label")
        require(len(set(labels)) == len(labels) == n_classes, f"classes does not hold {n_classes} labels")
        require(dtype in list("?bBhHiIlLqQefdUO"), "class_type is not a type of label")
        try:
            with np.errstate(over="ignore"):
                classes = np.array(labels, dtype)
        except (ValueError, OverflowError):
            classes = np.array([])
        require(classes.tolist() == labels, "classes does not suit class_type")
        return classes

    def _best(self, n_rounds: int) -> tuple[int, float] | None:
        if "best_iteration" not in self.attributes:
            return None
        score = quoted_numbers(self.attributes, "best_score")[0] if "best_score" in self.attributes else math.nan
        return count(self.attributes, "best_iteration", n_rounds - 1), float(score)

    def _loss_settings(self) -> dict[str, Any]:
        objective, quantiles, slope = self.objective, None, None
        if objective == "reg:quantileerror":
            quantiles = quoted_numbers(member(self.loss, "quantile_loss_param", dict), "quantile_alpha").tolist()
        elif objective == "reg:squarederror" and "quantiles" in self.notes:
            objective, quantiles = "reg:quantileerror", reals([self.notes], "quantiles").tolist()
        elif objective == "reg:pseudohubererror":
            slope = float(quoted_numbers(member(self.loss, "pseudo_huber_param", dict), "huber_slope")[0])
            require(0 < slope < math.inf, "huber_slope is not positive")
        if quantiles is not None:
            require(len(quantiles) in (1, self.n_outputs), "quantile_alpha does not agree with num_target")
            require(all(0 <= quantile <= 1 for quantile in quantiles), "quantile_alpha is out of range")
        sorts = objective == self.objective and len(quantiles or ()) > 1 and self.version >= _SORTS_QUANTILES
        return {"objective": objective, "quantiles": quantiles, "sorts_quantiles": sorts, "huber_slope": slope}


def _tree_weights(owner: dict[str, Any], n_trees: int) -> np.ndarray:
    """Training with dropout leaves a weight on each tree."""
    if "weight_drop" not in owner:
        return np.ones(n_trees)
    return finite(reals([owner], "weight_drop", [n_trees]), "weight_drop")
