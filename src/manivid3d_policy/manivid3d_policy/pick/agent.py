"""The `pick` agent, for a user's own loop."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_perception.camera import Frame, is_registered
from manivid3d_perception.io.camera_health import REPEATED, CameraHealth, Repeats, stamp_fault
from manivid3d_perception.pipeline import Percept
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import preprocess
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.picker import Picker
from manivid3d_policy.pick.pipeline import PickPipeline
from manivid3d_policy.reading import ReadingAgent
from manivid3d_policy.supervision.schedule import Schedule


class PickAgent(ReadingAgent):
    """See `manivid3d.Agent`."""

    def __init__(self, bundle: PickBundle) -> None:
        super().__init__(bundle.robot, bundle.settings.control.rate)
        self._use(bundle)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(PickBundle.load(folder))

    @property
    def holding(self) -> str:
        return self.picker.holding

    @property
    def outcome(self) -> Literal["succeeded", "failed"] | None:
        return self.picker.outcome

    def apply_table(self, height: float) -> None:
        """For `manivid3d.load`: start afresh, with the table's top at that height."""
        self._use(replace(self.bundle, settings=self.bundle.settings.on_table(height)))

    def warm_up(self) -> None:
        self.picker.warm_up()

    def reset(
        self,
        pick: ArrayLike | None = None,
        place: ArrayLike | None = None,
        clear: bool = False,
        ask: bool = False,
    ) -> None:
        """With `clear`, every thing in or near the workspace goes into the box at `place`.

        With `ask`, the arm stays still until `picker.confirm()`.
        """
        self.picker.begin(pick, place, clear, ask)
        self.picker.pipeline.forget_camera()
        self._schedule, self._repeats = Schedule(self.rate), Repeats(self._tool_shift)
        self._stamp: float | None = None
        self._targets: Array | None = None
        self._steps = 0
        self.percept: Percept | None = None
        """Of the latest frame."""

    def act(self, obs: Mapping[str, Any]) -> Array:
        raise InputError("the pick agent has no Gymnasium environment; call `targets`")

    def targets(self, obs: Mapping[str, Any]) -> Array:
        stamp, joints = self._read(obs)
        if self._stamp is None or stamp <= self._stamp:
            self._schedule.restart(stamp)
        if self._schedule.is_due(stamp) or self._targets is None:
            self.percept = self._perceive(obs, stamp, joints)
            self._targets, self._steps = self.picker.step(self.percept, joints), self._steps + 1
        self._stamp = stamp
        return np.asarray(self._targets - self._offsets)

    def _use(self, bundle: PickBundle) -> None:
        self.bundle, settings = bundle, bundle.settings
        self.picker = Picker(bundle, PickPipeline(bundle.viewnet, settings.align, retries=False))
        self._health = CameraHealth(settings.preprocess.max_depth)
        self.reset()

    def _perceive(self, obs: Mapping[str, Any], stamp: float, joints: Array) -> Percept:
        # Colour only helps to tell things apart, so an image that is not registered is left out.
        image = obs.get("image") if is_registered(obs.get("image"), obs["depth"]) else None
        frame = Frame.from_depth(obs["depth"], obs["intrinsics"], stamp, image)
        if fault := stamp_fault(self._stamp, stamp) or self._camera_fault(frame, joints):
            return Percept(Alignment(Fit(np.eye(4)), 0.0, fault))
        seen = preprocess(frame, self.bundle.settings.preprocess)
        return self.picker.pipeline.perceive(seen, joints)

    def _camera_fault(self, frame: Frame, joints: Array) -> str:
        try:
            sample = self._health.sample(frame.points, in_scan_order=False)
        except InputError as garbage:
            return str(garbage)
        is_frozen = self._repeats.is_frozen(sample, joints, self.picker.is_moving)
        return REPEATED if is_frozen else ""

    def _tool_shift(self, before: Array, after: Array) -> float:
        tool = self.picker.moves.tool
        return float(np.abs(tool(before) - tool(after))[:3, 3].max())
