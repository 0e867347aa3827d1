"""The names of categories, which XGBoost stores from version 3.1."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fastml._base.tables import label_column
from fastml.ensemble._exchange.fields import integers, member, require
from fastml.tree._schema import Schema

_INT64 = 15  # XGBoost's number for the type
NO_NAMES: dict[str, list] = {"enc": [], "feature_segments": [], "sorted_idx": []}


def file_order(schema: Schema, column: int) -> list[int]:
    """Positions in the schema's categories. Those pooled as rare come last there, but take their sorted place here."""
    levels = schema.categories[column]
    positions = list(range(len(levels)))
    if len(levels) > schema.most_codes:
        positions.sort(key=lambda at: (isinstance(levels[at], str), levels[at]))
    return positions


def write_names(schema: Schema, n_columns: int, names: list[Any] | None) -> dict[str, list]:
    named = {
        column: [levels[at] for at in file_order(schema, column)]
        for column, levels in schema.categories.items()
        if schema.kinds[column] != "codes"
    }
    if not named:
        return NO_NAMES
    columns = [_write_column(named.get(column, []), label_column(names, column)) for column in range(n_columns)]
    return {
        "enc": [encoding for encoding, _ in columns],
        "feature_segments": [0, *accumulate(len(keys) for _, keys in columns)],
        "sorted_idx": [code for _, keys in columns for code in sorted(range(len(keys)), key=keys.__getitem__)],
    }


def read_names(model: dict[str, Any], n_columns: int) -> dict[int, list[Any]]:
    encodings = member(member(model, "cats", dict, {}), "enc", list, [])
    require(len(encodings) in (0, n_columns), f"cats describes {len(encodings)} of {n_columns} columns")
    named = {column: levels for column, encoding in enumerate(encodings) if (levels := _read_column(encoding))}
    require(all(len(set(levels)) == len(levels) for levels in named.values()), "cats lists a category twice")
    return named


def _write_column(levels: list[Any], label: str) -> tuple[dict[str, Any], list[Any]]:
    """The encoding, and the keys by which XGBoost searches it. It compares text as signed bytes."""
    if all(isinstance(level, str) for level in levels):
        keys = [memoryview(level.encode()).cast("b").tolist() for level in levels]
        offsets = [0, *accumulate(map(len, keys))] if keys else []
        return {"offsets": offsets, "values": [byte for key in keys for byte in key]}, keys
    for level in levels:
        if type(level) not in (int, float) or level % 1 or not -(2**63) <= level < 2**63:
            raise ValueError(
                f"Column {label} has the category {level!r}, but in XGBoost's format a column's categories are all "
                "strings or all integers. Convert them and fit again, or save the model with pickle."
            )
    return {"type": _INT64, "values": list(map(int, levels))}, levels


def _read_column(encoding: Any) -> list[Any]:
    is_recent_text = isinstance(encoding, dict) and "utf8_bytes" in encoding  # from version 3.5
    values = integers([encoding], "utf8_bytes" if is_recent_text else "values")
    if "offsets" not in encoding:
        return values.tolist()
    offsets = integers([encoding], "offsets").tolist() or [0]
    require(offsets == sorted(offsets) and offsets[0] == 0 and offsets[-1] == len(values), "cats has wrong offsets")
    require(((values >= -128) & (values < 256)).all(), "cats holds text that is not bytes")
    text = values.astype(np.uint8).tobytes()
    return [text[start:stop].decode(errors="surrogateescape") for start, stop in pairwise(offsets)]
