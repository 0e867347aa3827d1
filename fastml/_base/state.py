"""Saved state: built-in types and plain arrays under a format version, so that files outlive the code's insides."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fastml._base.entries import checked_sparse

FORMAT_VERSION = 1
_VERSION_KEY = "_fastml_format"
_PART_KEY = "_fastml_part"
_SPARSE_KEY = "_fastml_sparse"
_SPARSE_TYPES = {
    cls.__name__: cls for cls in (sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.csc_matrix)
}


class Part:
    """A private dataclass that a fitted model holds. It is saved as a dict of its fields, without any caches."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    by_saved_name: ClassVar[dict[str, type["Part"]]] = {}
    saved_name: ClassVar[str]

    def __init_subclass__(cls, saved_name: str) -> None:
        cls.saved_name = saved_name
        Part.by_saved_name[saved_name] = cls

    def saved_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_saved_fields(cls, saved: dict[str, Any]) -> "Part":
        return cls(**saved)

    def _is_sound(self) -> bool:
        """Whether restored fields agree well enough for native code, which follows them without checking."""
        return True


def save(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: _flatten(value) for name, value in attributes.items()} | {_VERSION_KEY: FORMAT_VERSION}


def restore(model: Any, state: dict[str, Any]) -> None:
    """Give the model its saved attributes, unless they fail its `_is_sound` or that of a part."""
    version = state.get(_VERSION_KEY)
    if version != FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this fastml reads formats up to {FORMAT_VERSION}. "
            "Upgrade fastml to load it."
        )
    trial = object.__new__(type(model))
    try:
        vars(trial).update((name, _rebuild(value)) for name, value in state.items() if name != _VERSION_KEY)
        _require_sound(trial, "attributes")
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"The saved {type(model).__name__} is damaged: {error}") from error
    vars(model).update(vars(trial))


def _require_sound(holder: Any, name: str) -> None:
    if not holder._is_sound():
        raise ValueError(f"the sizes, types or indices in its {name} do not agree.")


def _flatten(value: Any) -> Any:
    if isinstance(value, Part):
        return {name: _flatten(field) for name, field in value.saved_fields().items()} | {_PART_KEY: value.saved_name}
    if type(value) in _SPARSE_TYPES.values():  # SciPy's own pickles name its private modules
        return {
            _SPARSE_KEY: type(value).__name__,
            "arrays": (value.data, value.indices, value.indptr),
            "shape": value.shape,
        }
    return value


def _rebuild(value: Any) -> Any:
    if isinstance(value, dict) and _PART_KEY in value:
        saved = {name: _rebuild(field) for name, field in value.items()}
        part = Part.by_saved_name[saved.pop(_PART_KEY)].from_saved_fields(saved)
        _require_sound(part, part.saved_name)
        return part
    if isinstance(value, dict) and _SPARSE_KEY in value:
        return checked_sparse(_SPARSE_TYPES[value[_SPARSE_KEY]](value["arrays"], value["shape"]), "in it")
    # Arrays that arrive out of band, as from a Dask worker, may start anywhere in a buffer.
    return value.copy("K") if isinstance(value, np.ndarray) and not value.flags.aligned else value
