"""Pick & Place."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Shape, box, cylinder
from manivid3d_motion.actions import OPEN, SHUT
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import PropState, State, Task
from manivid3d_sim.tasks import shaping

_AT_REST = 0.02  # metres a second, below which the cube counts as still
_STAVES = 10  # flat boxes that make up the bowl's wall
_FOOT = 0.052  # metres: the bowl's radius at its bottom
_RIM = 0.073  # metres: its radius at the top
_HEIGHT = 0.07  # metres


def _stave(heading: float) -> Shape:
    radius, lean = (_FOOT + _RIM) / 2, np.arctan2(_RIM - _FOOT, _HEIGHT)
    size = 0.004, 2 * np.tan(np.pi / _STAVES) * (radius + 0.005), (_HEIGHT - 0.004) / np.cos(lean)
    place = radius * np.cos(heading), radius * np.sin(heading), _HEIGHT / 2 + 0.001
    return box(size, place, (0, lean, heading))


def _flat(cube: PropState) -> Array:
    """(B,): 1 for a cube on a face, falling to 0 as it is tipped by 25°."""
    return np.asarray(np.clip(10 * np.abs(cube.base_from_prop[:, 2, :3]).max(1) - 9, 0, 1))


class PickPlace(Task):
    """Put a 3.5 to 4.5 cm cube into a bowl, which is 15 cm across and 7 cm high.

    Each lies anywhere in its own 15×10 cm, the cube at any yaw. Success needs the cube at rest on
    the bottom of the upright bowl, and the gripper open, not touching it, and above the rim.
    """

    name = "pick-place"
    robot = "airbot-play"
    seconds = 9.0
    props = (
        Prop(
            "cube",
            (box((0.04,) * 3),),
            mass=0.05,
            x=(0.22, 0.37),
            y=(0.06, 0.16),
            sizes=(0.875, 1.125),
        ),
        Prop(
            "bowl",
            (
                cylinder(_FOOT + 0.002, 0.006, (0, 0, 0.003)),
                *map(_stave, np.linspace(0, 2 * np.pi, _STAVES, endpoint=False)),
            ),
            mass=0.35,
            carried=False,
            x=(0.22, 0.37),
            y=(-0.19, -0.09),
        ),
    )
    tool_starts = (0.26, -0.03, 0.13, -0.1, OPEN), (0.32, 0.03, 0.16, 0.1, OPEN)
    settings = {
        "algo": "distil",
        "control.workspace": (0.17, -0.21, 0.017, 0.43, 0.19, 0.17),
        "control.headings": shaping.SQUARE_HEADINGS,
        "control.turn": shaping.QUICK_TURN,
        "align.reach": 0.08,
        "align.points": 24,
    }
    tuning = {"distil": {"steps": 200_000, "teacher_share": 0.6, "sketched": 0.9, "wander": 0.08}}
    finish = Finish(target=1, grip="released", moved=0.05, aside=0.07, above=(0.02, 1))
    slack = 0.008
    """Metres off centre at which this gripper can still come down around the cube."""
    rise = 0.05
    """Metres above the cube at which the tool stays until then."""
    tips = 0.015
    """Metres from the tool down to the open fingers' tips."""
    pinch = 0.0
    """Metres to the tool's left at which the fingers hold the cube best."""
    shallowest = 0.025
    """Metres over the cube's middle above which fingers that touch it only press on its top."""
    caution = 0.25
    """The cost of skimming the cube with the fingers, in the reward's units."""
    floor = 0.75
    """The share of the vessel's half width that its flat bottom covers."""

    def achieved(self, state: State) -> Array:
        cube, _ = state.props.values()
        still = shaping.length(cube.velocity) < _AT_REST
        clear = (self._headroom(state) > 0) & (state.gripper.opening > 0.5)
        return np.asarray(self._placed(state) & still & clear)

    def reward(self, state: State, action: Array) -> Array:
        (cube, vessel), tool = state.props.values(), state.tool
        offset, grasped = self._offset(state), self._grasped(state)
        opened = (shaping.openness(tool) + shaping.openness(action)) / 2
        near = shaping.nearness(shaping.length(shaping.from_above(offset, self.slack, self.rise)))
        square = shaping.misalignment(cube, state.gripper.yaw).real
        poised = near * (0.6 + 0.4 * _flat(cube)) + 0.25 * (square - 1)
        around = (shaping.length(offset) < 2.25 * self.slack) | grasped
        reaching = poised + 0.2 * shaping.readiness(around, tool, action)
        gap, over = self._to_vessel(state), self._over(state)
        high = np.maximum(np.clip(cube.clearance / (vessel.prop.bounds[1, 2] + 0.03), 0, 1), over)
        across = 1 - np.tanh(shaping.aside(gap) / 0.3)
        # A grasp is worth little until it lifts, or the hand would settle for a poor one.
        aloft = np.clip(cube.clearance / 0.015, 0, 1)
        carrying = reaching + 0.2 + aloft * 0.7 * (1 - poised) + high * (0.7 + 0.8 * across)
        carrying += 0.4 * over * shaping.nearness(shaping.length(gap))
        low = over & (cube.clearance < 0.035)
        rising = np.clip(1 + (self._headroom(state) - 0.03) / 0.1, 0, 1)
        leaving = 3.3 + 1.2 * opened + self._placed(state) * (0.3 + 1.2 * rising)
        earned = np.where(low, leaving, np.where(grasped, carrying, reaching))
        earned -= 0.4 * np.tanh(vessel.moved / 0.02) + 0.05 * shaping.effort(action)
        return np.asarray(earned / 6)

    def risk(self, state: State) -> Array:
        (cube, _), offset = state.props.values(), self._offset(state)
        there = self._grasped(state) | self._over(state) | (shaping.length(offset) < 0.018)
        # A teacher would twist the cube square with its fingers, which a student cannot copy.
        twisting = shaping.askew(cube, state.gripper.yaw) * (cube.clearance < 0.005)
        twisting *= ~self._over(state)
        hasty = shaping.hasty(cube, offset, state.gripper)
        return np.asarray(self.caution * np.where(there, twisting, hasty))

    def critic_state(self, state: State) -> Array:
        cube, vessel = state.props.values()
        turn = shaping.misalignment(cube, state.gripper.yaw)
        features = [
            shaping.offset_features(self._offset(state)),
            shaping.offset_features(self._to_vessel(state) / 2),
            *(turn.real, turn.imag, cube.clearance / 0.05, self._grasped(state)),
            *(self._over(state), np.tanh(vessel.moved / 0.02)),
        ]
        return np.column_stack(features)

    def expert(self, state: State) -> Array:
        (cube, _), tool = state.props.values(), state.tool
        here, way = state.gripper.position, self._way(state)
        way[:, :2] *= np.clip(1.5 - way[:, 2:] / 0.03, 0, 1)  # up first, then across
        carry = shaping.tool_goal(here + way, state.gripper.yaw, SHUT)
        up = np.outer((0.04 - self._headroom(state)) * (state.gripper.opening > 0.7), (0, 0, 1))
        leave = shaping.tool_goal(here + up, state.gripper.yaw, OPEN)
        shift = shaping.tool_goal(self._to_pinch(state), 0, 0)
        grasp = shaping.grasp_goal(cube, tool + shift, self.slack, self.rise) - shift
        down = self._over(state) & (cube.clearance < 0.025)
        return shaping.choose(down, leave, shaping.choose(self._grasped(state), carry, grasp))

    def _to_pinch(self, state: State) -> Array:
        yaw = state.gripper.yaw
        return np.asarray(self.pinch * np.column_stack([-np.sin(yaw), np.cos(yaw), 0 * yaw]))

    def _offset(self, state: State) -> Array:
        cube, _ = state.props.values()
        return np.asarray(cube.position - state.gripper.position - self._to_pinch(state))

    def _to_vessel(self, state: State) -> Array:
        """From the cube's underside to just over the middle of the vessel's bottom."""
        cube, vessel = state.props.values()
        offset = vessel.position - cube.position
        offset[:, 2] = 0.015 - cube.clearance
        return np.asarray(offset)

    def _way(self, state: State) -> Array:
        """`_to_vessel`, but over the rim for as long as the cube is not above the bottom."""
        _, vessel = state.props.values()
        _, (radius, _, rim) = vessel.prop.bounds
        return shaping.from_above(self._to_vessel(state), radius / 5, rim + 0.015)

    def _over(self, state: State) -> Array:
        _, vessel = state.props.values()
        return np.asarray(
            shaping.aside(self._to_vessel(state)) < self.floor * vessel.prop.bounds[1, 0] - 0.015
        )

    def _placed(self, state: State) -> Array:
        """The cube lies low inside the vessel, which stands upright, and no finger touches it."""
        cube, vessel = state.props.values()
        _, (radius, _, rim) = vessel.prop.bounds
        inside = shaping.aside(vessel.position - cube.position) < self.floor * radius
        upright = vessel.base_from_prop[:, 2, 2] > 0.98
        return np.asarray(inside & upright & (cube.clearance < rim / 3) & ~cube.touched.any(1))

    def _headroom(self, state: State) -> Array:
        """(B,) metres from the rim or the cube's top, whichever is higher, up to the fingers."""
        cube, vessel = state.props.values()
        top = cube.position[:, 2] + cube.prop.bounds[1, 2] * cube.scale
        rim = vessel.table + vessel.prop.bounds[1, 2]
        return np.asarray(state.gripper.position[:, 2] - self.tips - np.maximum(top, rim))

    def _grasped(self, state: State) -> Array:
        """Fingers touch from both sides, and are not merely pressing on the top or an edge."""
        cube, _ = state.props.values()
        offset = self._offset(state)
        around = (offset[:, 2] > -self.shallowest) & (shaping.aside(offset) < 0.03)
        return np.asarray(shaping.pinched(cube.touched) & (around | (cube.clearance > 0.005)))
