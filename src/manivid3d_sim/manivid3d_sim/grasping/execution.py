"""Plans a pick from one simulated frame, and has the simulated arm follow it with its eyes shut."""

import time
from typing import Any

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.guard import GuardSettings, MotionGuard
from manivid3d_motion.planning.timing import timed
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.aligner import Aligner, AlignSettings
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.pick.frame import FramePicker
from manivid3d_policy.pick.model import GraspModel
from manivid3d_policy.pick.planning import Pick
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.sensors.pointing import point_on
from manivid3d_sim.task import DISTURBED

_RISEN = 0.05  # metres by which a thing that was picked is higher than it stood
_NUDGED = 0.001  # metres by which the task's own object has moved, if anything has touched it
_PAUSE = round(0.6 / TICK)  # ticks for the arm to catch up, for the fingers to close, and to hold


def pick_thing(sim: BatchSim, model: GraspModel, slot: int) -> dict[str, Any]:
    """Point at one of the first world's things, lift it as planned, and say what happened."""
    row: dict[str, Any] = {"reason": "", "chance": 0.0, "plan_ms": 0.0, "lifted": False}
    row |= {"touched_other": False, "moved_other": False}
    if (shown := point_on(sim, 0, len(sim.props) + slot)) is None:
        return row | {"reason": "no pixel shows it"}
    joints, settings = sim.state.joints[0].copy(), PreprocessSettings(max_depth=sim.robot.max_depth)
    seen = preprocess(Frame.from_depth(sim.capture(0), sim.intrinsics(0)), settings)
    alignment = Aligner(PoseEstimator.find(sim.robot), AlignSettings()).align(seen, joints)
    if not alignment.aligned:
        return row | {"reason": f"not aligned: {alignment.reason}"}
    picker, started = FramePicker(sim.robot, model, 0.0, shown[0], None), time.thread_time()
    outcome = picker.plan(seen, alignment, joints)
    row |= {"reason": outcome.reason, "plan_ms": round(1e3 * (time.thread_time() - started))}
    if outcome.pick is None:
        return row
    touched, others = follow(sim, outcome.pick), sim.state.others
    is_own = np.arange(len(touched)) == len(sim.task.added) + slot
    rise = (others.base_from_thing - others.start)[0, is_own, 2, 3]
    props = max(state.moved[0] for state in sim.state.props.values())
    return row | {
        "chance": round(outcome.pick.chance, 3),
        "lifted": bool(rise > _RISEN),
        "touched_other": bool(touched[~is_own].any() or props > _NUDGED),
        "moved_other": bool(others.moved[0, ~is_own].max(initial=props) >= DISTURBED),
    }


def follow(sim: BatchSim, pick: Pick) -> Array:
    """Follow both paths, with a pause after each. (others,): which things the robot touched."""
    guard = MotionGuard(sim.robot, GuardSettings())
    path, carry = (timed(each, guard, 1 / TICK) for each in (pick.path, pick.carry))
    touched = np.zeros_like(sim.state.others.touched[0])
    for part in (path, [path[-1]] * _PAUSE, [carry[0]] * _PAUSE, carry, [carry[-1]] * _PAUSE):
        for target in part:
            sim.servo(target[None])
            touched |= sim.state.others.touched[0]
    return np.asarray(touched)
