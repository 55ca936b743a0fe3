"""Runs an agent on a live stream, whose frames come at any rate and may stop."""

import math

from manivid3d_core.arrays import Array
from manivid3d_policy.agent import PointCloudAgent

_JITTER = 0.25  # the share of a period by which a frame may be early or late and keep the beat
_SLIP = 0.05  # the share of its range by which a gripper may give way and still count as gripping
_AJAR = 0.1  # a gripper that is farther than this share from both ends may be holding something


class Pilot:
    """Turns aligned frames into joint targets. `max_gap` seconds without one reset the agent.

    Only frames that get targets change its state, so a recording's commands say what to replay.
    """

    def __init__(self, agent: PointCloudAgent, max_gap: float) -> None:
        self._agent, self._max_gap = agent, max_gap
        self._period, self._gripper = 1 / agent.control.settings.rate, agent.control.gripper
        robot = agent.bundle.robot
        drive = robot.drives[robot.gripper_joint]
        self._slip = _SLIP * (drive.upper - drive.lower)
        self._shut, self._travel = drive.lower, drive.upper - drive.lower
        self._seen = self._due = -math.inf
        self._grip = self._opening = math.inf  # as last commanded, and as last measured
        self._hold: Array | None = None
        self._carrying = False

    def restart(self) -> None:
        """Take the next frame as the first after a gap."""
        self._seen = -math.inf

    def targets(self, stamp: float, scene: Array | None, joints: Array) -> Array | None:
        """For a frame captured at `stamp`, or None if no action is due. No scene means hold."""
        if abs(stamp - self._seen) > max(self._max_gap, 2 * self._period):
            self._restart(joints)
            self._due = stamp
        if stamp < self._due - _JITTER * self._period:
            return None
        self._seen, self._opening = stamp, joints[self._gripper]
        self._due = max(self._due, stamp - _JITTER * self._period) + self._period
        # An agent that has forgotten what it carries, and cannot see it, might let go.
        if scene is None or (self._carrying and not len(scene)):
            self._agent.decide(None, joints)
            # Latched, so that the arm cannot creep; and not through the tool's control, which
            # would draw it into the workspace.
            self._hold = self._gripping(joints) if self._hold is None else self._hold
            return self._hold
        action = self._agent.decide(scene, joints)
        targets = self._agent.control.targets(joints, action)
        self._grip, self._hold, self._carrying = targets[self._gripper], None, False
        return targets

    def _restart(self, joints: Array) -> None:
        """Forget all but the squeeze of a gripper that has not opened in the meantime."""
        opening = joints[self._gripper]
        if self._grip == math.inf and _AJAR < (opening - self._shut) / self._travel < 1 - _AJAR:
            self._grip = self._shut  # a process that was restarted cannot know, and must not let go
        self._grip = min(self._grip, opening) if opening <= self._opening + self._slip else opening
        self._hold, self._carrying = None, self._grip < opening - self._slip
        self._agent.reset()
        self._agent.decide(None, self._gripping(joints))  # makes that grip its previous action

    def _gripping(self, joints: Array) -> Array:
        joints = joints.copy()
        joints[self._gripper] = self._grip
        return joints
