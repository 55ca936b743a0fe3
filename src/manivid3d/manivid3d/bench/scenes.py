"""The simulated episodes that benchmarks run and look at."""

from typing import Any

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import quaternion_wxyz
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.task import find_task

TASK = "cube-lift"


class RandomActions:
    """Steps a simulation under random actions; the same episodes again when time is up."""

    def __init__(self, sim: BatchSim) -> None:
        self.sim = sim
        self._restart()

    def step(self, count: int = 1) -> None:
        for _ in range(count):
            if self.sim.out_of_time.all():
                self._restart()
            self.sim.step(self._rng.uniform(-1, 1, (self.sim.worlds, self.sim.control.size)))

    def _restart(self) -> None:
        worlds, self._rng = range(self.sim.worlds), np.random.default_rng(0)
        self.sim.reset(worlds, [episode_rng(Purpose.EVALUATION, 0, world) for world in worlds])


class Episodes(RandomActions):
    """Cube Lift under `orbit` views."""

    def __init__(self, worlds: int, width: int = 240, height: int = 240, threads: int = 1) -> None:
        sensor = DepthSensor(width, height)
        super().__init__(BatchSim(find_task(TASK), worlds, "orbit", sensor=sensor, threads=threads))
        self.length = round(self.sim.task.seconds * self.sim.control.settings.rate)

    def run(self) -> None:
        """An episode's worth of `step_and_look`."""
        for _ in range(self.length):
            self.step_and_look()

    def step_and_look(self) -> None:
        """A step, and both cameras' points in every world. As in training, no cloud is kept."""
        self.step()
        self.sim.look(lambda _world, clouds: len(clouds))


def observations(count: int, width: int = 240, height: int = 240) -> list[dict[str, Array]]:
    """What an agent gets in each of some worlds, a second into the episode."""
    episodes = Episodes(count, width, height)
    episodes.step(10)
    sim = episodes.sim
    return [
        {"depth": sim.capture(world), "intrinsics": sim.sensor.intrinsics, "joints": joints}
        for world, joints in enumerate(sim.state.joints)
    ]


def mujoco_positions(sim: BatchSim, world: int, model: Any) -> dict[str, Array | float]:
    """One world's joints and props, under the names that `model` gives them."""
    positions: dict[str, Array | float] = {}
    ours = sim.robot.positions(sim.state.joints[world])
    for link in sim.robot.links:
        if link.joint and link.joint.drive:
            joint = model.joint(model.body(link.name).jntadr[0])
            positions[joint.name] = ours[link.joint.name]
    for name, prop in sim.state.props.items():
        pose = prop.base_from_prop[world]
        positions[name] = np.append(pose[:3, 3], quaternion_wxyz(pose))
    return positions
