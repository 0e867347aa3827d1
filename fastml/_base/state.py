"""Saved state: built-in types and plain arrays under a format version, so that files outlive the code's insides."""

from dataclasses import fields
from typing import Any, ClassVar

FORMAT_VERSION = 1
_VERSION_KEY = "_fastml_format"
_PART_KEY = "_fastml_part"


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


def save(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: _flatten(value) for name, value in attributes.items()} | {_VERSION_KEY: FORMAT_VERSION}


def restore(state: dict[str, Any]) -> dict[str, Any]:
    version = state.get(_VERSION_KEY)
    if version != FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this fastml reads formats up to {FORMAT_VERSION}. "
            "Upgrade fastml to load it."
        )
    return {name: _rebuild(value) for name, value in state.items() if name != _VERSION_KEY}


def _flatten(value: Any) -> Any:
    return value.saved_fields() | {_PART_KEY: value.saved_name} if isinstance(value, Part) else value


def _rebuild(value: Any) -> Any:
    if not (isinstance(value, dict) and _PART_KEY in value):
        return value
    saved = dict(value)
    return Part.by_saved_name[saved.pop(_PART_KEY)].from_saved_fields(saved)
