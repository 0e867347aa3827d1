"""Applies an ordinary estimator's methods to each partition, lazily."""

from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from distributed import futures_of
from sklearn.utils import get_tags

from fastml.dask._partitions import Rows, count_rows, lazy_blocks


class Sealed:
    """Dask would send a model's arrays apart from it, and they could arrive unaligned, which native code refuses."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.model, 4)

    def __setstate__(self, saved: bytes) -> None:
        self.model = cloudpickle.loads(saved)


def shared(model: Any) -> Any:
    """One copy of the model in the graph, for all the partitions."""
    return dask.delayed(Sealed(model), name=f"fastml-model-{uuid4().hex}", traverse=False)


def map_method(model: Any, method: str, rows: Rows, options: dict[str, Any]) -> Any:
    """A Dask array with a chunk for each partition of X, or a list of them where the method gives a list."""
    blocks, lengths = lazy_blocks(rows)
    example, held = getattr(model, method)(_blank_row(model, rows["X"]), **options), shared(model)
    blanks = [output[:0] for output in (example if isinstance(example, list) else [example])]
    apply = dask.delayed(partial(_apply, method, options, blanks), name=f"{method}-{uuid4().hex}")
    unknown: list[Any] = [np.nan] * len(blocks)
    results = [apply(held, block) for block in blocks]
    outputs = [
        da.concatenate(
            [
                da.from_delayed(result[index], (length, *blank.shape[1:]), meta=blank)
                for result, length in zip(results, lengths or unknown, strict=True)
            ]
        )
        for index, blank in enumerate(blanks)
    ]
    outputs = [_keeping_alive(output, rows) for output in outputs]
    return outputs if isinstance(example, list) else outputs[0]


def _keeping_alive(output: Any, rows: Rows) -> Any:
    """Delayed parts name the futures of a persisted input without holding them, and the user may drop that input."""
    held = futures_of([values for values in rows.values() if dask.is_dask_collection(values)])
    name = f"fastml-inputs-{uuid4().hex}"
    inputs = HighLevelGraph.from_collections(name, {(name, index): future for index, future in enumerate(held)})
    return da.Array(HighLevelGraph.merge(output.dask, inputs), output.name, output.chunks, meta=output)


def _blank_row(model: Any, X: Any) -> Any:
    """A row like X's that any model takes. It shows the shape of the results, and raises errors of usage at once."""
    is_array = isinstance(X, da.Array)
    if not is_array and X.ndim != 2:
        raise ValueError("X must be a Dask DataFrame, not a Series. Convert it with .to_frame().")
    dtype = np.float32 if all(dtype == np.float32 for dtype in ([X.dtype] if is_array else X.dtypes)) else np.float64
    row = np.full((1, X.shape[1]), np.nan if get_tags(model).input_tags.allow_nan else 0, dtype)
    return row if is_array else type(X._meta)(row, columns=X.columns)


def _apply(
    method: str, options: dict[str, Any], blanks: list[np.ndarray], held: Sealed, block: Rows
) -> list[np.ndarray]:
    if not count_rows(block["X"]):
        return blanks
    result = getattr(held.model, method)(**block, **options)
    outputs = result if isinstance(result, list) else [result]
    return [output.astype(blank.dtype, copy=False) for output, blank in zip(outputs, blanks, strict=True)]
