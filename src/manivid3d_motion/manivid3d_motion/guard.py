"""The motion guard: simulation and the driver both pass every joint target through it.

The arm takes a step only if it could still brake, in a straight line in joint space, without
breaking a limit. Otherwise it brakes along the line that was checked one step before. So the limits
hold for any targets, and for ticks of any length. With a `SceneGuard`, the robot itself and all
that a camera has shown are limits too.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from manivid3d_core.arrays import Array, checked
from manivid3d_core.compute import kernel, subroutine
from manivid3d_core.errors import InputError
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.signatures import Matrix, OutIntegers, OutMatrices, OutMatrix, OutVector
from manivid3d_core.settings import Settings, listed
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_motion.envelope import LIMITS, Envelope, envelope, is_short, measure, sweep
from manivid3d_motion.limits import MotionLimiter

if TYPE_CHECKING:  # Importing it declares the collision kernels, which training has no use for.
    from manivid3d_motion.scene_guard import SceneGuard

_RANGE = len(LIMITS)  # the index that stands for a joint's range, after the other limits
_INSET = 1e-9  # keeps a target at the end of a range clear of rounding
_TRIES = 5  # velocities tried in a tick, each nearer to braking, before the arm brakes
_AHEAD = 0.5  # the share of the way to its target that must be clear, for an arm to go on
_ALL = slice(None)


def _a_box(box: tuple[float, ...]) -> tuple[float, ...]:
    if not all(box[i] < box[i + 3] for i in range(3)):
        raise ValueError("must give the lowest x, y and z, then the highest")
    return box


ToolBox = Annotated[
    tuple[float, float, float, float, float, float], BeforeValidator(listed), AfterValidator(_a_box)
]


def tool_boxes(robot: Robot, stated: ToolBox | None, margin: float = 0.0) -> Array:
    """(arms, 2, 3): the box that is stated, or else each arm's own, grown by `margin`."""
    if stated is None:
        return np.asarray(np.add([arm.workspace for arm in robot.arms], [[-margin], [margin]]))
    if len(robot.arms) > 1:
        raise InputError(f"{robot.name} has several arms, so one workspace cannot be set for it")
    return np.reshape(stated, (1, 2, 3))


class GuardSettings(Settings):
    speed: float = Field(0.35, ge=0.01, le=1)
    """The share of each arm joint's rated speed that it may reach."""
    ramp: float = Field(0.08, ge=0.02, le=2)
    """Seconds from rest to that speed, and from it to rest: the acceleration limit."""
    smoothing: float = Field(0.1, ge=0, le=2)
    """Seconds over which the way to each new target is spread; best the policy's period."""
    table: float = Field(0.0, ge=-2, le=0.05)
    """The height of the table's top in the base frame, in metres."""
    clearance: float = Field(0.008, ge=0, le=0.1)
    """Metres that all moving parts keep above the table, as room for sag and alignment error."""
    margin: float = Field(0.15, ge=0, le=2)
    """Metres that the tool may go beyond the robot's task workspace."""
    workspace: ToolBox | None = None
    """The tool's box in the base frame: lowest x, y, z, then highest. It overrides `margin`."""


class _Rules(NamedTuple):
    lower: OutVector
    upper: OutVector
    speed: OutVector
    ramp: float
    smoothing: float
    owners: OutIntegers
    """As in `Grips`."""


class _State(NamedTuple):
    commands: OutMatrix
    velocities: OutMatrix
    targets: OutMatrix
    remaining: OutVector
    margins: OutMatrix
    blocked: OutIntegers


