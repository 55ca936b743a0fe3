"""What packages add by name, through entry points in the groups `manivid3d.<kind>s`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from manivid3d_core.errors import unknown_name

Kind = Literal["robot", "task", "learner", "agent", "bundle"]


@cache
def _entries(kind: Kind) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"manivid3d.{kind}s")}


def names(kind: Kind) -> list[str]:
    """The installed names of one kind, without importing any of them."""
    return sorted(_entries(kind))


def find(kind: Kind, name: str) -> Any:
    """Import and return what is registered under `name`."""
    if name not in _entries(kind):
        raise unknown_name(kind, name, _entries(kind))
    return _entries(kind)[name].load()
