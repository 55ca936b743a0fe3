"""Hand Over Dual."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import box
from manivid3d_motion.actions import OPEN, SHUT, ToolAction, ToolState
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import Placement, Start, State, Task
from manivid3d_sim.tasks import shaping

_GIVER_FINGERS = slice(0, 2)  # columns of `PropState.touched`
_TAKER_FINGERS = slice(2, None)
_GIVER_SHARE = -0.5  # where the giver grasps the bar, as a share of the bar's half length
_TAKER_SHARE = 0.55  # where the taker does
_MEETING = np.array([0.5, 0.105, 0.13])  # metres: the taker's grasp, with the height from the table
_TAKING = -0.72  # the opening of a taker that holds the bar
_WIDEST = 0.08  # metres between the giver's open fingers
_GRASPING = 0.35  # the share of the practice starts at which the bar still lies on the table
_SQUARING = 0.3  # the giver's opening under which its pads would cut into a turned bar
_ALOFT = 0.03  # metres by which the bar must clear the table


class HandOverDual(Task):
    """One Panda picks up a 40×2×4 cm bar and passes it to another, which has an Allegro hand.

    The bar lies within ±6 cm and ±15°, out of the taker's reach. Success needs the giver open and
    not touching the bar, the taker's thumb and a finger on it, and all of it 3 cm off the table.
    """

    name = "hand-over-dual"
    robot = "dual-panda"
    seconds = 12.0
    props = (
        Prop(
            "bar",
            (box((0.02, 0.4, 0.04)),),
            mass=0.08,
            x=(0.44, 0.56),
            y=(-0.36, -0.24),
            yaw=(-np.pi / 12, np.pi / 12),
        ),
    )
    tool_starts = (
        (0.46, -0.38, 0.16, 0, OPEN, 0.46, 0.14, 0.21, 0, OPEN),
        (0.54, -0.3, 0.22, 0, OPEN, 0.54, 0.22, 0.27, 0, OPEN),
    )
    settings = {
        "algo": "distil",
        "preprocess.max_depth": 3.0,
        "control.max_yaw": 0.0,  # the giver's pads square the bar up as they shut
        "align.reach": 0.1,
    }
    tuning = {
        "distil": {
            "steps": 320_000,
            "teacher_share": 0.7,
            "sketched": 0.9,
            "student_steps_per_update": 2.5,
            "batch_size": 128,
            "critic_width": 128,
            "discount": 0.9,
            "wander": 0.06,
            "practice": 0.5,
        }
    }
    # An open finger may still brush the bar, so the giver gets time to rise clear.
    finish = Finish(dwell=1.5, arm=1, grip="holding", above=(0.05, 1))

    def practise(self, rng: np.random.Generator, start: Start) -> Start:
        """The giver is about to grasp the bar, or has brought it some or all of the way."""
        (bar,) = self.props
        tools, placed = ToolState(start.tool), start.props["bar"]
        pose, half = placed.base_from_prop.copy(), placed.scale * bar.bounds[1]
        if rng.random() < _GRASPING:
            _start_grasping(rng, tools, pose, half)
        else:
            _start_carrying(rng, tools, pose, half, self.layout.table.height)
        return Start(start.tool, start.props | {"bar": Placement(pose, placed.scale)})

    def achieved(self, state: State) -> Array:
        bar = state.props["bar"]
        released = ~bar.touched[:, _GIVER_FINGERS].any(1) & (state.gripper.opening > 0)
        return np.asarray(released & _taken(state) & (bar.clearance >= _ALOFT))

    def reward(self, state: State, action: Array) -> Array:
        bar, taker = state.props["bar"], ToolAction(action, 1)
        way, taken = _taker_way(state), _taken(state)
        around = taken | (_arrived(state) & (shaping.length(way) < 0.025))
        taking = shaping.nearness(shaping.length(way))
        taking += 0.3 * shaping.readiness(around, _taker(state).array, taker.array)
        gap = shaping.length(_to_meeting(state))
        tilt = np.abs(bar.base_from_prop[:, 2, 1])
        placing = 1 - np.tanh(gap / 0.3) + 0.5 * shaping.nearness(gap) - tilt
        passed, giving = (
            3.4 + placing + _leaving(state, action),
            _giving(state, action, placing),
        )
        earned = taking + np.where(taken & (bar.clearance >= _ALOFT), passed, giving)
        earned -= 0.6 * _crowding(state)
        return np.asarray((earned - 0.3 * shaping.effort(action)) / 12)

    def risk(self, state: State) -> Array:
        """A teacher would lift as it shuts, and toss the bar into a hand that is still closing."""
        bar, giver, taker = state.props["bar"], state.gripper, _taker(state)
        offset, is_firm = _giver_offset(state), taker.opening < _TAKING + 0.1
        pinching = (giver.opening < 0.5) & ~_taken(state) & (shaping.length(offset) < 0.06)
        shallow = np.clip((-offset[:, 2] - 0.003) / 0.01, 0, 1)
        closing = np.clip(0.5 - taker.opening, 0, 1) * ~is_firm
        astray = np.clip(shaping.length(_taker_way(state)) / 0.015 - 1.2, 0, 1)
        moving = np.clip(shaping.length(bar.velocity) / 0.1 - 0.5, 0, 1)
        snatched = bar.touched[:, _GIVER_FINGERS].any(1) * closing * (astray + moving)
        loose = (bar.clearance >= _ALOFT) & ~_held(state) & ~is_firm
        return np.asarray(0.25 * pinching * shallow + 0.6 * (snatched + loose))

    def critic_state(self, state: State) -> Array:
        bar = state.props["bar"]
        features = [
            shaping.offset_features(_giver_offset(state)),
            shaping.offset_features(_taker_way(state)),
            _to_meeting(state) / 0.15,
            *(bar.yaw / 0.2, bar.base_from_prop[:, 2, 1] / 0.2),
            *(_held(state), _taken(state), _arrived(state), _crowding(state)),
            bar.touched[:, _GIVER_FINGERS],
        ]
        return np.column_stack(features)

    def expert(self, state: State) -> Array:
        bar, giver, taker = state.props["bar"], state.gripper, _taker(state)
        offset, way, taken = _giver_offset(state), _to_meeting(state), _taken(state)
        opening = np.where(shaping.length(offset) < 0.012, SHUT, OPEN)
        down = shaping.from_above(offset, 0.01, 0.05)
        way[:, :2] *= np.clip(bar.clearance / 0.03, 0, 1)[:, None]  # up first, then across
        giving = shaping.choose(
            _held(state),
            shaping.tool_goal(giver.position + way, 0, SHUT),
            shaping.tool_goal(giver.position + down, 0, opening),
        )
        up = np.outer((offset[:, 2] + 0.07) * (giver.opening > 0), (0, 0, 1))
        leave = shaping.tool_goal(giver.position + up, 0, OPEN)
        way = _taker_way(state) * ~taken[:, None]
        shut = taken | (_arrived(state) & (shaping.length(way) < 0.012))
        taking = shaping.tool_goal(taker.position + way, 0, np.where(shut, SHUT, OPEN))
        return np.hstack([shaping.choose(taken, leave, giving), taking])


def _start_grasping(rng: np.random.Generator, tools: ToolState, pose: Array, half: Array) -> None:
    """Put the giver over the lying bar or around it, anywhere from open to shut on it.

    Closing too soon is penalised, so without these starts some seeds never try a grasp.
    """
    opening = np.clip(rng.uniform(-1, 2), shaping.pinching(2 * half[0], _WIDEST), OPEN)
    if opening < _SQUARING:
        pose[:3, :3] = np.eye(3)
    tools.position[0] = pose[:3, 3] + pose[:3, 1] * _GIVER_SHARE * half[1]
    tools.opening[0] = opening
    if opening == OPEN:
        tools.position[0, 2] += rng.uniform(0, 0.04)


def _start_carrying(
    rng: np.random.Generator, tools: ToolState, pose: Array, half: Array, table: float
) -> None:
    """Put the held bar on its way, or at the meeting place, where the taker may have it already."""
    meeting = _MEETING + np.array([0, -_TAKER_SHARE * half[1], table])
    share = min(rng.uniform(0, 2.5), 1)
    pose[:3, :3] = np.eye(3)
    pose[:3, 3] += (meeting - pose[:3, 3]) * (share, share, share**0.3)
    giver, taker = pose[:3, 3] + np.outer((_GIVER_SHARE, _TAKER_SHARE), (0, half[1], 0))
    tools.position[0] = giver
    tools.opening[0] = shaping.pinching(2 * half[0], _WIDEST)
    if share == 1:
        tools.position[1] = taker + np.array([0, 0, max(rise := rng.uniform(-0.12, 0.06), 0)])
        if rise < -0.05:
            tools.opening[:] = rng.uniform(tools.opening[0], OPEN), _TAKING
            tools.position[0, 2] += rng.uniform(0, 0.07) * (tools.opening[0] > 0)


def _taker(state: State) -> ToolState:
    """The second arm's tool. The giver's is `state.gripper`."""
    return ToolState(state.tool, arm=1)


def _giving(state: State, action: Array, placing: Array) -> Array:
    """The giver's reward until the bar is taken. `placing` counts once it is off the table."""
    offset, held = _giver_offset(state), _held(state)
    near = shaping.nearness(shaping.length(shaping.from_above(offset, 0.015, 0.04)))
    ready = shaping.readiness(held | (shaping.length(offset) < 0.015), state.tool, action)
    aloft = np.clip(state.props["bar"].clearance / 0.015, 0, 1)
    # One end of the bar may lie on the table long after the hand has begun to rise.
    high = np.clip((state.gripper.position[:, 2] - state.props["bar"].table - 0.02) / 0.08, -1, 1)
    pressed = np.clip(-state.props["bar"].clearance / 0.004, 0, 1)
    # Fingers that close on their way down tip the bar over.
    hasty = (1 - state.gripper.opening.clip(0, 1)) * ~(held | (shaping.length(offset) < 0.02))
    carrying = 1.1 - near + 0.7 * high + aloft * placing
    return np.asarray(near + 0.4 * ready + held * carrying - pressed - 0.6 * hasty)