class MotionGuard:
    """Turns joint targets into commands, for a batch of arms that start at rest at home.

    An arm that is placed beyond a limit may only move back towards it. Grippers are held to their
    ranges and rated speeds alone, and move even while the arm is blocked. A hand's targets are
    taken to the nearest opening of its synergy, since only those postures are known to be clear.

    A `scene` guards a single world. It holds back the fingers as well as the arm.
    """

    def __init__(
        self,
        robot: Robot,
        settings: GuardSettings,
        worlds: int = 1,
        scene: "SceneGuard | None" = None,
    ) -> None:
        if scene and worlds != 1:
            raise InputError(f"a scene belongs to one world, not to {worlds}")
        self.settings, self.scene = settings, scene
        self._refused: Array | None = None  # the (2, joints) motion that the scene last held back
        rated, grips = MotionLimiter(robot), Grips(robot)
        self.lower, self.upper = rated.lower, rated.upper
        self.speed = rated.speed * np.where(grips.mask, 1.0, settings.speed)
        """(joints,): the speed limits. The arm's acceleration limits are these over `ramp`."""
        self.workspaces = tool_boxes(robot, settings.workspace, settings.margin)
        """(arms, 2, 3): the lowest and the highest corner of each tool's box."""
        self._body = envelope(robot, settings.table + settings.clearance, self.workspaces)
        self._hands = grips if grips.mask.sum() > len(robot.arms) else None
        self._rules = _Rules(
            self.lower, self.upper, self.speed, settings.ramp, settings.smoothing, grips.owners
        )
        self.commands = np.zeros((worlds, len(self.lower)))
        """(B, joints): the latest commands. Change them with `reset` only."""
        self._state = _State(
            self.commands,
            np.zeros_like(self.commands),
            np.zeros_like(self.commands),
            np.zeros(worlds),
            np.zeros((worlds, len(LIMITS))),
            np.full(worlds, -1),
        )
        self.reset(range(worlds), np.tile(robot.home, (worlds, 1)))

    @property
    def moving(self) -> Array:
        """(B,): whether each arm, its gripper aside, has yet to come to rest."""
        return np.asarray(self._state.velocities.any(axis=1))

    def obstacle(self, world: int = 0) -> str | None:
        """The limit that held that arm back in the latest tick, if any did."""
        if self.scene and self._refused is not None and (met := self.scene.contact(*self._refused)):
            return f"{met.other} (near {met.part})"
        blocked = int(self._state.blocked[world])
        return None if blocked < 0 else (*LIMITS, "a joint's range")[blocked]

    def reset(self, worlds: Sequence[int] | Array, joints: Array) -> None:
        """Place the arms of `worlds` at rest at (len(worlds), joints) positions."""
        ids, state = np.asarray(worlds, np.int64), self._state
        joints = checked("the joints", joints, (len(ids), len(self.lower)))
        state.commands[ids] = state.targets[ids] = joints
        state.velocities[ids], state.remaining[ids], state.blocked[ids] = 0, 0, -1
        self._refused = None
        frames = np.empty((len(self._body.slots) + 1, 3, 4))
        for world in ids:
            measure(self._body, state.commands[world], frames, state.margins[world])

    def admitted(self, targets: Array) -> Array:
        """(..., joints) targets, with each hand at the nearest opening of its synergy."""
        if self._hands is None:
            return targets
        bounded = targets.clip(self.lower, self.upper)
        return self._hands.opened(targets, self._hands.openings(bounded).clip(-1, 1))

    def plan(
        self, targets: Array, ticks: int, seconds: float, pace: float = 1.0, worlds: slice = _ALL
    ) -> Array:
        """The (B, ticks, joints) commands towards (B, joints) targets, `seconds` apart.

        `pace`, from 0 to 1, scales the arm's speed limits. Threads may plan different `worlds`.
        """
        state = _State(*(part[worlds] for part in self._state))
        targets = np.ascontiguousarray(checked("the targets", targets, state.commands.shape))
        if not (1e-6 <= seconds <= 1 and 0 <= pace <= 1):
            raise InputError(f"a tick is 1 µs to 1 s and a pace 0 to 1, not {seconds} and {pace}")
        targets = self.admitted(targets)
        out = np.empty((len(targets), ticks, len(self.lower)))
        if self.scene and pace > 0:
            if ticks > 1 and self._all_at_once(self.scene, targets, float(seconds), pace, out):
                return out
            for tick in range(ticks):
                out[0, tick] = self._step_in(self.scene, targets, float(seconds), float(pace))
        else:
            self._refused = None
            _plan(self._rules, self._body, state, targets, float(seconds), float(pace), out)
        return out

    def brake(self, ticks: int, seconds: float) -> Array:
        """As `plan`, but every arm stops within `ramp`, and every gripper keeps its command."""
        return self.plan(self.commands.copy(), ticks, seconds, pace=0.0)

    def _all_at_once(
        self, scene: "SceneGuard", targets: Array, seconds: float, pace: float, out: Array
    ) -> bool:
        """Fill `out` if the scene refuses none of its ticks, which one test of them all shows."""
        state, ways = _State(*(part.copy() for part in self._state)), []
        for tick in range(out.shape[1]):
            ways.append(self._try_step(state, targets, seconds, float(pace)))
            out[0, tick] = ways[-1][1]
        if not scene.allows(np.take(ways, [0, 1, 1], axis=1), np.array(ways)[:, 1:]).all():
            return False
        for own, other in zip(self._state, state, strict=True):
            own[:] = other
        self._refused = None
        return True

    def _try_step(self, state: _State, targets: Array, seconds: float, pace: float) -> Array:
        """Advance by a tick. The rows are its start, its end, where it stops, and what is ahead."""
        start, out = state.commands[0].copy(), np.empty((1, 1, len(self.lower)))
        _plan(self._rules, self._body, state, targets, seconds, pace, out)
        way = np.array([start, *self._step_and_stop(state), state.commands[0]])
        way[3] += _AHEAD * (state.targets[0] - way[3]) * (self._rules.owners < 0)
        return way

    def _step_in(self, scene: "SceneGuard", targets: Array, seconds: float, pace: float) -> Array:
        """One tick's (joints,) command. What the scene refuses stays, be it the arm or fingers."""
        state, fingers = self._state, self._rules.owners >= 0
        braked = _State(*(part.copy() for part in state))
        start, out = braked.commands[0].copy(), np.empty((1, 1, len(fingers)))
        way = self._try_step(state, targets, seconds, pace)
        self._refused = _first_refused(scene, way)
        if self._refused is None:
            return np.asarray(way[1])
        fingers_move = (way[1] != start)[fingers].any()
        if fingers_move and _first_refused(scene, np.where(fingers, start, way)) is None:
            self.commands[0, fingers] = start[fingers]
            return np.asarray(self.commands[0])
        _plan(self._rules, self._body, braked, targets, seconds, 0.0, out)
        for own, other in zip(state, braked, strict=True):
            own[:] = other
        way = np.array([start, *np.where(fingers, way[1], self._step_and_stop(state))])
        if fingers_move and _first_refused(scene, way) is None:
            self.commands[0] = way[1]
        return np.asarray(self.commands[0])

    def _step_and_stop(self, state: _State) -> tuple[Array, Array]:
        """The first world's command, and where its arm would come to rest from there."""
        command, velocity = state.commands[0], state.velocities[0]
        stopping = self._rules.ramp * np.abs(velocity / self.speed).max()
        return command, command + velocity * (stopping / 2)


