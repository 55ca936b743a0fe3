"""A task in many worlds at once, each seen by the reference camera and by a random one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.compute import cores, parallel_map
from manivid3d_core.errors import InputError
from manivid3d_description.load.look import with_look
from manivid3d_description.model import Link, Robot
from manivid3d_description.robots.assembly import mount
from manivid3d_description.solids import Solids
from manivid3d_motion.actions import ControlSettings, ToolState, control_for
from manivid3d_motion.guard import MotionGuard
from manivid3d_motion.limits import MotionLimiter
from manivid3d_perception.camera import Frame
from manivid3d_sim.arrangement import Arranger
from manivid3d_sim.backends.base import TICK, Backend, Extras, find_backend
from manivid3d_sim.backends.self_contact import SelfContact
from manivid3d_sim.bodies import Bodies
from manivid3d_sim.clutter import Clutter
from manivid3d_sim.objects.generator import MAX_THINGS
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.scenes import MAX_DELAY, PHYSICAL_PARTS, Stager
from manivid3d_sim.sensors.colour import ColourCamera
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.rig import Camera, CameraRig
from manivid3d_sim.sensors.views import View, Views, find_views
from manivid3d_sim.task import DISTURBED, HOLD_SECONDS, Others, PropState, State, Task

__all__ = ["BatchSim", "Camera", "Purpose", "episode_rng"]

R = TypeVar("R")

_FEWEST_SHARED = 64  # worlds whose commands are worth handing to another thread
_GAIN = 0.7  # the share of an expert's error that an action removes; more overshoots under delay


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
    """The robot's shapes, then the `props`', then their parts'. `seen` adds a world's things."""

    def __init__(
        self,
        task: Task,
        worlds: int,
        views: str | Views = "orbit",
        control: ControlSettings | None = None,
        sensor: DepthSensor | None = None,
        backend: str | Backend = "mujoco",
        threads: int = 0,
        robot_model: Path | None = None,
        strict: bool = False,
        scene: str = "clean",
        clean_share: float = 0.0,
    ) -> None:
        """With `strict`, success is tested at every `TICK`. Whatever reports a success sets it.

        Training tests once a step, since success there only ends an episode. A `sensor` fixes the
        size of the images, which otherwise varies. `Stager` explains `scene` and `clean_share`.
        """
        self._strict = strict
        self.task, self.worlds, self.threads = task, worlds, threads
        self._share = -(-worlds // (threads or cores()))
        self.robot = task.robot_model
        self.control = control_for(self.robot, control or task.control)
        family = find_views(views) if isinstance(views, str) else views
        seen = self.robot if robot_model is None else with_look(self.robot, robot_model)
        self.stager = Stager(scene, seen, family, sensor, clean_share, task)
        self.sensor = self.stager.plain.sensor
        """The camera of the scenes that have no sensor model."""
        self._rig = rig = CameraRig(self.robot, family, self.stager, worlds, threads)
        self.stages, self.views = rig.stages, rig.views
        """Each world's surroundings, and its random view."""
        self.base_from_camera = rig.base_from_camera
        """(B, 2, 4, 4), indexed by `Camera`."""
        engine = find_backend(backend) if isinstance(backend, str) else backend
        self._table = task.layout.table.height
        self.props = props = (*task.props, *task.added)
        """The objects that every episode has: the task's own, then those that its layout adds."""
        things, anywhere = "clutter" in self.stager.parts, "anywhere" in self.stager.parts
        self.extras = Extras(
            len(task.added), MAX_THINGS * things + ("intruder" in self.stager.parts)
        )
        self._physics = engine(
            _on_table(self.robot, self._table), props, worlds, threads, self.extras
        )
        arranged = anywhere or any(self.extras)
        self._arranger = Arranger(task, self.control, anywhere, things) if arranged else None
        self.clutter = Clutter(self._physics, worlds, *self.extras, self._table)
        self._no_others = Others.none(worlds)
        self.moved_other = np.zeros(worlds, bool)
        """(B,): one of `state.others` has moved by `DISTURBED`, so the episode cannot succeed."""
        self.touched_other = np.zeros(worlds, bool)
        """(B,): the robot, or what it carries, has touched one of them in this episode."""
        self.touched_itself = np.zeros(worlds, bool)
        """(B,): `touches_itself` has held in this episode. Needs `strict`, and some `extras`."""
        self._limiter = MotionLimiter(self.robot)
        self._guard = MotionGuard(self.robot, self.control.settings.guard, worlds)
        self._bodies = Bodies(seen, props, worlds)
        self.owners = self._bodies.owners
        """(S,): the body of each of `solids`: a link, then a prop, then a prop's part."""
        self.is_prop = self._bodies.objects >= 0
        """(S,): which of `solids` are not the robot's."""
        self._starts = np.zeros((worlds, len(props), 3))
        self._sent = np.tile(self.control.home, (worlds, MAX_DELAY, 1))  # the latest comes last
        self._ticks = np.zeros(worlds, int)
        self._earlier: tuple[State, int] | None = None  # a state, and the ticks since
        self._achieved_at = np.full(worlds, np.inf)
        self.colour = ColourCamera(self) if task.needs_colour else None
        """The colour camera of a task that needs one. Each reset draws its colours."""

    @property
    def seconds(self) -> Array:
        """(B,): the time since each world's reset."""
        return self._ticks * TICK

    @property
    def success(self) -> Array:
        """(B,): the task has stayed achieved for `HOLD_SECONDS`."""
        held = self._ticks - self._achieved_at >= round(HOLD_SECONDS / TICK)
        return np.asarray(held & ~self.moved_other)

    @property
    def touches_itself(self) -> Array:
        """(B,): two parts of the robot are in contact now; see `SelfContact`."""
        return self._self_contact(self.state.joints)

    @property
    def tool_velocity(self) -> Array:
        """(B, 3) metres a second, of the first tool over the last run of the physics."""
        earlier, ticks = self._earlier or (self.state, 0)
        change = self.state.gripper.position - earlier.gripper.position
        return np.asarray(change * (self._ticks > 0)[:, None] / (max(ticks, 1) * TICK))

    @cached_property
    def _self_contact(self) -> SelfContact:
        return SelfContact(self.robot)

    @property
    def out_of_time(self) -> Array:
        return self._ticks >= round(self.task.seconds / TICK)

    def reset(
        self, worlds: Sequence[int], rngs: Sequence[np.random.Generator], practising: int = 0
    ) -> None:
        """Start an episode in each of `worlds`, drawn from its own generator.

        The batch's first `practising` worlds start as in `Task.practise`.
        """
        ids, task = np.array(worlds), self.task
        starts = [task.draw(rng) for rng in rngs]
        if self._arranger:  # It has generators of its own, so views and sensors stay as they are.
            starts, things, stood = self._arranger.draw([rng.spawn(1)[0] for rng in rngs], starts)
        for row in np.flatnonzero(ids < practising).tolist():
            starts[row] = task.practise(rngs[row], starts[row])
        placed = [[start.props[prop.name] for prop in self.props] for start in starts]
        own = len(self.task.props)
        poses = np.array([[place.base_from_prop for place in row] for row in placed])
        scales = np.array([[place.scale for place in row] for row in placed])
        travels = np.array([[place.travel for place in row] for row in placed])
        joints = self.control.solve(np.array([start.tool for start in starts]))
        for row, (world, rng) in enumerate(zip(worlds, rngs, strict=True)):
            tools = ToolState(starts[row].tool).position
            self._rig.reset(world, rng, tools, poses[row, :own, :3, 3])
        if "dynamics" in self.stager.parts:
            self._physics.vary(ids, np.array([self.stages[world].factors for world in worlds]))
        self._starts[ids] = poses[..., :3, 3]
        added = poses[:, own:].copy()
        poses[..., 2, 3] -= self._table
        self._bodies.prop_scales[ids] = self._physics.reset(ids, joints, poses, scales, travels)
        if any(self.extras):
            self.clutter.reset(ids, added, things, stood)
        self._guard.reset(ids, joints)
        self._sent[ids], self._ticks[ids], self._achieved_at[ids] = joints[:, None], 0, np.inf
        for flags in (self.moved_other, self.touched_other, self.touched_itself):
            flags[ids] = False
        if self.colour:
            self.colour.reset(worlds, rngs)
        self._read()

    def put_thing(self, world: int, thing: Prop, base_from_thing: Array) -> None:
        """Hold a thing of primitives at that pose, in a scene that has the part `intruder`.

        It has no weight, and it replaces the one that was put there before.
        """
        if "intruder" not in self.stager.parts:
            raise InputError("only a scene with the part `intruder` has room for another thing")
        slot = np.array([self.extras.slots - 1])
        self.clutter.put(np.array([world]), slot, [thing], base_from_thing[None], held=True)
        self._read()

    def move_camera(self, world: int, view: View) -> None:
        self._rig.move(world, view)

    def step(self, actions: Array) -> Array:
        """Apply (B, `control.size`) actions for one policy period, and return the (B,) rewards."""
        actions = checked("the actions", actions, (self.worlds, self.control.size))
        ticks = round(1 / self.control.settings.rate / TICK)
        share = max(self._share, _FEWEST_SHARED)

        def plan(first: int) -> Array:
            some, state = slice(first, first + share), self.state
            targets = self.control.targets(state.joints[some], actions[some], state.tool[some])
            return self._guard.plan(targets, ticks, TICK, worlds=some)

        asked = self.control.as_tool_action(np.clip(actions, -1, 1), self.state.joints)
        self._run(np.concatenate(parallel_map(plan, range(0, self.worlds, share), self.threads)))
        return self.task.reward(self.state, asked)

    def expert_actions(self) -> Array:
        """The actions of the task's scripted expert, which reads the true state."""
        action = self.control.action_towards(self.task.expert(self.state), self.state.tool, _GAIN)
        return self.control.from_tool_action(action, self.state.joints)

    def servo(self, targets: Array, ticks: int = 1) -> None:
        """Act as the bare arm: follow (B, joints) targets at its rated speeds for some `TICK`s."""
        commands = [self._sent[:, -1]]
        for _ in range(ticks):
            commands.append(self._limiter.advance(commands[-1], targets, TICK))
        self._run(np.stack(commands[1:], axis=1))

    def glide(self, targets: Array, ticks: int) -> None:
        """As `servo`, but evenly, as a controller does that is to arrive after so many `TICK`s."""
        commands = [self._sent[:, -1]]
        for between in np.linspace(commands[0], targets, ticks + 1)[1:]:
            commands.append(self._limiter.advance(commands[-1], between, TICK))
        self._run(np.stack(commands[1:], axis=1))

    def _run(self, commands: Array) -> None:
        """Send (B, ticks, joints) commands, which reach each world's servos after its delay."""
        ticks, line = commands.shape[1], np.concatenate([self._sent, commands], axis=1)
        self._sent = line[:, ticks:]
        if "delay" in self.stager.parts:
            due = MAX_DELAY - np.array([[stage.delay] for stage in self.stages]) + np.arange(ticks)
            commands = line[np.arange(self.worlds)[:, None], due]
        for part in np.split(commands, ticks, axis=1) if self._strict else [commands]:
            self._physics.run(part)
            self.elapse(part.shape[1])

    def elapse(self, ticks: int) -> None:
        """Take in the state after the physics has run for some `TICK`s."""
        before, self._earlier = self.seconds, (self.state, ticks)
        self._ticks += ticks
        self._read()
        if any(self.extras):
            self.moved_other |= (self.state.others.moved >= DISTURBED).any(1)
            self.touched_other |= self.state.others.touched.any(1)
            if self._strict:
                self.touched_itself |= self.touches_itself
        since = np.minimum(self._achieved_at, self._ticks)
        self._achieved_at = np.where(self.task.achieved(self.state), since, np.inf)
        self._rig.elapse(before, self.seconds)

    def intrinsics(self, world: int) -> Array:
        """(3, 3), of both of a world's cameras, for as long as its episode lasts."""
        return self.stages[world].sensor.intrinsics

    def seen(self, world: int) -> Solids:
        """One world's `solids`, and then its things: all that moves before its cameras."""
        solids = self.solids.world(world)
        return solids.joined(self.clutter.solids(world)) if self.extras.slots else solids

    def objects_seen(self, world: int) -> Array:
        """(S,): the object of each of `seen`. It counts `props` and then slots; the robot is -1."""
        return np.append(self._bodies.objects, len(self.props) + self.clutter.owners(world))

    def capture(self, world: int, camera: int = Camera.RANDOM, out: Array | None = None) -> Array:
        """One (H, W) depth image. Different worlds may be captured from different threads."""
        return self._rig.capture(self.seen(world), world, camera, out)

    def image(self, world: int, base_from_camera: Array | None = None) -> Array | None:
        """`ColourCamera.capture`, if the task `needs_colour`."""
        return self.colour.capture(world, base_from_camera) if self.colour else None

    def frame(self, world: int, seconds: float | None = None) -> Frame:
        """What an agent gets from the random camera, by default with the world's own time."""
        now = self.seconds[world] if seconds is None else seconds
        return Frame.from_depth(self.capture(world), self.intrinsics(world), now, self.image(world))

    def render(self, out: Array | None = None) -> Array:
        """(B, 2, H, W) float32 depth: every world from both cameras, on all threads."""
        return self._rig.render(self.seen, out)

    def look(self, use: Callable[[int, Any], R], paired: int | None = None) -> list[R]:
        """`use(world, clouds)` of every world, on all threads. The clouds last only for that call.

        The clouds are (N, 3), in the order of `Camera`. Only the first `paired` worlds, by default
        all, get the reference camera's.
        """
        paired = self.worlds if paired is None else paired
        bare = self.stager.parts <= PHYSICAL_PARTS | {"moving-camera"} and not self._table
        if bare and not self.extras.slots and self.sensor.fuses(self.solids):
            return self._rig.look_fused(self.solids, use, paired)
        return self._rig.look(self.seen, use, paired)

    def _read(self) -> None:
        joints = self._physics.joints()
        poses, velocities, touched = self._physics.props()
        poses[..., 2, 3] += self._table
        scales, travels = self._bodies.prop_scales.copy(), self._physics.travels()
        columns = poses, velocities, scales, touched, travels, self._starts.copy()
        states = [
            PropState(prop, self._table, *(column[:, i] for column in columns))
            for i, prop in enumerate(self.props)
        ]
        own, others = len(self.task.props), self._no_others
        if any(self.extras):
            others = self.clutter.read(poses[:, own:], np.asarray(touched[:, :own].any(2)))
        props = {state.prop.name: state for state in states[:own]}
        links = self.control.kinematics.forward(joints)
        self.state = State(joints, self.control.tool_state_at(links, joints), props, others)
        self.solids = self._bodies.place(links, poses, states)


def _on_table(robot: Robot, height: float) -> Robot:
    """Engines keep the table at z = 0, so the robot is moved instead."""
    if not height:
        return robot
    return replace(robot, links=(Link("stand"), *mount(robot.links, "stand", (0, 0, -height))))
