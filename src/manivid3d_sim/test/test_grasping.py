"""Grasps: what is proposed, what the trials say of it, and what the shipped model makes of it."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, compose, invert
from manivid3d_description.inverse_kinematics import pointing_down
from manivid3d_description.model import box, find_robot
from manivid3d_policy.pick.grasps import Grasps, Target
from manivid3d_policy.pick.gripper import Gripper, jaws_of
from manivid3d_policy.pick.model import FILE_NAME, GraspModel, Sights
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.grasping.scenes import draw_scene
from manivid3d_sim.grasping.training import GraspRunSettings, train_grasps
from manivid3d_sim.grasping.trials import Trial
from manivid3d_sim.objects.props import Prop

GRIPPER = Gripper(0.08, 0.05, 0.02, 0.01)


def scene(index, proposals=300):
    return draw_scene(episode_rng(Purpose.EVALUATION, 5, index), proposals)


def holds(x=0.0, yaw=0.0, opening=0.07, mass=0.1, friction=1.0, force=20.0):
    """Of a grasp from above, on a bar that lies along x."""
    trial = Trial(Prop("bar", (box((0.3, 0.04, 0.04)),), mass, friction), GRIPPER, force)
    trial.lay(Rotation.identity(), np.zeros(2), False)
    return trial.holds(compose(pointing_down(np.array(yaw)), (x, 0, 0.01)), opening)


def test_a_trial_fails_for_each_of_the_usual_causes():
    assert holds()
    assert not holds(yaw=np.pi / 2)  # The fingers land on it.
    assert not holds(opening=0.035)
    assert not holds(x=0.2)
    assert not holds(x=0.14, mass=0.6)  # It swings down.


@pytest.mark.parametrize(("share", "lifts"), [(0.5, True), (1.2, False)])
def test_a_trial_lifts_what_friction_can_carry(share, lifts):
    assert holds(mass=share * 2 * 0.4 * 10 / 9.81, friction=0.4, force=10) == lifts


@pytest.mark.parametrize("index", range(8))
def test_proposed_fingers_straddle_some_points_and_meet_none_nor_the_table(index):
    _, _, gripper, target, grasps = scene(index)
    assert len(grasps.openings) and (grasps.openings <= gripper.opening).all()
    for pose, opening in zip(*grasps, strict=True):
        x, y, z = apply(invert(pose), target.points).T
        slab = np.abs(y[(np.abs(x) < gripper.width / 2 + 0.004) & (z < 0.004)])
        assert (slab < opening / 2).any()
        assert not ((slab > opening / 2) & (slab < opening / 2 + gripper.thickness)).any()
        corners = [(a, b, 0) for a in (-1, 1) for b in (-1, 1)]
        tips = np.multiply(corners, (gripper.width / 2, opening / 2 + gripper.thickness, 0))
        assert apply(pose, tips)[:, 2].min() > 0.0039


def test_the_model_sees_the_same_wherever_the_scene_stands():
    _, _, gripper, target, grasps = scene(0)
    shift = compose(np.eye(3), (0.3, -0.7, 0.2))
    there = Target(apply(shift, target.points), target.eye + shift[:3, 3], 0.2, target.noise)
    moved = Sights.of(there, gripper, Grasps(shift @ grasps.poses, grasps.openings))
    for first, second in zip(Sights.of(target, gripper, grasps), moved, strict=True):
        assert first == pytest.approx(second, abs=1e-4)


def test_the_shipped_models_best_grasp_holds_far_more_often_than_a_proposal():
    model, outcomes = GraspModel.load(), []
    for _, trial, gripper, target, grasps in map(scene, range(30)):
        if len(grasps.openings):
            best = model.chances(Sights.of(target, gripper, grasps)).argmax()
            outcomes.append(list(map(trial.holds, *grasps.take([best, 0]))))
    best, random = np.mean(outcomes, axis=0)
    assert best > 0.7 and best > random + 0.2


@pytest.mark.parametrize(("name", "opening"), [("airbot-play", 0.072), ("ur5e-2f85", 0.085)])
def test_a_gripper_is_measured_as_its_maker_states_it(name, opening):
    assert jaws_of(find_robot(name)).gripper.opening == pytest.approx(opening, abs=0.002)


@pytest.mark.parametrize("name", ["panda-allegro", "dual-panda"])
def test_a_hand_or_a_second_arm_is_refused(name):
    with pytest.raises(InputError, match="one arm with a two-fingered gripper"):
        jaws_of(find_robot(name))


def test_a_run_that_is_stopped_and_resumed_makes_the_same_model(tmp_path):
    settings, asked = GraspRunSettings(steps=48, random_share=0.3, epochs=2), iter([False] * 2)
    assert train_grasps(tmp_path / "whole", settings).finished
    stopped = train_grasps(tmp_path / "parts", settings, cancelled=lambda: next(asked, True))
    assert stopped.step == 32 and not (tmp_path / "parts" / FILE_NAME).exists()
    assert train_grasps(tmp_path / "parts", settings, resume=True).finished
    whole, parts = (GraspModel.load(tmp_path / name).state_dict() for name in ("whole", "parts"))
    assert all((whole[name] == parts[name]).all() for name in whole)
