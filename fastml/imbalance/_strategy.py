"""What `sampling_strategy` means."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from fastml._base.parameters import Count, Share, check_value

OverStrategy = Literal["auto", "all", "minority", "not minority", "not majority"] | Share | Mapping | Callable
UnderStrategy = Literal["auto", "all", "majority", "not minority", "not majority"] | Share | Mapping | Callable
Sizes = dict[Any, int]  # a number of rows for each label


def wanted_sizes(strategy: Any, sizes: Sizes, y: Any, *, grows: bool) -> Sizes:
    """How many rows each class that is to be resampled must end with, in the order of `sizes`."""
    if isinstance(strategy, str):
        wanted = _by_name(strategy, sizes, grows)
    elif isinstance(strategy, Mapping) or callable(strategy):
        wanted = _as_listed(strategy(y) if callable(strategy) else strategy, sizes)
    else:
        wanted = _by_ratio(strategy, sizes, grows)
    for label, size in wanted.items():
        if size < sizes[label] if grows else size > sizes[label]:
            raise ValueError(
                f"sampling_strategy={strategy!r} asks for {size} rows of class {label!r}, which has {sizes[label]}, "
                f"but this sampler can only {'add' if grows else 'remove'} rows."
            )
    return wanted


def _by_name(name: str, sizes: Sizes, grows: bool) -> Sizes:
    ends = {"minority": min(sizes, key=sizes.__getitem__), "majority": max(sizes, key=sizes.__getitem__)}
    goal = "majority" if grows else "minority"
    name = f"not {goal}" if name == "auto" else name
    spared = [ends[end] for end in ends if name == f"not {end}"]
    chosen = [ends[name]] if name in ends else [label for label in sizes if label not in spared]
    return dict.fromkeys(chosen, sizes[ends[goal]])


def _by_ratio(ratio: float, sizes: Sizes, grows: bool) -> Sizes:
    if len(sizes) != 2:
        raise ValueError(f"sampling_strategy can be a ratio only for 2 classes, and y has {len(sizes)}. Use a dict.")
    even = _by_name("auto", sizes, grows)
    return {label: int(size * ratio if grows else size / ratio) for label, size in even.items()}


def _as_listed(listed: Any, sizes: Sizes) -> Sizes:
    check_value("sampling_strategy(y)", listed, Mapping)
    if strangers := [label for label in listed if label not in sizes]:
        raise ValueError(f"sampling_strategy names {strangers}, which are not among the classes {list(sizes)}.")
    for label, size in listed.items():
        check_value(f"sampling_strategy[{label}]", size, Count)
    return {label: int(listed[label]) for label in sizes if label in listed}
