"""SciPy does not check that a sparse matrix's entries lie inside it, though its native code and ours rely on that."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._base.memory import MOST_INDEXED, check_count


def checked_sparse(matrix: Any, title: str = "X") -> Any:
    """The matrix, as CSR unless it has arrays of indices already."""
    if matrix.format not in ("csr", "csc", "bsr", "coo"):
        matrix = matrix.tocsr()
    check_count(matrix.data.size, title, "stored values")
    if not _is_sound(matrix):
        raise ValueError(
            f"The sparse matrix {title} is damaged: its indices do not fit its shape {matrix.shape} or its data. "
            "Check the arrays that it was built from."
        )
    return matrix


def has_sound_starts(matrix: Any) -> bool:
    """Whether a compressed matrix's `indptr` divides its arrays among its rows, or its columns."""
    starts = matrix.indptr
    return bool(
        starts.shape == (_extents(matrix)[0] + 1,)
        and starts[0] == 0
        and starts[-1] <= len(matrix.indices) == len(matrix.data) <= MOST_INDEXED
        and (starts[:-1] <= starts[1:]).all()
    )


def are_below(indices: np.ndarray, limit: int) -> bool:
    """Whether these are whole numbers in range(limit). Read without their sign, negative ones are too large."""
    if indices.dtype.kind not in "iu" or not indices.size:
        return not indices.size
    largest = indices.view(indices.dtype.str.replace("i", "u")).max()
    return int(largest) < min(limit, np.iinfo(indices.dtype).max + 1)


def _is_sound(matrix: Any) -> bool:
    if matrix.format == "coo":
        axes = zip(matrix.coords, matrix.shape, strict=True)
        return all(places.shape == matrix.data.shape and are_below(places, size) for places, size in axes)
    return has_sound_starts(matrix) and are_below(matrix.indices[: matrix.indptr[-1]], _extents(matrix)[1])


def _extents(matrix: Any) -> tuple[int, int]:
    """How many runs of entries a compressed matrix has, and how many places each run has."""
    rows, columns = (1, *matrix.shape)[-2:]
    if matrix.format == "bsr":
        return rows // matrix.blocksize[0], columns // matrix.blocksize[1]
    return (columns, rows) if matrix.format == "csc" else (rows, columns)


def dense(values: Any, title: str) -> Any:
    """A user's sparse matrix as an array, and anything else as it is."""
    return checked_sparse(values, title).toarray() if sparse.issparse(values) else values