def _first_refused(scene: "SceneGuard", way: Array) -> Array | None:
    """Of the motions from a way's first row to its second, and from its second to each other."""
    starts = way.take([0] + [1] * (len(way) - 2), axis=0)
    allowed = scene.allows(starts, way[1:])
    return (
        None if allowed.all() else np.array([starts[allowed.argmin()], way[1 + allowed.argmin()]])
    )


@kernel
def _plan(
    rules: _Rules,
    body: Envelope,
    state: _State,
    targets: Matrix,
    dt: float,
    pace: float,
    out: OutMatrices,
) -> None:
    lower, upper, speed, ramp, smoothing, owners = rules
    joints = len(lower)
    frames = empty((len(body.slots) + 1, 3, 4), np.float64)
    scratch = empty((2, max(joints, _RANGE)), np.float64)
    wanted, trial = zeros(joints, np.float64), zeros(joints, np.float64)
    step, stop = zeros(joints, np.float64), zeros(joints, np.float64)
    there, beyond = empty(_RANGE, np.float64), empty(_RANGE, np.float64)
    for world in range(len(targets)):
        q, v, goal = state.commands[world], state.velocities[world], state.targets[world]
        margins = state.margins[world]
        for j in range(joints):
            inset = 0.0 if owners[j] >= 0 else _INSET
            target = min(max(targets[world, j], lower[j] + inset), upper[j] - inset)
            if target != goal[j] and owners[j] < 0:
                state.remaining[world] = smoothing
            goal[j] = target
        for tick in range(out.shape[1]):
            for arm in range(len(body.tools) if pace > 0 else 0):
                _grip(rules, arm, q, goal, dt)
            _steer(rules, q, v, goal, max(state.remaining[world], dt), dt, pace, wanted)
            state.remaining[world] -= dt
            braking = ramp * _share(v, speed)
            kept = max(1 - dt / braking, 0.0) if braking > 0 else 0.0
            state.blocked[world], accepted = -1, False
            for attempt in range(_TRIES if pace > 0 else 0):  # each one is nearer to braking
                for j in range(joints):
                    trial[j] = v[j] * kept + (wanted[j] - v[j] * kept) / (1 << attempt)
                stopping, blocked = ramp * _share(trial, speed), -1
                for j in range(joints):
                    step[j] = q[j] + (v[j] + trial[j]) * dt / 2
                    stop[j] = step[j] + trial[j] * stopping / 2
                    if _leaves(q[j], step[j], lower[j], upper[j]) or _leaves(
                        step[j], stop[j], lower[j], upper[j]
                    ):
                        blocked = _RANGE
                if blocked < 0:
                    _copy(margins, there)
                    blocked = sweep(body, q, step, there, frames, scratch)
                if blocked < 0 and not is_short(body, step, stop, there):
                    _copy(there, beyond)
                    blocked = sweep(body, step, stop, beyond, frames, scratch)
                if blocked < 0:
                    accepted = True
                    break
                state.blocked[world] = blocked
            if accepted:
                _copy(step, q)
                _copy(trial, v)
                _copy(there, margins)
            elif braking > 0:
                for j in range(joints):
                    q[j] += v[j] * (1 + kept) / 2 * min(dt, braking)
                    v[j] *= kept
                measure(body, q, frames, margins)
            for j in range(joints):
                out[world, tick, j] = q[j]


