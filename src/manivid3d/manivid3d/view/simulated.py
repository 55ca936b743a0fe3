"""A simulated camera and arm in this process, behind the same driver as a real arm."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch

from manivid3d.view.cell import CANCELLED, STOPPED, Cell, Goal, Order, Outfit
from manivid3d.view.players import Player, player_for
from manivid3d.view.sight import Sight
from manivid3d.view.stand import FIRST_VIEW, CameraStand
from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.bundles import Manifest, shipped
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK
from manivid3d_driver.arm import Arm, ArmState
from manivid3d_driver.driver import Driver, State
from manivid3d_driver.settings import DriverSettings
from manivid3d_perception.camera import Frame
from manivid3d_perception.pipeline import Percept
from manivid3d_policy.retarget import bundle_for
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.sensors.colour import ColourCamera
from manivid3d_sim.sensors.depth import DepthSensor

OWN_ARM = "The task's own"

_PATIENCE = 0.3  # seconds that `look` waits for a frame
_TIMED = 1000  # frames whose latency is kept


class _Servos(Arm):
    simulated = True

    def __init__(self, joints: Array) -> None:
        self.command = joints

    def listen(self, callback: Callable[[ArmState], None]) -> None:
        """The cell gives the driver its readings."""

    def send(self, positions: Array) -> None:
        self.command = positions.copy()


class SimulatedCell(Cell):
    """It runs in lockstep: on a slow machine, simulated time slows down and no frame is lost."""

    can_shuffle = True
    stand: CameraStand

    def __init__(
        self, bundle: Path, robot: str | None, seed: int, size: tuple[int, int] = (640, 480)
    ) -> None:
        super().__init__()
        torch.set_num_threads(1)
        task = Manifest.read(bundle).task
        self._bundles = shipped() | {task: bundle}
        self.tasks = tuple(sorted(self._bundles, key=lambda name: (name != PICK, name)))
        self._robots = list(dict.fromkeys(["", *registry.names("robot"), robot or ""]))
        self.arms = tuple(Path(name).name or OWN_ARM for name in self._robots)
        self._seed, self._sensor = seed, DepthSensor(*size)
        self._is_wanted, self._sights = threading.Event(), queue.Queue[Sight](1)
        self.latencies: deque[tuple[float, float]] = deque(maxlen=_TIMED)
        """Wall and CPU seconds from a frame to its command, for the latest commands."""
        self._load((self.tasks.index(task), self._robots.index(robot or "")))

    def run(self, goes_on: Callable[[], bool] = lambda: True) -> None:
        """In real time, if the machine keeps up. It rests while nobody looks and nothing moves."""
        due = time.monotonic()
        while goes_on():
            if self.is_watched or self._orders or self._attendants or self._is_moving():
                self.tick()
            due = max(due + 1 / self._player.rate, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))

    def tick(self) -> None:
        """One frame, its command, and the physics until the next frame."""
        self._take_orders()
        sim, driver, period = self.sim, self._driver, 1 / self._player.rate
        sim.move_camera(0, self.stand.advance(period))
        depth, joints, now = sim.capture(0), sim.state.joints[0].copy(), self._now()
        image, wall, cpu = sim.image(0), time.perf_counter(), time.thread_time()
        frame = Frame.from_depth(depth, sim.intrinsics(0), now, image)
        percept = self._player.perceive(frame, joints)
        if percept.scene:
            driver.see(now, percept.scene.surroundings, joints)
        else:
            driver.sight.miss(percept.alignment.reason)
        if self.status.phase != "idle" and self._act(percept, joints):
            self.latencies.append((time.perf_counter() - wall, time.thread_time() - cpu))
        sight = self._sight(frame, percept, joints) if self._is_wanted.is_set() else None
        for _ in range(round(period / TICK)):
            driver.tick()
            sim.servo(self._servos.command[None])
            driver.observe(ArmState(self._now(), sim.state.joints[0].copy()))
        self._report_driver()
        if sight:  # Only now, so that the page is drawn while this loop sleeps.
            self._is_wanted.clear()
            with suppress(queue.Full):
                self._sights.put_nowait(sight)

    def look(self) -> Sight | None:
        self._is_wanted.set()
        try:
            return self._sights.get(timeout=_PATIENCE)
        except queue.Empty:
            return None

    def _now(self) -> float:
        return float(self.sim.seconds[0])

    def _is_moving(self) -> bool:
        return self.status.phase != "idle" or bool(self._driver.guard.moving[0])

    def _obey(self, order: Order) -> None:
        driver = self._driver
        match order.name:
            case "run":
                self._begin(order.goal)
            case "confirm":
                driver.resume()
                self._player.confirm()
                self._report(phase="running")
            case "cancel":
                self._abandon(CANCELLED)
            case "stop":
                driver.stop("emergency stop")
                self._abandon(STOPPED)
            case "shuffle":
                self._abandon(CANCELLED)
                with self._busy("Laying a new table"):
                    self._stage(self.outfit, self._player)
            case "choose":
                self._abandon(CANCELLED)
                self._load(order.choice)
            case name:
                getattr(driver, name)()
                self._report(ending="")
        self._report_driver()

    def _begin(self, goal: Goal) -> None:
        if self.outfit.task != PICK:  # A pick needs the driver only once it is confirmed.
            self._driver.resume()
        self._player.begin(goal)
        self._begun(goal)

    def _abandon(self, reason: str) -> None:
        if self._driver.state is State.HOMING:
            self._report(ending=reason, succeeded=False)
        self._driver.cancel()
        if self.status.phase != "idle":
            self._finish(reason)

    def _finish(self, ending: str, succeeded: bool = False) -> None:
        self._player.end()
        self._ended(ending, succeeded)

    def _act(self, percept: Percept, joints: Array) -> bool:
        """Whether the driver was given a command."""
        targets, progress = self._player.act(percept, joints)
        driver, is_confirmed, holding = (
            self._driver,
            self.status.phase == "running",
            progress.holding,
        )
        if is_confirmed:
            try:
                driver.command(self._now(), targets)
            except InputError as refusal:
                holding = holding or str(refusal)
        phase = "running" if is_confirmed else "asking" if progress.is_asking else "planning"
        self._report(phase=phase, doing=progress.doing, holding=holding, chance=progress.chance)
        if progress.outcome:
            self._finish(progress.holding, progress.outcome == "succeeded")
        elif is_confirmed and (driver.waiting or driver.state in (State.STOPPED, State.DISABLED)):
            self._finish(holding)
        return is_confirmed

    def _report_driver(self) -> None:
        driver = self._driver
        self._report(driver=driver.state.value, driver_says=driver.holding or driver.doing)

    def _sight(self, frame: Frame, percept: Percept, joints: Array) -> Sight:
        """These colours are for the person. A policy gets an image only if its task needs one."""
        found, frame = (
            percept.alignment,
            replace(frame, colour=self._colours.capture(0).reshape(-1, 3)),
        )
        sight = Sight(frame, joints, None, found.confidence, found.reason)
        if self.status.phase != "idle":
            sight = replace(sight, sketch=self._player.sketch())
        if not percept.scene:
            return sight
        depth_factor = found.fit.depth_scale * found.correction.depth_factor
        return replace(
            sight,
            base_from_camera=found.base_from_camera,
            corrections=(depth_factor, found.correction.focal_factor),
            surroundings=percept.scene.surroundings,
        )

    def _load(self, choice: tuple[int, int]) -> None:
        """If that task or that arm is refused, all stays as it was."""
        task, robot = self.tasks[choice[0]], self._robots[choice[1]]
        with self._busy(f"Loading {task}"):
            outfit = Outfit.of(bundle_for(self._bundles[task], robot))
            self._stage(outfit, player_for(outfit))
            self.choice = choice

    @contextmanager
    def _busy(self, doing: str) -> Iterator[None]:
        self._report(busy=doing)
        try:
            yield
        finally:
            self._report(busy="")

    def _stage(self, outfit: Outfit, player: Player) -> None:
        scene, state = self.status.scene, self.status.driver
        rng = episode_rng(Purpose.EVALUATION, self._seed, scene)
        sim = player.stage(self._sensor, rng)
        settings = DriverSettings.of_bundle(Manifest.read(outfit.bundle), str(outfit.bundle))
        servos = _Servos(sim.state.joints[0].copy())
        driver = Driver(servos, outfit.robot, settings, lambda: float(sim.seconds[0]))
        driver.observe(ArmState(0.0, servos.command))
        if state == State.STOPPED:  # A new table must not clear a person's stop.
            driver.stop("emergency stop")
        elif state != State.DISABLED:
            driver.enable()
        self.stand = CameraStand(outfit.robot, self.stand.wanted if scene else FIRST_VIEW)
        self.outfit, self.sim, self._player = outfit, sim, player
        self._servos, self._driver, self._colours = servos, driver, ColourCamera(sim)
        self._colours.reset([0], [rng], variety=0.3)
        self._attendants = []
        self._report(scene=scene + 1, ending="", is_simulated=True)
        self._report_driver()
