"""What every agent offers, whatever it sees: an action or joint targets, and an outcome."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_motion.actions import control_for, resting_action
from manivid3d_motion.scene_guard import SceneGuard
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.io.camera_health import stamp_fault
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_policy.bundle import AnyBundle
from manivid3d_policy.reading import ReadingAgent
from manivid3d_policy.supervision.schedule import Schedule
from manivid3d_policy.supervision.supervisor import Supervisor
from manivid3d_policy.supervision.targets import GuardedTargets


class BaseAgent(ReadingAgent, ABC):
    """See `manivid3d.Agent`. `kinds` are those of the objects whose places the agent knows."""

    def __init__(self, bundle: AnyBundle, kinds: Sequence[ObjectKind] = ()) -> None:
        super().__init__(bundle.robot, bundle.settings.control.rate)
        self.control = control_for(bundle.robot, bundle.settings.control)
        self.supervisor = Supervisor(self.control, bundle.settings.finish, kinds)

    @property
    def holding(self) -> str:
        return self.supervisor.holding

    @property
    def outcome(self) -> Literal["succeeded", "failed"] | None:
        return self.supervisor.outcome

    def warm_up(self) -> None:
        """Prepare the guard and the controller now, so that no step waits for them."""
        home = self.control.home
        self.control.from_tool_action(resting_action(self.control.tool_state(home)), home)
        self.control.solve(self.control.tool_state(home), home)
        self._guarded.warm_up()

    def reset(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        """Start an episode, and end any hold. What the gripper holds, it keeps."""
        if pick is not None or place is not None:
            raise InputError(
                "this policy does not tell objects apart, so it takes no pick or place"
            )
        self.supervisor.reset()
        self._schedule = Schedule(self.rate)
        self._stamp: float | None = None
        self._targets: Array | None = None

    def act(self, obs: Mapping[str, Any]) -> Array:
        return self._step(obs, *self._read(obs))

    def targets(self, obs: Mapping[str, Any]) -> Array:
        stamp, joints = self._read(obs)
        if self._stamp is None or stamp <= self._stamp:
            self._schedule.restart(stamp)
        if self._schedule.is_due(stamp) or self._targets is None:
            if self._targets is None:
                gripping = self.supervisor.gripping(self.control.tool_state(joints))
                self._guarded.restart(joints, gripping)
            action = self._step(obs, stamp, joints)
            if (seen := self._surroundings()) and seen is not self._scene.surroundings:
                self._scene.see(seen, joints)
            wanted = None if self.holding else self.control.targets(joints, action)
            self._targets = self._guarded.next(joints, wanted)
        self._stamp = stamp
        return np.asarray(self._targets - self._offsets)

    def _read(self, obs: Mapping[str, Any]) -> tuple[float, Array]:
        """Without stamps, the clock starts again with an episode, and the scene is forgotten.

        It runs on while the gripper holds a thing, which only the earlier frames have shown.
        """
        stamp, joints = super()._read(obs)
        if (
            self._stamp is not None
            or self.supervisor.gripping(self.control.tool_state(joints)).any()
        ):
            return stamp, joints
        self._steps = 0
        return super()._read(obs)

    @abstractmethod
    def _act(self, obs: Mapping[str, Any], stamp: float, joints: Array, fault: str) -> Array:
        """The action for an observation, which must be a hold if there is a `fault`."""

    def _surroundings(self) -> Surroundings | None:
        """Those of the latest frame, or None if it gave none. Colour images show nothing."""
        return Surroundings()

    @cached_property
    def _scene(self) -> SceneGuard:
        return SceneGuard(self._robot, self.control.settings.guard)

    @cached_property
    def _guarded(self) -> GuardedTargets:
        """Made on demand, because the simulator and the driver have guards of their own."""
        return GuardedTargets(self._robot, self.control, self._scene)

    def _step(self, obs: Mapping[str, Any], stamp: float, joints: Array) -> Array:
        action = self._act(obs, stamp, joints, stamp_fault(self._stamp, stamp))
        self._stamp, self._steps = stamp, self._steps + 1
        return action
