"""Writes docs/api.md from the docstrings and signatures of the public modules."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from textwrap import fill
from types import ModuleType
from typing import Any, Literal, get_args, get_origin

import fastml

PAGE = Path(__file__).with_suffix(".md")
MODULES = [import_module(f"fastml.{name}") for name in (*fastml._SUBMODULES, "metrics.pairwise", "plot", "dask")]
PREFACE = """# API reference

`make docs` writes this page from the docstrings. [Inputs and behaviour](estimators.md) holds for every estimator.
Methods inherited from scikit-learn, such as `get_params`, `set_output` and `fit_predict`, are left out.
"""

Entries = dict[str, str]  # a line of Markdown, and the names that can stand for it beside a link
Owners = dict[str, str]  # a line, and the first class that had it


def render() -> str:
    index = [f"| {_link(module.__name__)} | {', '.join(map(_link, module.__all__))} |" for module in MODULES]
    parts = [PREFACE + "\n| Module | Contents |\n|---|---|\n" + "\n".join(index)]
    parts += ["## fastml", *_section("show_config", fastml.show_config, {})]
    for module in MODULES:
        parts += [f"## {module.__name__}", _prose(docstring(module))]
        parts += _dask_sections(module) if module is fastml.dask else _sections(module)
    return "\n\n".join(filter(None, parts)) + "\n"


def docstring(member: Any) -> str:
    """Its own: neither a base class's, nor the signature that a dataclass or named tuple gets for want of one."""
    text = inspect.cleandoc(member.__doc__ or "")
    return "" if inspect.isclass(member) and text.startswith(f"{member.__name__}(") else text


def _sections(module: ModuleType) -> Iterator[str]:
    owners: Owners = {}
    parent = import_module(module.__name__.rpartition(".")[0])  # whose section has what it exports too
    for name in (name for name in module.__all__ if name not in getattr(parent, "__all__", ())):
        yield from _section(name, getattr(module, name), owners)


def _dask_sections(module: ModuleType) -> Iterator[str]:
    """Its classes repeat the ordinary ones, so only what they add is listed."""
    added = {}
    for cls in (getattr(module, name) for name in module.__all__):
        added |= {line: name for line, name in _methods(cls).items() if line not in _methods(cls._local)}
    yield ", ".join(map(_link, module.__all__))
    yield "Each is like the ordinary class of its name, within the limits in [Scaling out](scaling.md#dask)."
    yield from _listing("Added methods", added, "", {})


def _section(heading: str, member: Any, owners: Owners) -> Iterator[str]:
    summary, _, parameters = docstring(member).partition("Parameters\n----------\n")
    yield f"### {heading}"
    yield _verbatim(fill(heading + _signature(member), 116, subsequent_indent="    ", break_on_hyphens=False))
    for paragraph in summary.split("\n\n"):
        is_laid_out = re.search(r"^[ =]| {3}", paragraph, re.MULTILINE)
        yield _verbatim(paragraph) if is_laid_out else _prose(paragraph)
    yield from _listing("Parameters", _parameters(member, parameters), heading, owners)
    if inspect.isclass(member):
        yield from _listing("Methods and properties", _methods(member), heading, owners)


def _listing(title: str, entries: Entries, heading: str, owners: Owners) -> Iterator[str]:
    """What an earlier class has already described in the same words becomes a link to it."""
    lines, shared = [], {}
    for line, names in entries.items():
        if names and len(line) > 80 and owners.setdefault(line, heading) != heading:
            shared.setdefault(owners[line], []).append(names)
        else:
            lines.append(line)
    lines += [f"{', '.join(names)}: as in {_link(owner)}." for owner, names in shared.items()]
    if lines:
        yield f"{title}:\n\n" + "\n".join(f"- {line}" for line in lines)


def _parameters(member: Any, text: str) -> Entries:
    hints = {name: parameter.annotation for name, parameter in inspect.signature(member).parameters.items()}
    entries = {}
    for head, body in re.findall(r"^(\S.*)((?:\n +\S.*)*)", text, re.MULTILINE):
        names = ", ".join(_named(name, hints.get(name), body) for name in head.split(", "))
        entries[f"{names}: {_line(body)}" if body else _line(head)] = re.sub(r"\w+", r"`\g<0>`", head) if body else ""
    return entries


def _named(name: str, hint: Any, description: str) -> str:
    """With the strings that it takes, unless the description has them all or they are too many to read."""
    choices = [f'"{choice}"' for choice in sorted(_choices(hint))]
    if len(choices) > 15 or all(choice in description for choice in choices):
        return f"`{name}`"
    return f"`{name}` ({', '.join(choices)})"


def _choices(hint: Any) -> set[str]:
    if get_origin(hint) is Literal:
        return {option for option in get_args(hint) if isinstance(option, str)}
    return set().union(*map(_choices, get_args(hint)))


def _methods(cls: type) -> Entries:
    names = {name for base in cls.__mro__ if base.__module__.startswith("fastml") for name in vars(base)}
    entries, bare = {}, []
    for name in sorted(name for name in names if not re.fullmatch(r"_.*|set_\w+_request", name)):
        member = getattr(cls, name)
        if isinstance(member, property | cached_property) or inspect.isfunction(member):
            call = f"`{name}{_signature(member) if callable(member) else ''}`"
            if text := docstring(member):
                entries[f"{call}: {_line(text)}"] = f"`{name}`"
            else:
                bare.append(call)
    return ({", ".join(bare): ""} if bare else {}) | entries


def _signature(member: Any) -> str:
    """Without annotations, whose text depends on the versions of Python and NumPy."""
    parameters = inspect.signature(member).parameters.values()
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters if one.name != "self"]))


def _prose(text: str) -> str:
    """Escapes what Markdown would take for markup, outside code spans."""
    return re.sub(r"(`[^`]*`)|([*<|~]|\b_)", lambda found: found[1] or "\\" + found[2], text.strip())


def _verbatim(text: str) -> str:
    return f"```text\n{text}\n```"


def _line(text: str) -> str:
    return _prose(" ".join(text.split()))


def _link(heading: str) -> str:
    return f"[`{heading}`](#{heading.lower().replace('.', '')})"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
