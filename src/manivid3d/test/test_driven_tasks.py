"""Every task's expert through the driver, against the physics, on a clock that the test turns."""

import numpy as np
import pytest

from manivid3d_core import registry
from manivid3d_core.bundles import Manifest, shipped
from manivid3d_description.stored import bundle_robot
from manivid3d_driver.arm import ArmState
from manivid3d_driver.driver import Driver, State
from manivid3d_driver.settings import DriverSettings
from manivid3d_motion.actions import ControlSettings, ToolControl, ToolState
from manivid3d_policy.settings import AgentSettings
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.task import find_task
from manivid3d_sim.training.recipe import fitted_to, train_settings


class Cell:
    """The simulated arm behind a driver, with the settings that a bundle would give it."""

    trouble = ""

    def __init__(self, task):
        self.sim = sim = BatchSim(task, 1, threads=1, strict=True)
        sim.reset([0], [np.random.default_rng(0)])
        self.now, self.command, self.start = 100.0, sim.state.joints, np.mean(task.tool_starts, 0)
        trained = fitted_to(task, train_settings(task=task.name)).for_agent(AgentSettings)
        settings = trained.model_dump(mode="json")
        bundle = Manifest(
            agent="", task=task.name, robot=task.robot, joints=[], settings=settings, provenance={}
        )
        own = DriverSettings.of_bundle(bundle, task.name).updated({"blind": True})
        self.driver = Driver(self, sim.robot, own, lambda: self.now)
        self.driver.enable(blind=True)

    def poll(self): ...

    def acquire(self): ...

    def send(self, positions):
        self.command = positions[None].copy()

    def run(self, ticks):
        for _ in range(ticks):
            self.now += TICK
            self.driver.observe(ArmState(self.now, self.sim.state.joints[0]))
            self.driver.tick()
            self.sim.servo(self.command)


@pytest.mark.parametrize("name", registry.names("task"))
def test_the_driver_lets_the_expert_succeed_keeps_its_result_and_goes_home_clear_of_it(name):
    cell = Cell(find_task(name))
    sim, driver = cell.sim, cell.driver
    cell.run(1)
    while not (sim.success[0] or sim.out_of_time[0]):
        driver.command(cell.now, sim.control.targets(sim.state.joints, sim.expert_actions())[0])
        cell.run(5)
    assert sim.success[0]
    cell.run(75)
    assert "no valid command" in driver.holding

    before = sim.state.props
    driver.home()
    for _ in range(100):
        cell.run(10 * (driver.state is State.HOMING))
    assert driver.holding.startswith("at the start pose")
    cell.run(10)
    np.testing.assert_allclose(ToolState(sim.state.tool[0] - cell.start).position, 0, atol=0.01)
    for key, prop in sim.state.props.items():
        if name in ("cube-lift", "hand-over-dual"):
            assert prop.touched.any() and prop.position[0, 2] > 0.08, "home dropped it"
        if not before[key].touched.any() or not prop.prop.carried:
            assert np.linalg.norm(prop.position - before[key].position) < 0.005, key
            if prop.prop.part and not prop.prop.part.stiffness:
                assert prop.travel == pytest.approx(before[key].travel, abs=0.01), key


@pytest.mark.parametrize("name", sorted(shipped().keys() - {"pick"}))
def test_a_shipped_bundle_sends_a_real_arm_home_to_where_its_episodes_start(name):
    bundle = Manifest.read(shipped()[name])
    settings = DriverSettings.of_bundle(bundle, name)
    driver = Driver(None, bundle_robot(shipped()[name]), settings, lambda: 0.0)
    home = ToolControl(driver.robot, ControlSettings()).tool_state(np.array(driver.robot.home))
    (low, high), start = np.array(find_task(name).tool_starts), settings.start_tool or home
    assert ((low - 1e-6 <= start) & (start <= high + 1e-6)).all(), "control.start is missing"
