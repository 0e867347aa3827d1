"""X @ coefs.T + intercepts, in one pass over X as the user holds it."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.mapped import MappedRows
from fastml._base.numbers import CompressedRows, Numbers
from fastml._base.threads import team_for
from fastml._native.common.magnitude import largest_magnitude
from fastml._native.linear.dense import DenseDesign
from fastml._native.linear.sparse import SparseDesign


def predict_linear(numbers: Numbers, coefs: np.ndarray, intercepts: Any) -> np.ndarray:
    values, width = numbers.values, numbers.values.shape[1]
    if coefs.shape[1:] != (width,) or not len(coefs):
        raise ValueError(f"The model's coefficients do not fit the {width} columns of X.")
    joined = np.empty((len(coefs), width + 1))
    joined[:, :-1], joined[:, -1] = coefs, intercepts
    predictions = _design_of(values).times(joined, team_for(None, values.size * len(coefs) / 8))
    if math.isnan(largest_magnitude(predictions)):
        numbers.refuse_non_finite()
    return predictions.T


def _design_of(values: Any) -> DenseDesign | SparseDesign:
    if sparse.issparse(values):
        return SparseDesign(CompressedRows.of(values), 1)
    return DenseDesign(MappedRows.of(values), np.zeros(values.shape[1]), 1)
