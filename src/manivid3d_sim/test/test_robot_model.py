"""A model file changes what the camera sees, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.meshes import mesh_shape
from manivid3d_description.model import find_robot, sphere
from manivid3d_description.urdf_export import to_urdf
from manivid3d_motion.guard import GuardSettings, MotionGuard
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.backends.mujoco import MujocoPhysics
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.evaluation.alignment_error import measure_alignment
from manivid3d_sim.gym_env import TaskEnv
from manivid3d_sim.task import find_task


def test_only_the_depth_changes(tmp_path):
    robot = find_robot("airbot-play")
    base = replace(robot.links[0], visuals=(sphere(0.15),), collisions=(sphere(1),))
    (tmp_path / "r.urdf").write_text(to_urdf(replace(robot, links=(base, *robot.links[1:]))))
    steps = []
    for env in (TaskEnv("cube-lift"), TaskEnv("cube-lift", robot_model=tmp_path / "r.urdf")):
        env.reset(seed=0)
        steps.append([env.step(np.full(5, -0.5)) for _ in range(3)][-1])
        assert env.sim.is_prop.sum() == 1
    (own, own_reward, *_), (other, other_reward, *_) = steps
    assert own_reward == other_reward
    np.testing.assert_array_equal(own["joints"], other["joints"])
    assert 0.01 < (own["depth"] - other["depth"] > 0.01).mean() < 0.2
    shaped = TaskEnv("cube-lift", scene="robot-shape", robot_model=tmp_path / "r.urdf")
    assert shaped.reset(seed=0)[0]["depth"].any()
    assert shaped.sim.stages[0].deformation.shape[1] == (~shaped.sim.is_prop).sum()


def changed(robot, name, **changes):
    links = (replace(link, **changes) if link.name == name else link for link in robot.links)
    return replace(robot, links=tuple(links))


def mimicking(robot, name, **changes):
    return changed(robot, name, joint=replace(robot.links[robot.link_index(name)].joint, **changes))


def test_a_finger_follows_with_its_multiplier_and_offset():
    robot = mimicking(find_robot("airbot-play"), "g2_right_link", multiplier=0.5, offset=0.004)
    physics, joints = (
        MujocoPhysics(robot, find_task("cube-lift").props, 1, 1),
        np.array([robot.home]),
    )
    cube = np.eye(4) + np.eye(4, k=3)
    physics.reset(np.array([0]), joints, cube[None, None], np.ones((1, 1)), np.zeros((1, 1)))
    follower = physics._model.joint("g2_right_joint").qposadr[0]
    assert physics._qpos[0, follower] == pytest.approx(0.004 + 0.5 * joints[0, -1])
    joints[0, -1] = 0.01
    physics.run(np.tile(joints, (1, 50, 1)))
    assert physics._qpos[0, follower] == pytest.approx(0.009, abs=1e-4)
    left, right = Kinematics(robot).forward(joints[0])[-3:-1, :3, 3]
    assert np.linalg.norm(left - right) == pytest.approx(0.019)


def test_the_guard_refuses_an_arm_joint_that_it_would_misplace():
    robot = mimicking(find_robot("airbot-play"), "link6", mimic="joint5", multiplier=-1)
    with pytest.raises(InputError, match="joint6 mimics with a multiplier"):
        MotionGuard(robot, GuardSettings())


def test_a_link_may_not_collide_as_a_mesh():
    shape = mesh_shape(np.array([[[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]]]))
    robot = changed(find_robot("airbot-play"), "link3", collisions=(shape,))
    with pytest.raises(InputError, match="link3 must collide as primitives"):
        MujocoPhysics(robot, (), 1, 1)


def test_a_missing_model_is_explained(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*gone\.urdf"):
        TaskEnv("cube-lift", robot_model=tmp_path / "gone.urdf")


def test_a_prop_may_look_like_a_mesh_but_not_collide_as_one():
    corners = np.array([[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0], [0, 0, 0.1]])
    pyramid = mesh_shape(corners[[[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]])
    task, images = find_task("cube-lift"), []
    for visuals in ((), (pyramid,)):
        task.props = (replace(task.props[0], visuals=visuals),)
        sim = BatchSim(task, 1)
        sim.reset([0], [np.random.default_rng(0)])
        images.append(sim.capture(0, Camera.REFERENCE))
    assert 50 < (images[0] - images[1] > 0.01).sum() < 1000
    with pytest.raises(InputError, match="visuals"):
        replace(task.props[0], shapes=(pyramid,))


def test_alignment_is_measured_against_the_shapes_that_the_camera_sees(tmp_path):
    viewnet = PoseEstimator.find("airbot-play")
    robot = changed(viewnet.robot, viewnet.robot.links[0].name, visuals=(sphere(0.15),))
    (tmp_path / "r.urdf").write_text(to_urdf(robot))
    own, other = (
        measure_alignment(viewnet, frames=4, seed=11, robot_model=model)["refined"]["median_mm"]
        for model in (None, tmp_path / "r.urdf")
    )
    assert own < 1.5 and other > 1.5 * own
