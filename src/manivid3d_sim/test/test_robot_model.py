"""A model file changes what the camera sees, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.model import find_robot, sphere
from manivid3d_description.urdf import to_urdf
from manivid3d_sim.gym_env import TaskEnv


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


def test_a_missing_model_is_explained(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*gone\.urdf"):
        TaskEnv("cube-lift", robot_model=tmp_path / "gone.urdf")
