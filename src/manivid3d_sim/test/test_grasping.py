"""Grasps: what is proposed, what the trials say of it, and what the shipped model makes of it."""

import numpy as np
import pytest
import trimesh

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import apply, compose, from_xyz_rpy, invert
from manivid3d_description.inverse_kinematics import pointing_down
from manivid3d_description.model import box, find_robot
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.grasps import Grasps, Target, propose
from manivid3d_policy.pick.gripper import Gripper, jaws_of
from manivid3d_policy.pick.model import Sights
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.grasping.fit import fits
from manivid3d_sim.grasping.scenes import draw_scene
from manivid3d_sim.grasping.training import GraspRunSettings, train_grasps
from manivid3d_sim.grasping.trials import Trial
from manivid3d_sim.objects.generator import usual
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.objects.scans import read_scans

GRIPPER = Gripper(0.08, 0.05, 0.02, 0.01)


def scene(index):
    """With its proposals."""
    drawn = draw_scene(rng := episode_rng(Purpose.EVALUATION, 5, index))
    return *drawn[:4], drawn.target and propose(drawn.target, drawn.gripper, 300, 0.004, rng)


def holds(x=0.0, yaw=0.0, opening=0.07, mass=0.1, friction=1.0, force=20.0):
    """Of a grasp from above, on a bar that lies along x."""
    trial = Trial([Prop("bar", (box((0.3, 0.04, 0.04)),), mass, friction)], GRIPPER, force)
    trial.lay(compose(np.eye(3), [(0, 0, 0.02)]), 0.05)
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
        x, y, z = apply(invert(pose), np.vstack([target.points, target.others])).T
        slab = np.abs(y[(np.abs(x) < gripper.width / 2 + 0.004) & (z < 0.004)])
        assert (slab < opening / 2).any()
        # A thing that only just fits may seem a little too wide.
        face = opening / 2 + (0.004 + target.noise) * (opening == gripper.opening)
        assert not ((slab > face) & (slab < opening / 2 + gripper.thickness)).any()
        corners = [(a, b, 0) for a in (-1, 1) for b in (-1, 1)]
        tips = np.multiply(corners, (gripper.width / 2, opening / 2 + gripper.thickness, 0))
        assert apply(pose, tips)[:, 2].min() > target.table + 0.0039


def test_the_model_sees_the_same_wherever_the_scene_stands():
    _, _, gripper, target, grasps = scene(0)
    shift = compose(np.eye(3), (0.3, -0.7, 0.2))
    there = Target(*(each + shift[:3, 3] for each in target[:3]), target.table + 0.2, target.noise)
    moved = Sights.of(there, gripper, Grasps(shift @ grasps.poses, grasps.openings))
    for first, second in zip(Sights.of(target, gripper, grasps), moved, strict=True):
        assert first == pytest.approx(second, abs=1e-4)


def test_the_shipped_models_best_grasp_holds_far_more_often_than_a_proposal():
    model, outcomes = PickBundle.load().model, []
    for kind, trial, gripper, target, grasps in map(scene, range(40)):
        if kind not in ("heap", "packed") and grasps and len(grasps.openings):
            best = model.chances(target, gripper, grasps).argmax()
            outcomes.append(list(map(trial.holds, *grasps.take([best, 0]))))
    best, random = np.mean(outcomes, axis=0)
    assert best > 0.55 and best > random + 0.2


@pytest.mark.parametrize(("name", "opening"), [("airbot-play", 0.072), ("ur5e-2f85", 0.085)])
def test_a_gripper_is_measured_as_its_maker_states_it(name, opening):
    assert jaws_of(find_robot(name)).gripper.opening == pytest.approx(opening, abs=0.002)


@pytest.mark.parametrize("name", ["panda-allegro", "dual-panda"])
def test_a_hand_or_a_second_arm_is_refused(name):
    with pytest.raises(InputError, match="one arm with a two-fingered gripper"):
        jaws_of(find_robot(name))


@pytest.mark.parametrize(
    ("kind", "size", "expected"),
    [
        ("box", (0.07, 0.12, 0.04), True),
        ("box", (0.08, 0.12, 0.04), False),
        ("can", (0.09, 0.09, 0.1), False),
        ("ball", (0.07, 0.07, 0.07), True),
        ("bowl", (0.16, 0.16, 0.06), True),
    ],
)
def test_a_target_has_a_part_that_fits_the_fingers(kind, size, expected):
    assert fits(usual(kind, size), 0.08) == expected


def test_a_scan_is_read_with_its_mass_and_as_it_comes_to_rest(tmp_path):
    tilted = trimesh.creation.box((0.04, 0.06, 0.02), from_xyz_rpy(np.zeros(3), (0.3, 0, 0)))
    (tmp_path / "my brick").mkdir()
    tilted.export(tmp_path / "my brick" / "scan.stl")
    (tmp_path / "masses_kg.json").write_text('\ufeff{"my brick": 0.2}\r\n')
    (brick,) = read_scans(tmp_path)
    assert brick.mass == 0.2
    assert np.ptp(brick.bounds, axis=0) == pytest.approx((0.04, 0.06, 0.02), abs=0.001)
    tilted.apply_scale(1000).export(tmp_path / "millimetres.stl")
    with pytest.raises(InputError, match="give it in metres"):
        read_scans(tmp_path)


SMALL = GraspRunSettings(steps=12, scenes_at_once=4, epochs=2)


def same_model(*folders):
    first, second = (PickBundle.load(folder).model.state_dict() for folder in folders)
    return all((first[name] == second[name]).all() for name in first)


def test_a_run_that_is_stopped_and_resumed_makes_the_same_model(tmp_path):
    whole, parts, asked = tmp_path / "whole", tmp_path / "parts", iter([False])
    assert train_grasps(whole, SMALL).finished
    assert train_grasps(parts, SMALL, cancelled=lambda: next(asked, True)).step == 4
    assert not (parts / "bundle.json").exists()
    assert train_grasps(parts, SMALL, resume=True).finished
    assert same_model(whole, parts)


@pytest.mark.slow
def test_ray_makes_the_model_that_threads_make(tmp_path):
    pytest.importorskip("ray")
    train_grasps(tmp_path / "threads", SMALL)
    train_grasps(tmp_path / "ray", SMALL.updated({"ray": "local"}))
    assert same_model(tmp_path / "threads", tmp_path / "ray")
