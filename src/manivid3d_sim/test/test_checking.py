"""Each check must be able to fail, and must then name the setting that is to blame."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.model import box
from manivid3d_sim import checking
from manivid3d_sim.task import Task, find_task
from manivid3d_sim.tasks.cube_lift import CubeLift
from manivid3d_sim.training.recipe import fitted_to, train_settings

CUBE = "layout.objects.cube"


@pytest.fixture(autouse=True)
def fewer_trials(monkeypatch):
    for name, count in {"_WORLDS": 16, "_STARTS": 50, "BATCH": 2}.items():
        monkeypatch.setattr(checking, name, count)


def faults(name, *overrides, kind=None):
    settings = train_settings(overrides=overrides, task=name)
    task = kind() if kind else find_task(name, settings.layout)
    result = checking.check_task(task, fitted_to(task, settings))
    failed = {f"{c['subject']} {c['check']}": c["advice"] for c in result["checks"] if not c["ok"]}
    assert result["ok"] == (not failed)
    return failed


@pytest.mark.parametrize("name", ["cube-lift", "pick-place", "drawer-open", "hand-over-dual"])
def test_shipped_tasks_pass(name):
    assert not faults(name)


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [
        (
            "cube-lift",
            [f"{CUBE}.size=0.04,0.04,0.003"],
            {"cube survives": "removed with the table", "cube graspable": "too flat"},
        ),
        (
            "cube-lift",
            [f"{CUBE}.x=0.45,0.6"],
            {"cube reachable": f"{CUBE}.x", "cube survives": "align.reach", "task expert": "mend"},
        ),
        (
            "reach",
            [f"{CUBE}.x=0.65", "control.workspace=0.17,-0.18,0.017,0.7,0.18,0.17"],
            {"cube reachable": "joints cannot"},
        ),
        ("reach", ["control.workspace=0.35,-0.2,0,0.4,0.2,0.2"], {"robot starts": "tool_starts"}),
        (
            "reach",
            [f"{CUBE}.x=-0.12", f"{CUBE}.y=0", "views=reference"],
            {"cube visible": "the robot hides it"},
        ),
        ("reach", [f"{CUBE}.y=2", "views=reference"], {"cube visible": "out of the picture"}),
        ("reach", [f"{CUBE}.size=0.005"], {"cube visible": "pixels"}),
        ("reach", [f"{CUBE}.x=0", f"{CUBE}.y=0"], {"cube clear": "overlaps the robot"}),
        ("reach", ["layout.table.x=-0.2,0.25"], {"cube clear": "off the table"}),
        (
            "reach",
            ["preprocess.max_depth=0.6"],
            {"robot recognised": "max_depth"},
        ),
        ("cube-lift", [f"{CUBE}.size=0.07"], {"cube graspable": "too wide"}),
        ("cube-lift", [f"{CUBE}.mass=20"], {"task expert": "mass"}),
        (
            "pick-place",
            [f"{CUBE}.x=0.3", f"{CUBE}.y=-0.14"],
            {"cube clear": "overlaps the bowl", "bowl clear": "the cube", "cube rests": "pushed"},
        ),
    ],
)
def test_a_bad_layout_is_found(name, overrides, expected):
    found = faults(name, *overrides)
    for check, words in expected.items():
        assert words in found.get(check, ""), found


def test_objects_of_one_size_are_taken_for_each_other():
    class Twins(CubeLift):
        (cube,) = CubeLift.props
        props = replace(cube, y=(0.06, 0.12)), replace(cube, name="twin", y=(-0.12, -0.06))

    found = faults("cube-lift", kind=Twins)
    assert "taken for the twin" in found["cube survives"]


def test_an_object_behind_another_is_hidden_by_it():
    class Screened(CubeLift):
        (cube,) = CubeLift.props
        wall = replace(cube, name="wall", shapes=(box((0.04, 0.5, 0.25)),), yaw=(0, 0))
        props = cube, replace(wall, x=(0.46, 0.46), y=(0, 0), carried=False)
        expert = Task.expert

    found = faults("cube-lift", "views=reference", kind=Screened)
    assert "the wall hides it" in found["cube visible"]


@pytest.mark.parametrize(
    ("method", "value", "words"),
    [("achieved", True, "no action"), ("reward", 2.0, "exceeds 1"), ("reward", np.nan, "NaN")],
)
def test_a_faulty_task_is_found(method, value, words):
    faulty = {
        method: lambda _, state, *more: np.full(len(state.tool), value),
        "expert": Task.expert,
    }
    assert words in faults("cube-lift", kind=type("Faulty", (CubeLift,), faulty))["task unsolved"]


def test_a_reward_of_the_wrong_shape_is_refused():
    class Column(CubeLift):
        def reward(self, state, action):
            return super().reward(state, action)[:, None]

    with pytest.raises(InputError, match=r"`reward` must .* \(B,\) .* \(16, 1\)"):
        faults("cube-lift", kind=Column)