def _leaving(state: State, action: Array) -> Array:
    """The giver's reward once the bar is taken: for letting go, and then for rising clear."""
    opened = (shaping.openness(state.tool) + shaping.openness(action)) / 2
    rising = 1.8 * np.tanh(-_giver_offset(state)[:, 2] / 0.07)
    free = ~state.props["bar"].touched[:, _GIVER_FINGERS].any(1)
    # Being free must pay well, or the giver would leave a finger there to steady the bar.
    return np.asarray(1.2 * opened + shaping.openness(state.tool) * rising + 2.4 * free)


def _spot(state: State, share: float) -> Array:
    bar = state.props["bar"]
    return bar.point((0, share * bar.prop.bounds[1, 1], 0))


def _giver_offset(state: State) -> Array:
    return np.asarray(_spot(state, _GIVER_SHARE) - state.gripper.position)


def _meeting(state: State) -> Array:
    return np.asarray(_MEETING + np.array([0, 0, state.props["bar"].table]))


def _to_meeting(state: State) -> Array:
    return np.asarray(_meeting(state) - _spot(state, _TAKER_SHARE))


def _arrived(state: State) -> Array:
    return np.asarray(shaping.length(_to_meeting(state)) < 0.05)


def _taker_way(state: State) -> Array:
    """From the taker to its grasp or, until the bar arrives, to above the meeting place."""
    way = _to_meeting(state)
    early = np.clip(shaping.length(way) / 0.05 - 1, 0, 1)[:, None] * ~_taken(state)[:, None]
    goal = _spot(state, _TAKER_SHARE) + early * (way + np.array([0, 0, 0.06]))
    return np.asarray(goal - _taker(state).position)


def _crowding(state: State) -> Array:
    """From 0 to 1, as the tools near the distance at which the guard stops both arms."""
    giver_y, taker_y = ToolState(state.tool).position[..., 1].T
    return np.asarray(np.clip((0.21 - taker_y + giver_y) / 0.025, 0, 1))


def _held(state: State) -> Array:
    """The giver's fingers are on both sides of the upright bar, and not digging into its top."""
    bar, gap = state.props["bar"], _WIDEST * shaping.openness(state.tool)
    fits = np.abs(gap - 2 * bar.prop.bounds[1, 0] * bar.scale) < 0.003
    both = bar.touched[:, _GIVER_FINGERS].all(1)
    return np.asarray(both & fits & (_giver_offset(state)[:, 2] > -0.02))


def _taken(state: State) -> Array:
    return shaping.pinched(state.props["bar"].touched[:, _TAKER_FINGERS])
