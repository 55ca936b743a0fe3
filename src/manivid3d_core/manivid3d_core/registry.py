"""What packages add by name, through entry points in the groups `manivid3d.<kind>s`."""

import traceback
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from manivid3d_core.errors import InputError, unknown_name

Kind = Literal["robot", "task", "learner", "agent", "bundle", "arm"]

PICK = "pick"
"""The task and the agent of a bundle that picks up any thing. No `Task` has that name."""


@cache
def _entries(kind: Kind) -> dict[str, dict[str, EntryPoint]]:
    """By name, then by target: a wheel and a colcon package may both register the same one."""
    found: dict[str, dict[str, EntryPoint]] = {}
    for entry in entry_points(group=f"manivid3d.{kind}s"):
        found.setdefault(entry.name, {})[entry.value] = entry
    return found


def names(kind: Kind) -> list[str]:
    """The installed names of one kind, without importing any of them."""
    return sorted(_entries(kind))


def known(kind: Kind, name: str) -> str:
    """The name, if it is installed. Nothing is imported."""
    if name not in _entries(kind):
        raise unknown_name(kind, name, _entries(kind))
    return name


def find(kind: Kind, name: str) -> Any:
    """Import and return what is registered under `name`."""
    entry, *rivals = _entries(kind)[known(kind, name)].values()
    if rivals:
        raise fault(kind, name, "is registered more than once; rename or uninstall one")
    try:
        found = entry.load()
    except Exception as error:  # importing someone's package can raise anything
        raise fault(kind, name, f"cannot be loaded: {_cause(error)}") from error
    # Stored files hold the object's own name, and must find it again by that name.
    if kind in ("robot", "task") and (own := getattr(found, "name", name)) != name:
        raise fault(kind, name, f"calls itself {own!r}; its `name` must be its entry point's")
    return found


def fault(kind: Kind, name: str, text: str) -> InputError:
    """An error in what is registered under `name`, which says whose it is."""
    entries = _entries(kind).get(name, {}).values()
    owners = [f"{e.value} in the package {e.dist.name}" if e.dist else e.value for e in entries]
    return InputError(f"the {kind} {name!r} ({'; '.join(owners)}) {text}")


def _cause(error: Exception) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"
