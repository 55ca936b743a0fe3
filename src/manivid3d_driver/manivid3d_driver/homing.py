"""The start pose, and the way to it."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_description.model import Robot
from manivid3d_driver.settings import DriverSettings
from manivid3d_motion.actions import ControlSettings, ToolControl, ToolState
from manivid3d_motion.guard import MotionGuard
from manivid3d_motion.limits import MotionLimiter
from manivid3d_motion.planning.route import route
from manivid3d_motion.scene_guard import SceneGuard, shared_model
from manivid3d_motion.surroundings import Surroundings

_REACHED = 0.005  # metres and radians from its goal within which a tool has reached it
_STEP = 0.05  # seconds of motion between the points at which the way is checked
_LONGEST = 120  # seconds that one leg of the way may take
_RISE_STEP = 0.04  # metres of rise over which a straight line in joint space is straight enough


class Homing:
    """Poses are joint vectors, the fingers' included."""

    def __init__(self, robot: Robot, settings: DriverSettings) -> None:
        self._robot, self._control = robot, ToolControl(robot, ControlSettings())
        self._release_first, self._pace = settings.release_first, settings.home_pace
        self._guard = MotionGuard(robot, settings.guard)
        self._settings, self._planning = settings.guard, ThreadPoolExecutor(1)
        self._wary = SceneGuard(robot, settings.guard)
        self._rises = settings.start_tool is not None
        if settings.start_pose or settings.start_tool is None:
            self._pose = self._in_range(settings.start_pose or robot.home)
        else:
            self._pose = self._solved(settings.start_tool)
        self._guard.brake(1, _STEP)  # these load the kernels before any deadline runs
        self._risen(np.array(robot.home))
        shared_model(robot, settings.guard)  # The planner's takes seconds for a maker's meshes.

    def way(self, start: Array) -> list[Array]:
        """The poses to pass through, each straight in joint space from the one before.

        A way that one of the guard's limits blocks raises `InputError`.
        """
        way = [pose for part in self._parts(start) for pose in part]
        self._guard.reset([0], start[None])
        for pose in way:
            self._simulate_to(pose)
        return way

    def is_clear(self, start: Array, way: list[Array], scene: SceneGuard) -> bool:
        """Whether a `way` passes all things. Only while it rises may a hand touch the task's."""
        poses, seen = np.array([start, *way]), scene.surroundings
        obstacles = np.vstack([seen.obstacles, seen.touchable])
        self._wary.see(Surroundings(obstacles, loads=seen.loads), start)
        last = len(poses) - (1 if self._release_first else 2)  # the end of the last travelled leg
        passes = self._wary.allows(poses[last - 1], poses[last])
        return bool(passes and scene.allows(poses[:last], poses[1 : last + 1]).all())

    def detour(self, start: Array, surroundings: Surroundings) -> Future[list[Array]]:
        """As `way`, but round the surroundings, and on another thread."""
        return self._planning.submit(self._detour, start, surroundings, *self._parts(start))

    def close(self) -> None:
        self._planning.shutdown(wait=False, cancel_futures=True)

    def _parts(self, start: Array) -> tuple[list[Array], list[Array]]:
        """The poses of leaving, and then the start pose before and after the fingers open."""
        guard, mask = self._guard, self._control.grips.mask
        near = start.clip(guard.lower, guard.upper)  # an arm may be found beyond our ranges
        risen = self._risen(near) if self._rises else []
        if self._release_first:
            return [np.where(mask, self._pose, pose) for pose in (near, *risen)], [self._pose]
        leaving = [np.where(mask, start, pose) for pose in risen]
        return leaving, [np.where(mask, start, self._pose), self._pose]

    def _detour(
        self, start: Array, surroundings: Surroundings, leaving: list[Array], ending: list[Array]
    ) -> list[Array]:
        """It rises as far as it can, which frees the hand from what it was working on."""
        scene = SceneGuard(self._robot, self._settings)
        scene.see(surroundings, start)
        poses = [start]
        for pose in leaving:
            if not scene.allows(poses[-1], pose):
                break
            poses.append(pose)
        if self._release_first and len(poses) == 1:  # The fingers may be gripping something fixed.
            poses.append(leaving[0])
        found = route(scene, poses[-1], ending[0])
        if not found:
            raise InputError(
                f"there is no way to the start pose: {found.reason}; take that out of the way, "
                "or move the arm with `manivid3d arm freedrive`"
            )
        return [*poses[1:], *found.corners[1:], *ending[1:]]

    def _simulate_to(self, pose: Array) -> None:
        guard = self._guard
        for _ in range(_LONGEST):
            end = guard.plan(pose[None], round(1 / _STEP), _STEP, self._pace)[0, -1]
            if np.allclose(end, guard.admitted(pose), atol=1e-6):
                return
        if limit := guard.obstacle():
            raise InputError(
                f"the way to the start pose is blocked by {limit}; bring the arm nearer, with "
                "`manivid3d arm freedrive` or the arm's own tools"
            )
        raise InputError(f"the way to the start pose takes over {_LONGEST} s; raise home_pace")

    def _risen(self, joints: Array) -> list[Array]:
        """Poses that raise each tool straight to the start's height, so that it clears objects."""
        kinematics, poses = self._control.kinematics, []
        for arm in range(len(self._robot.arms)):
            tool, top = kinematics.tool(joints, arm), kinematics.tool(self._pose, arm)[2, 3]
            steps = max(int(np.ceil((top - tool[2, 3] - _REACHED) / _RISE_STEP)), 0)
            heights = np.linspace(tool[2, 3], top, steps + 1)[1:]
            for height in heights:
                tool[2, 3] = height
                higher = self._control.inverse.solve(tool, joints, arm)
                if higher.position_error > _REACHED:
                    break
                poses.append(joints := higher.joints)
        return poses

    def _in_range(self, positions: tuple[float, ...]) -> Array:
        rated = MotionLimiter(self._robot)
        pose = checked("start_pose", positions, rated.lower.shape)
        if (outside := (pose < rated.lower) | (pose > rated.upper)).any():
            name = self._robot.joint_names[outside.argmax()]
            raise InputError(f"start_pose puts {name} out of range")
        return pose

    def _solved(self, state: tuple[float, ...]) -> Array:
        tool = checked("start_tool", state, (self._control.size,))
        if (np.abs(ToolState(tool).opening) > 1).any():
            raise InputError("start_tool's opening must be from -1, shut, to 1, open")
        pose = self._control.solve(tool)
        if np.abs(self._control.tool_state(pose) - tool).max() > _REACHED:
            raise InputError(f"{self._robot.name} cannot reach start_tool, {list(state)}")
        return pose
