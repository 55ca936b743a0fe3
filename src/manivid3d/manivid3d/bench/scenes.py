"""The simulated episodes that benchmarks run and look at."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.task import find_task

TASK = "cube-lift"


class Episodes:
    """Cube Lift under random actions and `orbit` views; the same episodes again when time is up."""

    def __init__(self, worlds: int, width: int = 240, height: int = 240, threads: int = 1) -> None:
        sensor = DepthSensor(width, height)
        self.sim = BatchSim(find_task(TASK), worlds, "orbit", sensor=sensor, threads=threads)
        self.length = round(self.sim.task.seconds * self.sim.control.settings.rate)
        self._restart()

    def run(self) -> None:
        """An episode's worth of `step_and_look`."""
        for _ in range(self.length):
            self.step_and_look()

    def step(self) -> None:
        if self.sim.out_of_time.all():
            self._restart()
        self.sim.step(self._rng.uniform(-1, 1, (self.sim.worlds, self.sim.control.size)))

    def step_and_look(self) -> None:
        """A step, and both cameras' points in every world. As in training, no cloud is kept."""
        self.step()
        self.sim.look(lambda _world, clouds: len(clouds))

    def _restart(self) -> None:
        worlds, self._rng = range(self.sim.worlds), np.random.default_rng(0)
        self.sim.reset(worlds, [episode_rng(Purpose.EVALUATION, 0, world) for world in worlds])


def observations(count: int, width: int = 240, height: int = 240) -> list[dict[str, Array]]:
    """What an agent gets in each of some worlds, a second into the episode."""
    episodes = Episodes(count, width, height)
    for _ in range(10):
        episodes.step()
    sim = episodes.sim
    return [
        {"depth": sim.capture(world), "intrinsics": sim.sensor.intrinsics, "joints": joints}
        for world, joints in enumerate(sim.state.joints)
    ]
