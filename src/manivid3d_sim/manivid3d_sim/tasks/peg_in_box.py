"""Peg in Box."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Shape, box, cylinder
from manivid3d_motion.actions import OPEN, SHUT, ToolState
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import Placement, Start, State, Task
from manivid3d_sim.tasks import shaping

_SIDE = 0.11  # metres across the box
_HOLE = 0.05  # metres across its hole
_HEIGHT = 0.035  # metres: the box's height, and so the hole's depth
_UNMOVED = 0.02  # metres that the box may slide
_DEEP = 0.7  # the share of the hole's depth that the peg must enter
_PLAY = 0.009  # metres off centre at which the peg no longer enters the hole
_GRIP = 0.02  # metres below the peg's top at which to hold it


def _wall(heading: float) -> Shape:
    out = (_SIDE + _HOLE) / 4
    place = out * np.cos(heading), out * np.sin(heading), _HEIGHT / 2
    return box(((_SIDE - _HOLE) / 2, _SIDE, _HEIGHT), place, (0, 0, heading))


class PegInBox(Task):
    """Pick up a standing peg, 3.6 cm across and 7 cm long, and put it into a box's 5 cm hole.

    Each stands anywhere in its own 15×10 cm, the box at any yaw. Success needs the peg upright
    and in 70% of the hole's 3.5 cm depth, and the box less than 2 cm from where it stood.
    """

    name = "peg-in-box"
    robot = "airbot-play"
    seconds = 9.0
    props = (
        Prop("peg", (cylinder(0.018, 0.07),), mass=0.06, x=(0.22, 0.37), y=(0.05, 0.15)),
        Prop(
            "box",
            tuple(map(_wall, np.arange(4) * np.pi / 2)),
            mass=0.6,
            friction=0.6,
            carried=False,
            x=(0.22, 0.37),
            y=(-0.17, -0.07),
        ),
    )
    tool_starts = (0.26, -0.03, 0.13, 0, OPEN), (0.32, 0.03, 0.16, 0, OPEN)
    settings = {
        "algo": "distil",
        "control.max_yaw": 0.0,
        "control.workspace": (0.17, -0.2, 0.035, 0.43, 0.18, 0.17),
        "align.reach": 0.08,
        "align.points": 24,
    }
    tuning = {
        "distil": {
            "steps": 280_000,
            "teacher_share": 0.78,
            "wander": 0.05,
            "practice": 0.3,
            "target_entropy": -7,
            "batch_size": 96,
            "critic_width": 128,
            "discount": 0.9,
        }
    }
    # A peg that sits askew looks the same, so the policy gets time to right it.
    finish = Finish(
        target=1, dwell=1.2, grip="grasped", moved=0.05, aside=0.02, above=(-0.02, 0.025)
    )

    def practise(self, rng: np.random.Generator, start: Start) -> Start:
        """The hand has the peg, over the rim and most often near the hole."""
        peg, crate = self.props
        tool, held = ToolState(start.tool, 0), start.props["peg"]
        pose, hole = held.base_from_prop.copy(), start.props["box"].base_from_prop[:2, 3]
        pose[:2, 3] = hole + (pose[:2, 3] - hole) * rng.random() ** 3 + rng.normal(0, _PLAY / 2, 2)
        pose[2, 3] += crate.bounds[1, 2] + rng.uniform(0.002, 0.04)
        tool.position = pose[:3, 3] + (0, 0, peg.bounds[1, 2] - _GRIP)
        tool.opening = shaping.pinching(2 * peg.bounds[1, 0], self.robot_model.arms[0].max_opening)
        return Start(start.tool, start.props | {"peg": Placement(pose, held.scale)})

    def achieved(self, state: State) -> Array:
        peg, crate = state.props.values()
        deep = peg.clearance <= (1 - _DEEP) * crate.prop.bounds[1, 2]
        upright = (peg.base_from_prop[:, 2, 2] > 0.95) & (crate.base_from_prop[:, 2, 2] > 0.98)
        return np.asarray(self._over(state) & deep & upright & (crate.moved < _UNMOVED))

    def reward(self, state: State, action: Array) -> Array:
        (peg, crate), grasped = state.props.values(), self._grasped(state)
        offset, gap = self._offset(state), shaping.aside(self._to_hole(state))
        near = shaping.nearness(shaping.length(shaping.from_above(offset, 0.008, 0.05)))
        around = (shaping.length(offset) < 0.018) | grasped
        reaching = near + 0.2 * shaping.readiness(around, state.tool, action)
        rim, fits = crate.prop.bounds[1, 2], np.exp(-np.square(gap / _PLAY))
        # The peg must clear the rim, and is better lower only where it would fit the hole.
        high = np.clip(peg.clearance / (rim + 0.015), 0, 1)
        level = (1 - fits) * high + fits * (2 - np.tanh(np.maximum(peg.clearance - rim, 0) / 0.06))
        # A grasp is worth little until it lifts, or the hand would settle for a poor one.
        aloft = np.clip(peg.clearance / 0.015, 0, 1)
        carrying = reaching + 0.2 + aloft * 0.7 * (1 - near) + 0.7 * level
        carrying += np.maximum(high, fits) * (0.8 - 0.8 * np.tanh(gap / 0.3))
        carrying += aloft * 0.8 * shaping.nearness(gap)
        # A peg that is dropped in from above misses as often as not, so it must be held.
        sunk = np.where(grasped, 4.8, 2.5) + 1.5 * np.clip(1 - peg.clearance / rim, 0, 1)
        inside = self._over(state) & (peg.clearance < rim - 0.003)
        earned = np.where(inside, sunk, np.where(grasped, carrying, reaching))
        # Fingers that hold the peg too low land on the box before it is in.
        earned -= grasped * 1.5 * np.clip(offset[:, 2] / 0.015, 0, 1)
        earned *= 0.5 + 0.5 * np.clip(10 * peg.base_from_prop[:, 2, 2] - 9, 0, 1)
        earned -= 0.4 * np.tanh(crate.moved / _UNMOVED) + 0.05 * shaping.effort(action)
        return np.asarray(earned / 6.3)

    def risk(self, state: State) -> Array:
        """A peg that comes down beside the hole catches the rim, and tips in the fingers."""
        (peg, crate), gap = state.props.values(), shaping.aside(self._to_hole(state))
        funnel = np.clip(8 * (gap - 0.004), 0, crate.prop.bounds[1, 2] + 0.03)
        is_near = self._grasped(state) & (gap < _SIDE) & (peg.clearance > 0.02)
        return np.asarray(0.25 * is_near * np.clip((funnel - peg.clearance) / 0.03, 0, 1))

    def critic_state(self, state: State) -> Array:
        peg, crate = state.props.values()
        features = [
            shaping.offset_features(self._offset(state)),
            shaping.offset_features(self._to_hole(state)),
            np.clip(peg.base_from_prop[:, :2, 2] / 0.3, -2, 2),
            *(self._grasped(state), self._over(state), np.tanh(crate.moved / _UNMOVED)),
        ]
        return np.column_stack(features)

    def expert(self, state: State) -> Array:
        here, offset, way = state.gripper.position, self._offset(state), self._way(state)
        way[:, :2] *= np.clip(1.5 - way[:, 2:] / 0.02, 0, 1)  # up first, then across
        opening = np.where(shaping.length(offset) < 0.012, SHUT, OPEN)
        grasp = shaping.tool_goal(here + shaping.from_above(offset, 0.006, 0.05), 0, opening)
        return shaping.choose(self._grasped(state), shaping.tool_goal(here + way, 0, SHUT), grasp)

    def _offset(self, state: State) -> Array:
        """From the tool to where it holds the peg."""
        peg, _ = state.props.values()
        return np.asarray(peg.point((0, 0, peg.prop.bounds[1, 2] - _GRIP)) - state.gripper.position)

    def _to_hole(self, state: State) -> Array:
        """From the peg's foot to the middle of the hole's bottom."""
        peg, crate = state.props.values()
        return np.asarray(crate.position - peg.point((0, 0, peg.prop.bounds[0, 2])))

    def _way(self, state: State) -> Array:
        """`_to_hole`, but above the box for as long as the peg is not over the hole."""
        way, (_, crate) = self._to_hole(state), state.props.values()
        way[:, 2] += np.clip(8 * (shaping.aside(way) - 0.005), 0, crate.prop.bounds[1, 2] + 0.015)
        return way

    def _over(self, state: State) -> Array:
        """The middle of the peg's foot is within the hole's inscribed circle."""
        _, crate = state.props.values()
        radius = crate.prop.bounds[1, 0] * _HOLE / _SIDE
        return np.asarray(shaping.aside(self._to_hole(state)) < radius)

    def _grasped(self, state: State) -> Array:
        """Both fingers touch, and are not merely pressing on the top."""
        peg, _ = state.props.values()
        return np.asarray(peg.touched.all(1) & (self._offset(state)[:, 2] > -_GRIP - 0.005))
