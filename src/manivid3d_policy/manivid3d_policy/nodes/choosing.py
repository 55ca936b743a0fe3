"""Tells the align node which objects a run is for, and knows the frames that were made for it."""

import uuid
from collections.abc import Callable, Sequence

from manivid3d_msgs.msg import AlignedCloud, Choice
from rclpy.node import Node

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.ros import qos
from manivid3d_perception.io.aligned import named
from manivid3d_perception.scene.goal import ROLES
from manivid3d_policy.nodes.clicks import Clicks


class Choosing:
    """A run that names no object takes what was clicked, which `align` has followed since.

    Clicks name so many `roles` in turn. `check` raises `InputError` at a pick and a place that the
    policy cannot take.
    """

    def __init__(
        self,
        node: Node,
        roles: int,
        check: Callable[..., object],
        base: str,
        running: Callable[[], bool],
    ) -> None:
        self._roles, self._check, self._running = roles, check, running
        self._log = node.get_logger()
        self._out = node.create_publisher(Choice, "choice", qos.NEWEST_RELIABLE)
        self._clicks = Clicks(node, base, self._on_click)
        self.choice = Choice()
        self._clicked: list[list[float]] = []  # since the latest run began
        self._click_fault = ""
        self.keeps = False
        """Whether the next run takes the present choice, unless it names its own objects."""
        self.by_click = False
        """Whether clicks made the present choice."""

    def begin(self, pick: Sequence[float], place: Sequence[float]) -> None:
        """Choose for a new run, or raise `InputError`."""
        fault, self._click_fault, self._clicked = self._click_fault, "", []
        given = bool(len(pick) or len(place))
        if not given and (fault or self._clicks.waiting):
            raise InputError(fault or "the clicked point's transform has not arrived yet")
        if given or not self.keeps:
            self._ask(pick, place)
            self.keeps = self.by_click = False

    def is_answered_by(self, frame: AlignedCloud) -> bool:
        """Whether a frame was made for the present choice. If not, that is sent again."""
        if frame.choice.id == self.choice.id:
            return True
        if self._running() or self.keeps:
            self._out.publish(self.choice)
        # A frame with no id was made for no run at all, perhaps by another program than `align`.
        return not (frame.choice.id or self.choice.pick or self.choice.place)

    def _ask(self, pick: Sequence[float], place: Sequence[float] = ()) -> None:
        self._check(*named(pick, place))
        self.choice = Choice(id=uuid.uuid4().hex, pick=list(pick), place=list(place))
        self._out.publish(self.choice)

    def _on_click(self, point: Array | str) -> None:
        if self._running():
            self._log.warning("ignored a click, since a task is running")
            return
        earlier = self._clicked if len(self._clicked) < self._roles else []
        try:
            if isinstance(point, str):
                raise InputError(point)
            self._ask(*[*earlier, point.tolist()])
        except InputError as error:
            self._click_fault = f"the clicked point cannot be used: {error}"
            self._clicked, self.keeps = [], False
            self._log.warning(self._click_fault)
        else:
            self._clicked, self._click_fault = [*earlier, point.tolist()], ""
            self.keeps = self.by_click = True
            self._log.info(f"the click is the {ROLES[len(earlier)]} of the next goal")
