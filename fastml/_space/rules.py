"""The metrics beyond Minkowski's family that have a native rule. See tally.pyx."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._base.parameters import InvalidParameterError
from fastml._native.common.team import Team
from fastml._native.distances.tally import Tally

_PLAIN = ("canberra", "hamming", "braycurtis", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath")


class Rule(NamedTuple):
    name: str
    p: float = 1
    constants: np.ndarray | None = None  # one for each column, or a square matrix

    def tally(self, points: np.ndarray, team: Team, *, with_boxes: bool = False) -> Tally:
        width = points.shape[1]
        constants = np.full(width, np.inf) if self.constants is None else self.constants
        if constants.shape != (width,) * (1 + (self.name == "projected")):
            raise ValueError(f"The metric's parameter has shape {constants.shape}, but X has {width} columns.")
        return Tally(points, self.name, self.p, constants, team, with_boxes and self.name != "gapped")


def rule_for(name: Any, options: dict[str, Any]) -> Rule | None:
    """None leaves the metric to SciPy, which also judges unusual options."""
    given = set(options)
    if name == "nan_euclidean":
        return Rule("gapped", 1 if options.get("squared") else 2)
    if name in (*_PLAIN, "dice") and not given:
        return Rule("braycurtis" if name == "dice" else name)
    if name == "minkowski" and given == {"p", "w"} and options["p"] < math.inf:
        return Rule("weighted", options["p"], _read_column_weights(options["w"]))
    if name == "seuclidean" and given == {"V"}:
        variances = np.asarray(options["V"], np.float64)
        return Rule("weighted", 2, 1 / variances) if (variances > 1e-300).all() else None
    if name == "mahalanobis" and given == {"VI"}:
        return _projection(np.atleast_2d(np.asarray(options["VI"], np.float64)))
    return None


def _read_column_weights(given: Any) -> np.ndarray:
    weights = np.asarray(given)
    if weights.dtype.kind not in "biuf" or not weights.size or not ((weights >= 0) & (weights < math.inf)).all():
        raise InvalidParameterError(f"The metric parameter 'w' must list finite numbers, none negative. Got {given!r}.")
    return weights.astype(np.float64)


def _projection(precision: np.ndarray) -> Rule | None:
    try:
        return Rule("projected", 2, np.linalg.cholesky((precision + precision.T) / 2).T)
    except ValueError:  # it is not square, or not positive definite
        return None