@subroutine
def _grip(rules: _Rules, arm: int, q: Array, goal: Array, dt: float) -> None:
    """Move an arm's fingers together, so that they keep to the line between two openings."""
    ticks = 1.0
    for j in range(len(q)):
        if rules.owners[j] == arm:
            ticks = max(ticks, abs(goal[j] - q[j]) / (rules.speed[j] * dt))
    for j in range(len(q)):
        if rules.owners[j] == arm:
            q[j] += (goal[j] - q[j]) / ticks


@subroutine
def _steer(
    rules: _Rules, q: Array, v: Array, goal: Array, left: float, dt: float, pace: float, out: Array
) -> None:
    """The next velocity: an even one that arrives in `left` seconds, as far as the limits allow."""
    for j in range(len(q)):
        out[j] = goal[j] - q[j] - v[j] * dt / 2 if rules.owners[j] < 0 else 0.0
    far, rate = _share(out, rules.speed), 0.0
    if far > 1e-12:
        stoppable = 4 / (dt + np.sqrt(dt * dt + 8 * far * rules.ramp))
        rate = min(1 / left, pace / far, stoppable)
    for j in range(len(q)):
        out[j] = out[j] * rate - v[j]
    allowed = 1 / max(_share(out, rules.speed) * rules.ramp / dt, 1.0)
    for j in range(len(q)):
        out[j] = v[j] + out[j] * allowed


@subroutine
def _share(values: Array, limits: Array) -> float:
    largest = 0.0
    for j in range(len(values)):
        largest = max(largest, abs(values[j]) / limits[j])
    return largest


@subroutine
def _leaves(start: float, end: float, lower: float, upper: float) -> bool:
    return not min(lower, start) <= end <= max(upper, start)


@subroutine
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):  # a slice assignment costs several times as much
        target[i] = source[i]
