"""Gymnasium's standard options, and what a simulation leaves in the user's folder."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_sim.gym_env import TaskEnv

SPEC = gymnasium.envs.registration.EnvSpec("lift-v0", TaskEnv, kwargs={"task": "cube-lift"})


def test_rendering_gives_the_colour_image_and_changes_no_observation():
    plain = gymnasium.make(SPEC, render_mode=None, max_episode_steps=1)
    drawn = gymnasium.make(SPEC, render_mode="rgb_array")
    expected, found = (env.reset(seed=0)[0] for env in (plain, drawn))
    np.testing.assert_equal(found, expected)
    image = TaskEnv("cube-lift", colour=True).reset(seed=0)[0]["image"]
    np.testing.assert_array_equal(drawn.render(), image, strict=True)
    assert plain.render() is None
    assert plain.step(np.zeros(5, np.float32))[3]
    with pytest.raises(InputError, match="rgb_array"):
        TaskEnv("cube-lift", render_mode="ansi")


def test_an_unstable_simulation_leaves_no_log_file(tmp_path):
    script = """
import numpy as np
from manivid3d_sim.backends.mujoco import MujocoPhysics
from manivid3d_sim.task import find_task
from manivid3d_description.model import find_robot
robot = find_robot("airbot-play")
physics = MujocoPhysics(robot, find_task("cube-lift").props, 2, 2)
physics.run(np.full((2, 1, len(robot.home)), np.nan))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"unstable" in done.stderr
    assert not list(tmp_path.iterdir())
