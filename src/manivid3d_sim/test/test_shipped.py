"""Every shipped bundle and ViewNet still fits the task and the robot that it is for."""

from importlib.resources import files

import pytest

from manivid3d_core import registry
from manivid3d_core.bundles import shipped
from manivid3d_core.registry import PICK
from manivid3d_perception.viewnet.estimator import FILE_NAME, PoseEstimator
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.pick.bundle import PickBundle, PickSettings
from manivid3d_sim.evaluation.alignment_error import measure_alignment
from manivid3d_sim.evaluation.protocol import EvalSettings, run_episodes
from manivid3d_sim.task import find_task

BUNDLES = shipped()
TASKS = sorted(BUNDLES.keys() - {PICK})
VIEWNETS = sorted(
    folder.name
    for folder in (files("manivid3d_perception") / "viewnets").iterdir()
    if (folder / FILE_NAME).is_file()
)


def size(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def test_all_bundles_together_are_small_and_their_robots_have_viewnets():
    assert BUNDLES.keys() >= set(registry.names("task"))
    assert sum(map(size, BUNDLES.values())) < 40e6
    assert {find_task(name).robot for name in TASKS} <= set(VIEWNETS)


@pytest.mark.parametrize("name", TASKS)
def test_a_bundle_is_small_fits_its_task_and_says_what_made_it(name):
    bundle, task = Bundle.load(BUNDLES[name]), find_task(name)
    settings = bundle.settings
    assert size(BUNDLES[name]) < 3e6
    assert (bundle.task, bundle.robot.name, settings.layout) == (name, task.robot, task.layout)
    assert settings.align.sought == task.kinds
    # The environment uses the task's if it is given no policy. Only a real arm reads the start.
    assert settings.control.model_copy(update={"start": None}) == task.control
    assert settings.finish == task.finish.updated({"time_limit": task.seconds})
    assert bundle.provenance["command"].startswith((f"manivid3d train {name} ", "manivid3d sweep "))
    assert bundle.provenance["commit"]


def test_the_pick_bundle_is_small_and_has_todays_settings():
    bundle = PickBundle.load()
    assert size(BUNDLES[PICK]) < 3e6 and bundle.settings == PickSettings()
    assert bundle.provenance["command"].startswith("manivid3d train pick ")


@pytest.mark.parametrize("robot", VIEWNETS)
def test_a_viewnet_aligns_clean_frames_without_the_geometric_search(robot):
    result = measure_alignment(PoseEstimator.find(robot), frames=3, views="paper", seed=11)
    assert result["unsearched"]["accepted"] == 3
    assert result["unsearched"]["p95_mm"] < 5


def test_a_lid_against_the_hand_that_pushes_it_does_not_lose_the_camera():
    """From the front, the lid then hides the gripper and fills the space beside it."""
    episodes = run_episodes(Bundle.load(BUNDLES["laptop-close"]), EvalSettings(), [3, 6, 7])
    assert [(e.success, e.refused_frames) for e in episodes] == [(True, 0)] * 3
