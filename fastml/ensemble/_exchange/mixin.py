"""save_model and load_model."""

import os
import shutil
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from sklearn.base import is_classifier

from fastml._base.estimator import fits
from fastml._base.names import record_columns
from fastml.ensemble._exchange.format import LINKS, Contents
from fastml.ensemble._exchange.reading import read
from fastml.ensemble._exchange.writing import write
from fastml.tree._store import TreeStore


class ModelFiles:
    """For XGBClassifier and XGBRegressor."""

    def save_model(self: Any, fname: str | os.PathLike, *, category_names: bool = True) -> None:
        """Write the model in XGBoost's JSON format. After early stopping, that is the rounds up to the best one.

        With `category_names=False`, which treelite needs, other programs see categories only as codes.
        """
        path = Path(fname).expanduser()
        if path.suffix.lower() == ".ubj":
            raise ValueError("fastml writes JSON, not UBJSON. Give the file a name that ends in .json.")
        _replace_file(path.resolve(), write(_contents_of(self), category_names=category_names))

    @fits
    def load_model(self: Any, fname: str | os.PathLike | bytes | bytearray) -> None:
        """Become the model in a JSON file from fastml or XGBoost, given its path or its bytes.

        The file sets `objective`, `booster`, `quantile_alpha` and `huber_slope`. Other parameters stay as they are.
        """
        text = bytes(fname) if isinstance(fname, bytes | bytearray) else Path(fname).expanduser().read_bytes()
        _take_on(self, read(text, as_classifier=is_classifier(self), missing=float(self._settings().missing)))

    def _predict(self: Any, X: Any, raw: bool, *arguments: Any) -> np.ndarray:
        predictions = super()._predict(X, raw, *arguments)  # type: ignore[misc]
        return np.sort(predictions) if not raw and hasattr(self, "sorts_quantiles_") else predictions


def _contents_of(model: Any) -> Contents:
    trees, settings = model._fitted_trees(), model._settings()
    if model._default_trees < trees.n_trees:  # treelite and XGBoost's Booster use all the trees that they find
        trees = TreeStore.join([trees.tree(index) for index in range(model._default_trees)])
    # A function for an objective has no name, so any objective with the same link stands in.
    suitable = [name for name, link in LINKS.items() if link == model._link]
    objective = settings.objective if settings.objective in suitable else suitable[0]
    return Contents(
        trees=trees,
        coefficients=model._coefficients,
        schema=model._schema,
        names=model._column_names,
        classes=getattr(model, "classes_", None),
        objective=objective,
        quantiles=settings._quantiles(1).tolist() if objective == "reg:quantileerror" else None,
        sorts_quantiles=hasattr(model, "sorts_quantiles_"),
        huber_slope=getattr(model, "huber_slope", None),
        best=(model.best_iteration, float(model.best_score_))
        if hasattr(model, "best_score_") and trees.n_trees
        else None,
    )


def _take_on(model: Any, saved: Contents) -> None:
    trees, n_outputs = saved.trees, len(saved.trees.base)
    record_columns(model, len(trees.n_categories), saved.names)
    model._trees, model._coefficients, model._schema = trees, saved.coefficients, saved.schema
    model._link, model._default_trees, model.evals_result_ = int(LINKS[saved.objective]), trees.n_trees, {}
    model.booster = "gbtree" if saved.coefficients is None else "gblinear"
    if saved.best is not None:
        model._default_trees, model.best_score_ = (saved.best[0] + 1) * n_outputs, saved.best[1]
    if saved.classes is not None:
        model.classes_, model.objective = saved.classes, saved.objective.replace("reg:", "binary:")
        return
    quantiles = saved.quantiles or []
    model.objective, model.huber_slope = saved.objective, saved.huber_slope
    model.quantile_alpha = quantiles[0] if len(quantiles) == 1 else saved.quantiles
    model.n_targets_ = 1 if len(quantiles) > 1 else n_outputs
    if saved.sorts_quantiles:
        model.sorts_quantiles_ = True


def _replace_file(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
