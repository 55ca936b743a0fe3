import math

import pytest

from manivid3d_core import registry
from manivid3d_core.errors import InputError


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    """A user's installed package, one of whose tasks cannot be imported."""
    folder = tmp_path / "plugin-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text(
        "[manivid3d.tasks]\nstack-rings = math:tau\nbroken = no_such_module:Task\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._entries.cache_clear()
    yield
    registry._entries.cache_clear()


def test_names_are_listed_by_kind_without_importing():
    tasks = registry.names("task")
    assert {"broken", "stack-rings"} <= set(tasks)
    assert tasks == sorted(tasks)
    assert "stack-rings" not in registry.names("robot")


def test_find_loads_the_registered_object():
    assert registry.find("task", "stack-rings") is math.tau


@pytest.mark.parametrize(
    ("name", "hint"),
    [("stack_ring", "did you mean 'stack-rings'"), ("zzz", "choose from .*broken")],
)
def test_an_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(InputError, match=f"unknown task '{name}'; {hint}"):
        registry.find("task", name)
