"""X @ coefs.T + intercepts, in one pass over X as the user holds it."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.entries import checked_sparse
from fastml._base.mapped import MappedRows
from fastml._base.names import check_columns
from fastml._base.numbers import CompressedRows, Numbers, read_matrix_for
from fastml._base.tables import check_shape
from fastml._base.threads import team_for
from fastml._native.common.magnitude import largest_magnitude
from fastml._native.linear.dense import DenseDesign
from fastml._native.linear.sparse import SparseDesign


def read_for_products(model: Any, X: Any) -> Numbers:
    """Products need no floats made of integers, and no sparse row sorted or rid of repeated columns."""
    is_compressed = sparse.issparse(X) and X.format == "csr" and X.dtype.char in "fd"
    is_whole = type(X) is np.ndarray and X.dtype == np.int64 and X.flags.aligned
    if not hasattr(model, "n_features_in_") or not (is_compressed or is_whole):
        return read_matrix_for(model, X, mapped=True)
    check_shape(X.shape)
    check_columns(model, X.shape[1], None)
    return Numbers(checked_sparse(X) if is_compressed else MappedRows(X))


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
    cells, chosen = (values.cells, values.chosen) if isinstance(values, MappedRows) else (values, None)
    return DenseDesign(cells, np.zeros(values.shape[1]), 1, chosen=chosen)
