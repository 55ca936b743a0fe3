"""A camera, an arm and a policy, as the page knows them: simulated here, or behind ROS."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from manivid3d.view.sight import Sight
from manivid3d.view.stand import CameraStand
from manivid3d_core.bundles import Manifest
from manivid3d_core.errors import InputError, ManividError
from manivid3d_core.registry import PICK
from manivid3d_description.model import Robot
from manivid3d_description.stored import bundle_robot
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.scene.goal import ROLES, roles_for

CANCELLED = "cancelled"
GONE = "the page that started the motion was closed, or stopped answering"
STOPPED = "the stop button was pressed"

_MOVES = ("run", "confirm", "home", "release")
_MOST_WAITING = 16  # orders


@dataclass(frozen=True, eq=False)
class Outfit:
    """What the cell is made of. Another task or another arm is another outfit."""

    bundle: Path
    task: str
    robot: Robot
    roles: tuple[str, ...]
    """What clicks can name."""
    table: float
    """The height of its top, in metres in the base frame."""

    @classmethod
    def of(cls, bundle: Path) -> Self:
        manifest = Manifest.read(bundle)
        align = AlignSettings.parse(manifest.settings.get("align", {}), str(bundle))
        roles = ROLES if manifest.task == PICK else roles_for(align)
        return cls(bundle, manifest.task, bundle_robot(bundle), tuple(roles), align.table)


class Goal(NamedTuple):
    """`pick` and `place` are each a pixel, a point in the base frame, or empty."""

    number: int
    pick: tuple[float, ...] = ()
    place: tuple[float, ...] = ()
    clear: bool = False


class Order(NamedTuple):
    name: str
    """run, confirm, cancel, shuffle, choose, or one of the driver's."""
    is_attended: Callable[[], bool] = lambda: True
    """Whether the page that gave it is still there."""
    goal: Goal = Goal(0)
    choice: tuple[int, int] = (0, 0)
    """Indices of `Cell.tasks` and `Cell.arms`."""


@dataclass(frozen=True)
class Status:
    busy: str = ""
    """What keeps the cell from taking orders, such as loading."""
    driver: str = ""
    """The driver's state; empty if there is no driver."""
    driver_says: str = ""
    is_simulated: bool = False
    is_dry_run: bool = False
    phase: Literal["idle", "planning", "asking", "running"] = "idle"
    goal: int = 0
    """The number of the page's latest goal that the cell has begun."""
    doing: str = ""
    holding: str = ""
    chance: float = 0.0
    ended: int = 0
    """The number of the latest that has ended."""
    ending: str = ""
    succeeded: bool = False
    camera_fault: str = ""
    joints_fault: str = ""
    scene: int = 0
    """It changes when the things on the table have been replaced."""


class Cell(ABC):
    """Any thread may read it, and call `submit` and `look`. The rest is for its own loop."""

    outfit: Outfit
    is_replay = False
    can_shuffle = False
    stand: CameraStand | None = None
    """Of a camera that the page may move."""
    tasks: tuple[str, ...] = ()
    """Those that `choose` can change to."""
    arms: tuple[str, ...] = ()
    choice = (0, 0)

    def __init__(self) -> None:
        self.status = Status()
        self.notice = ""
        """Why the latest order was refused."""
        self.is_watched = False
        """Whether any page is open."""
        self._orders: deque[Order] = deque()
        self._attendants: list[Callable[[], bool]] = []  # of the motion under way

    def submit(self, order: Order) -> None:
        """It never waits. A stop or a cancel voids every order that has not been begun."""
        if order.name in ("stop", "cancel"):
            if order.name == "cancel" and any(each.name == "stop" for each in self._orders.copy()):
                return
            self._orders.clear()
        elif len(self._orders) >= _MOST_WAITING:
            raise InputError("earlier orders are still waiting")
        self._orders.append(order)

    @abstractmethod
    def look(self) -> Sight | None:
        """Wait a moment for a newer sight than the last. It never holds up the cell's loop."""

    @abstractmethod
    def _obey(self, order: Order) -> None:
        """Raises `ManividError` to refuse."""

    @abstractmethod
    def _abandon(self, reason: str) -> None:
        """End whatever motion or plan a page has started."""

    def _take_orders(self) -> None:
        """Call this at every turn of the loop, so that no motion outlasts its page."""
        if not all(is_attended() for is_attended in self._attendants):
            self._attendants = []
            self._abandon(GONE)
        while order := self._next_order():
            try:
                self._check(order)
                self._obey(order)
            except ManividError as error:
                self.notice = str(error)
                if order.name == "run":
                    self._report(ended=order.goal.number, ending="")
            else:
                self._attendants += [order.is_attended] * (order.name in _MOVES)

    def _next_order(self) -> Order | None:
        try:
            return self._orders.popleft()
        except IndexError:  # Another thread may empty the queue at any time.
            return None

    def _check(self, order: Order) -> None:
        status = self.status
        if order.name in _MOVES and not order.is_attended():
            raise InputError(GONE)
        if order.name == "confirm":
            if (status.phase, status.goal) != ("asking", order.goal.number):
                raise InputError("that plan no longer waits to be confirmed")
        elif order.name in _MOVES and (status.phase != "idle" or status.driver == "homing"):
            raise InputError("the arm is busy; cancel that first")

    def _report(self, **changes: Any) -> None:
        before, self.status = self.status, replace(self.status, **changes)
        if before.driver == "homing" != self.status.driver and self.status.phase == "idle":
            self._attendants = []

    def _begun(self, goal: Goal) -> None:
        phase = "planning" if self.outfit.task == PICK else "running"
        self._report(phase=phase, goal=goal.number, doing="", holding="", chance=0.0, ending="")

    def _ended(self, ending: str, succeeded: bool = False) -> None:
        self._attendants = []
        self._report(phase="idle", ended=self.status.goal, ending=ending, succeeded=succeeded)
