"""A task in many worlds at once, each seen by the reference camera and by a random one."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.compute import parallel_map
from manivid3d_description.control import ACTION_SIZE, ControlSettings, ToolControl
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import find_robot
from manivid3d_description.model_files import with_look
from manivid3d_description.solids import Figure, Solids
from manivid3d_sim.backends.base import TICK, Backend, find_backend
from manivid3d_sim.sensor import DepthSensor
from manivid3d_sim.task import HOLD_SECONDS, PropState, State, Task
from manivid3d_sim.views import View, find_views


class Camera(IntEnum):
    RANDOM = 0
    REFERENCE = 1


class Purpose(IntEnum):
    """What an episode is for. Each purpose has its own seeds, so none is ever reused by another."""

    EVALUATION = 0
    TRAINING = 1
    VIEWNET = 2


def episode_rng(purpose: Purpose, seed: int, episode: int) -> np.random.Generator:
    """All of one episode's randomness, whatever batch it runs in."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, episode)))


class BatchSim:
    """Every array has the world as its first axis. Call `reset` on all worlds first.

    Cameras see the robot as in the URDF or MJCF file `robot_model`, if there is one.
    """

    state: State
    solids: Solids
    """What cameras see: the robot's shapes, then the props'."""

    def __init__(
        self,
        task: Task,
        worlds: int,
        views: str = "orbit",
        control: ControlSettings | None = None,
        sensor: DepthSensor | None = None,
        backend: str | Backend = "mujoco",
        threads: int = 0,
        robot_model: Path | None = None,
        strict: bool = False,
    ) -> None:
        """With `strict`, which all that reports a success sets, every `TICK` of a hold is checked.

        Training checks once a step, since success there only ends an episode.
        """
        self._strict = strict
        self.task, self.worlds, self.threads = task, worlds, threads
        self.robot = find_robot(task.robot)
        self.control = ToolControl(self.robot, control or ControlSettings())
        self.sensor = sensor or DepthSensor()
        self._family = find_views(views)
        engine = find_backend(backend) if isinstance(backend, str) else backend
        self._physics = engine(self.robot, task.props, worlds, threads)
        self._limiter = MotionLimiter(self.robot)
        seen = self.robot if robot_model is None else with_look(self.robot, robot_model)
        bodies = [link.visuals for link in seen.links]
        bodies += [prop.visuals or prop.shapes for prop in task.props]
        self._figure = Figure(bodies)
        self.is_prop = self._figure.owners >= len(self.robot.links)
        """(S,): which of `solids` are not the robot's."""
        self.views = [View()] * worlds
        """Each world's random view."""
        self.base_from_camera = np.tile(View().base_from_camera(self.robot), (worlds, 2, 1, 1))
        """(B, 2, 4, 4), indexed by `Camera`."""
        self._rngs = [np.random.default_rng(0)] * worlds
        self._scales = np.ones((worlds, len(bodies)))
        self._commands = np.tile(self.control.home, (worlds, 1))
        self._ticks = np.zeros(worlds, int)
        self._achieved_at = np.full(worlds, np.inf)

    @property
    def seconds(self) -> Array:
        """(B,): the time since each world's reset."""
        return self._ticks * TICK

    @property
    def success(self) -> Array:
        """(B,): the task has stayed achieved for `HOLD_SECONDS`."""
        return np.asarray(self._ticks - self._achieved_at >= round(HOLD_SECONDS / TICK))

    @property
    def out_of_time(self) -> Array:
        return self._ticks >= round(self.task.seconds / TICK)

    def reset(self, worlds: Sequence[int], rngs: Sequence[np.random.Generator]) -> None:
        """Start an episode in each of `worlds`, drawn from its own generator."""
        ids, starts = np.array(worlds), [self.task.draw(rng) for rng in rngs]
        placed = [[start.props[prop.name] for prop in self.task.props] for start in starts]
        poses = np.array([[place.base_from_prop for place in row] for row in placed])
        scales = np.array([[place.scale for place in row] for row in placed])
        joints = self.control.solve(np.array([start.tool for start in starts]))
        scales = self._physics.reset(ids, joints, poses, scales)
        self._scales[ids, len(self.robot.links) :] = scales
        self._commands[ids], self._ticks[ids], self._achieved_at[ids] = joints, 0, np.inf
        for world, rng in zip(worlds, rngs, strict=True):
            self._rngs[world] = rng
            self.move_camera(world, self._family.draw(rng))
        self._read()

    def move_camera(self, world: int, view: View) -> None:
        self.views[world] = view
        self.base_from_camera[world, Camera.RANDOM] = view.base_from_camera(self.robot)

    def step(self, actions: Array) -> Array:
        """Apply (B, 5) actions for one policy period; the (B,) rewards."""
        actions = checked("the actions", actions, (self.worlds, ACTION_SIZE))
        targets = self.control.targets(self.state.joints, actions)
        self.track(targets, round(1 / self.control.settings.rate / TICK))
        return self.task.reward(self.state, np.clip(actions, -1, 1))

    def track(self, targets: Array, ticks: int = 1) -> None:
        """Servo towards (B, joints) targets, within the robot's limits, for some `TICK`s."""
        for _ in range(ticks):
            self._commands = self._limiter.advance(self._commands, targets, TICK)
            self._physics.tick(self._commands)
            if self._strict:
                self.elapse(1)
        if not self._strict:
            self.elapse(ticks)

    def elapse(self, ticks: int) -> None:
        """Take in the state after the physics has run for some `TICK`s."""
        self._ticks += ticks
        self._read()
        since = np.minimum(self._achieved_at, self._ticks)
        self._achieved_at = np.where(self.task.achieved(self.state), since, np.inf)

    def capture(self, world: int, camera: int = Camera.RANDOM, out: Array | None = None) -> Array:
        """One (H, W) depth image. Different worlds may be captured from different threads."""
        pose = self.base_from_camera[world, camera]
        return self.sensor.capture(self.solids.world(world), pose, self._rngs[world], out)

    def render(self, out: Array | None = None) -> Array:
        """(B, 2, H, W) float32 depth: every world from both cameras, on all threads."""
        images = np.empty((self.worlds, 2, *self.sensor.shape), np.float32) if out is None else out

        def both(world: int) -> None:
            for camera in Camera:
                self.capture(world, camera, images[world, camera])

        parallel_map(both, range(self.worlds), self.threads)
        return images

    def _read(self) -> None:
        joints = self._physics.joints()
        poses, velocities, touched = self._physics.props()
        scales = self._scales[:, len(self.robot.links) :].copy()
        props = {
            prop.name: PropState(poses[:, i], velocities[:, i], scales[:, i], touched[:, i])
            for i, prop in enumerate(self.task.props)
        }
        self.state = State(joints, self.control.tool_state(joints), props)
        bodies = np.concatenate([self.control.kinematics.forward(joints), poses], axis=1)
        self.solids = self._figure.place(bodies, self._scales)
