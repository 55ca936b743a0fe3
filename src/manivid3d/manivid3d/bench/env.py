"""Environment steps with two cameras' points, against a plain MuJoCo loop over the same scene."""

from collections.abc import Iterator
from contextlib import closing
from itertools import cycle

import mujoco
import numpy as np

from manivid3d.bench.harness import Bench, Results
from manivid3d.bench.scenes import Episodes, mujoco_positions
from manivid3d_core.arrays import Array
from manivid3d_description.render.opengl import MujocoCamera
from manivid3d_perception.frames import deproject
from manivid3d_sim.backends.mujoco_model import TIMESTEP, build_spec

WORLDS = 512  # as in the paper
_PLAIN_WORLDS = 64  # a plain loop gains nothing from more, and each holds two OpenGL scenes


def measure(bench: Bench) -> Results:
    ours = Episodes(WORLDS, threads=bench.threads)
    with closing(PlainLoop(Episodes(_PLAIN_WORLDS))) as plain:
        steps = range(WORLDS // _PLAIN_WORLDS)
        peers = {
            f"MuJoCo {mujoco.__version__}": lambda: sum(1 for _ in steps for _ in plain.step())
        }
        return {"env": bench.compare(ours.step_and_look, peers, "steps/s", WORLDS)}


class PlainLoop:
    """Replays the arms' motion in some episodes, so it pays for no inverse kinematics or reward."""

    def __init__(self, episodes: Episodes) -> None:
        sim = episodes.sim
        height, width = sim.sensor.shape
        look = build_spec(sim.robot, sim.task.props, visuals=True)
        look.delete(look.worldbody.geoms[0])  # the camera adds a floor that is quicker to draw
        self._camera = MujocoCamera(look, width, height, floor=0.0)
        self._shown, self._options = mujoco.MjData(self._camera.model), mujoco.MjvOption()
        self._eye = mujoco.MjvCamera()
        self._eye.type = mujoco.mjtCamera.mjCAMERA_USER  # each scene keeps the pose it was given
        self._scenes = [
            [self._camera.scene({}, pose, sim.sensor.intrinsics) for pose in poses]
            for poses in sim.base_from_camera
        ]
        self._depth = np.ones((height, width), np.float32)
        self._rays = deproject(self._depth, sim.sensor.intrinsics).T.copy()
        self._model = build_spec(sim.robot, sim.task.props).compile()
        self._substeps = round(1 / sim.control.settings.rate / TIMESTEP)
        self._worlds = [mujoco.MjData(self._model) for _ in range(sim.worlds)]
        self._starts = [mujoco_positions(sim, world, self._model) for world in range(sim.worlds)]
        targets = []
        while not sim.out_of_time.all():
            episodes.step()
            targets.append(sim.state.joints)
        self._targets = cycle(enumerate(targets))

    def step(self) -> Iterator[Array]:
        """Advance every world, and yield the (N, 3) cloud of each of its cameras."""
        step, targets = next(self._targets)
        for world, data in enumerate(self._worlds):
            if step == 0:
                mujoco.mj_resetData(self._model, data)
                for name, position in self._starts[world].items():
                    data.joint(name).qpos = position
            data.ctrl = targets[world]
            mujoco.mj_step(self._model, data, self._substeps)
            self._shown.qpos = data.qpos
            mujoco.mj_kinematics(self._camera.model, self._shown)
            for scene in self._scenes[world]:
                view = self._options, None, self._eye, mujoco.mjtCatBit.mjCAT_ALL
                mujoco.mjv_updateScene(self._camera.model, self._shown, *view, scene)
                yield (self._rays * self._camera.render(scene, self._depth).ravel()).T

    def close(self) -> None:
        self._camera.close()
