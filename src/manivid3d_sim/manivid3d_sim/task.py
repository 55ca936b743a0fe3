"""What a task is: a scene as plain data, and functions of named, batched state."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import signature
from typing import Any, ClassVar

import numpy as np

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.transforms import from_xyz_wxyz
from manivid3d_description.layout import Layout, ObjectSettings, OtherSettings
from manivid3d_description.model import Robot, find_robot
from manivid3d_description.stored import fingerprint
from manivid3d_description.workspace_map import WorkspaceMap, require_like_hands
from manivid3d_motion.actions import ARM_ACTIONS, ControlSettings, ToolState
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_policy.supervision.finish import Finish
from manivid3d_sim.objects.added import added_props
from manivid3d_sim.objects.props import Part, Prop

HOLD_SECONDS = 0.5
"""How long a task must stay achieved to count as a success."""
DISTURBED = 0.02
"""Metres by which another object must move to fail the episode."""

_TOPPLED = np.cos(np.radians(45))  # of the tilt beyond which an object has fallen over
_SPAN = 0.75  # the share of its length that a thing seems to have at least, from any side
_HAND_SIZED = 0.08  # metres; so little of a smaller thing may show that its length tells nothing


@dataclass(frozen=True)
class Placement:
    base_from_prop: Array
    """(4, 4)."""
    scale: float = 1.0
    travel: float = 0.0
    """The position of the prop's part, in metres or radians."""


@dataclass(frozen=True)
class Start:
    """The beginning of one episode."""

    tool: Array
    """(5 × arms,): each tool's position and yaw, and its gripper's opening in ±1."""
    props: dict[str, Placement]


@dataclass(frozen=True)
class PropState:
    """One prop in each of B worlds."""

    prop: Prop
    table: float
    """The height of the table's top."""
    base_from_prop: Array
    """(B, 4, 4)."""
    velocity: Array
    """(B, 3) metres a second."""
    scale: Array
    """(B,)."""
    touched: Array
    """(B, fingers): which of the robot's fingers are in contact with it, or with its part."""
    travel: Array
    """(B,): its part's position; 0 if it has none."""
    start: Array
    """(B, 3): its position when the episode began."""

    @property
    def position(self) -> Array:
        return self.base_from_prop[:, :3, 3]

    @property
    def yaw(self) -> Array:
        """(B,): the heading of its x axis."""
        return np.asarray(np.arctan2(self.base_from_prop[:, 1, 0], self.base_from_prop[:, 0, 0]))

    @property
    def part(self) -> Part:
        assert self.prop.part is not None, f"{self.prop.name} has no moving part"
        return self.prop.part

    @property
    def moved(self) -> Array:
        """(B,) metres from its start."""
        return np.asarray(np.linalg.norm(self.position - self.start, axis=1))

    @cached_property
    def clearance(self) -> Array:
        """(B,): how far the lowest corner of the box around it is above the table."""
        up = self.base_from_prop[:, 2, :3]
        lowest = np.minimum(*(up * corner for corner in self.prop.bounds)).sum(1)
        return np.asarray(self.position[:, 2] + lowest * self.scale - self.table)

    @cached_property
    def base_from_part(self) -> Array:
        """(B, 4, 4), for a prop that has a part."""
        return np.asarray(self.base_from_prop @ self.part.prop_from_part(self.travel))

    def point(self, xyz: Any) -> Array:
        """(B, 3): where a point of its own frame, (3,) or (B, 3) before scaling, is."""
        local = np.multiply(xyz, self.scale[:, None])
        return np.asarray((self.base_from_prop[:, :3, :3] * local[:, None]).sum(2) + self.position)

    def part_point(self, xyz: Any) -> Array:
        """(B, 3): where a (3,) point of its part's frame is."""
        return np.asarray((self.base_from_part[:, :3] * np.append(xyz, 1)).sum(2))


@dataclass(frozen=True)
class Others:
    """N objects that are not the task's own, in each of B worlds: the added ones, then things."""

    present: Array
    """(B, N) bool. An absent object neither moves nor is touched."""
    base_from_thing: Array
    """(B, N, 4, 4)."""
    start: Array
    """(B, N, 4, 4): the same, when each was put there."""
    touched: Array
    """(B, N) bool: the robot, or a prop that a finger touches, has met it since the last state."""

    @classmethod
    def none(cls, worlds: int = 1) -> "Others":
        flags, poses = np.zeros((worlds, 0), bool), np.zeros((worlds, 0, 4, 4))
        return cls(flags, poses, poses, flags)

    @property
    def moved(self) -> Array:
        """(B, N) metres from its start."""
        return np.asarray(np.linalg.norm((self.base_from_thing - self.start)[..., :3, 3], axis=-1))

    @property
    def toppled(self) -> Array:
        """(B, N) bool: it is tilted by over 45°, as is also a ball that has rolled."""
        return np.asarray((self.base_from_thing * self.start)[..., 2, :3].sum(-1) < _TOPPLED)


@dataclass(frozen=True)
class State:
    """B worlds, in the robot's base frame."""

    joints: Array
    """(B, joints)."""
    tool: Array
    """(B, 5 × arms), as in `Start`. `gripper` names its columns."""
    props: dict[str, PropState]
    others: Others = field(default_factory=Others.none)

    @property
    def gripper(self) -> ToolState:
        """The first arm's `position` (B, 3), `yaw` (B,) and `opening` (B,)."""
        return ToolState(self.tool, arm=0)


class Task(ABC):
    """Subclasses register in the group `manivid3d.tasks`. A `layout` changes table and props.

    A task is written for the installed robot that `robot` names. Given another `Robot`, it moves
    its props, its starts and its workspace into that arm's reach.
    """

    name: ClassVar[str]
    robot: ClassVar[str]
    seconds: ClassVar[float]
    """The time limit of an episode."""
    props: tuple[Prop, ...]
    tool_starts: tuple[Sequence[float], Sequence[float]]
    """The least and the greatest `Start.tool`, with heights from the table."""
    settings: Mapping[str, Any] = {}
    """Training settings that suit the task, by dotted name, for any learner. A user's win."""
    tuning: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """More training settings, for each learner by its name."""
    finish: ClassVar[Finish] = Finish()
    """How an agent can tell, without the true state, that it has achieved the task."""

    def __init_subclass__(cls) -> None:
        # A finish that suits the parent's success test could stop the arm too early for a new one.
        if "achieved" in vars(cls) and "finish" not in vars(cls):
            cls.finish = Finish()

    def __init__(self, layout: Layout | None = None, robot: Robot | None = None) -> None:
        self.layout = layout = layout or Layout()
        own = find_robot(self.robot)
        self.robot_model = robot or own
        """The robot that does the task."""
        self.scale = layout.scale or 1.0
        """The factor by which all props are enlarged."""
        if robot and (robot.name, robot.workspace) != (own.name, own.workspace):
            self._move(own, robot)
        if self.scale != 1:
            self.props = tuple(p.changed(ObjectSettings(scale=self.scale)) for p in self.props)
        names = [prop.name for prop in self.props]
        for name in layout.objects.keys() - set(names):
            raise unknown_name(f"{self.name} object in layout.objects:", name, names)
        self.props = tuple(
            prop.changed(layout.objects[prop.name]) if prop.name in layout.objects else prop
            for prop in self.props
        )
        self.added: tuple[Prop, ...] = ()
        """The `rivals` and what the layout adds. The robot must leave them where they are."""
        self.others: dict[str, OtherSettings] = {}
        """What is stated of each of those, by its name."""
        for name, stated in (self.rivals() | layout.others).items():
            for prop in added_props(name, stated, self.props):
                if prop.name in (*names, *self.others):
                    raise InputError(
                        f"two objects are called {prop.name}; rename layout.others.{name}"
                    )
                self.added, self.others[prop.name] = (*self.added, prop), stated

    def _move(self, own: Robot, other: Robot) -> None:
        """Lay the task out for another arm. A user's layout applies afterwards, as it is stated."""
        if other.name != own.name:
            require_like_hands(own, other, self.name)
        if not self.layout.scale and any(prop.carried for prop in self.props):
            self.scale = min(round(other.arms[0].max_opening / own.arms[0].max_opening, 2), 1.0)
        onto, moved = WorkspaceMap(own.workspace, other.workspace), []
        for prop in self.props:
            x, y = onto.ranges(np.transpose([prop.x, prop.y]), self.scale * (len(self.props) > 1)).T
            moved.append(replace(prop, x=tuple(x.tolist()), y=tuple(y.tolist())))
        self.props = tuple(moved)
        if hasattr(self, "tool_starts"):  # A task that has its own `draw` needs none.
            self.tool_starts = onto.place(self.tool_starts[0]), onto.place(self.tool_starts[1])
        # A maker's meshes are slow to draw, and `distil` needs the fewest images.
        settings = {"algo": "distil", **self.settings, "preprocess.max_depth": other.max_depth}
        if box := self.settings.get("control.workspace"):
            settings["control.workspace"] = onto.box(box)
        self.settings = settings

    @property
    def control(self) -> ControlSettings:
        """What the task's actions mean, unless a bundle says otherwise."""
        height = self.layout.table.height
        stated = {k: v for k, v in self.settings.items() if k.startswith("control.")}
        own = {key.removeprefix("control."): value for key, value in stated.items()}
        return ControlSettings().updated({**own, "table": height, "guard.table": height}, self.name)

    @property
    def usual_start(self) -> tuple[float, ...]:
        """The middle of `tool_starts`, in the base frame."""
        return tuple(self._raised(np.mean(self.tool_starts, axis=0)).round(4).tolist())

    @cached_property
    def kinds(self) -> tuple[ObjectKind, ...]:
        """How a policy tells each prop from the others, and from clutter."""
        return tuple(
            kind.updated({"colour": prop.colour}, prop.name) if prop.by_colour else kind
            for prop, kind in zip(self.props, self.sizes, strict=True)
        )

    @cached_property
    def sizes(self) -> tuple[ObjectKind, ...]:
        """The `kinds`, without their colours."""
        kinds = []
        for prop in self.props:
            (least, most), lengths = prop.sizes, np.ptp(prop.outlines, axis=1)
            length = least * lengths[:, :2].max(1).min()
            sizes = {
                "low": least * lengths[:, 2].min(),
                "high": most * lengths[:, 2].max(),
                "width": most * np.hypot(*lengths[:, :2].T).max(),
                "span": _SPAN * length * (length > _HAND_SIZED),
            }
            rounded = {name: round(float(size), 3) for name, size in sizes.items()}
            kinds.append(ObjectKind.parse({**rounded, "carried": prop.carried}, prop.name))
        return tuple(kinds)

    @property
    def needs_colour(self) -> bool:
        return any(prop.by_colour for prop in self.props)

    @property
    def has_expert(self) -> bool:
        return type(self).expert is not Task.expert

    def rivals(self) -> dict[str, OtherSettings]:
        """Other objects that every episode has, as in `layout.others`. No goal tells them apart."""
        return {}

    def instances(self) -> Sequence["Task"]:
        """The same task with other objects, which training never sees."""
        return ()

    def draw(self, rng: np.random.Generator) -> Start:
        """A random start, from the props' ranges and `tool_starts`."""
        props = {prop.name: self.draw_placement(rng, prop) for prop in self.props}
        return Start(self._raised(np.array([*map(rng.uniform, *self.tool_starts)])), props)

    def practise(self, rng: np.random.Generator, start: Start) -> Start:
        """That start, moved on in the task. A share `practice` of a teacher's worlds begin so."""
        return start

    def draw_placement(
        self, rng: np.random.Generator, prop: Prop, scale: float | None = None
    ) -> Placement:
        """A prop on the table, from its own ranges, unless its `scale` is given."""
        scale = scale or rng.uniform(*prop.sizes)
        if prop.pieces:
            scale = float(prop.mesh_sizes[np.abs(prop.mesh_sizes - scale).argmin()])
        x, y, yaw = (rng.uniform(*limits) for limits in (prop.x, prop.y, prop.yaw))
        z = self.layout.table.height - scale * prop.bounds[0, 2]
        pose = from_xyz_wxyz(np.array([x, y, z, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]))
        return Placement(pose, scale, rng.uniform(*prop.travel) if prop.part else 0.0)

    def _raised(self, tool: Array) -> Array:
        """Change a tool state's heights from the table's top to the base frame, in place."""
        ToolState(tool).position[:, 2] += self.layout.table.height
        return tool

    @abstractmethod
    def achieved(self, state: State) -> Array:
        """(B,) bool: the physical success test, which owes nothing to the reward."""

    @abstractmethod
    def reward(self, state: State, action: Array) -> Array:
        """(B,), at most 1, for the (B, 5 × arms) actions that led to `state`."""

    def risk(self, state: State) -> Array:
        """(B,), in the reward's units: the cost of a near miss, such as a finger skimming a prop.

        A teacher that knows the true state would cut corners that its student cannot.
        """
        return np.zeros(len(state.tool))

    def critic_state(self, state: State) -> Array:
        """(B, N) features of about unit size. Only training sees them, and never the actor."""
        features = []
        for prop in state.props.values():
            offset, heading = prop.position - state.gripper.position, prop.base_from_prop[:, :2, 0]
            features += [offset / 0.1, np.tanh(offset / 0.02), heading, prop.touched]
            if part := prop.prop.part:
                features.append(prop.travel[:, None] / part.travel)
        return np.concatenate(features, axis=1)

    def expert(self, state: State) -> Array:
        """(B, 5 × arms): the tool state that a script would head for now."""
        raise InputError(f"{self.name} has no scripted expert")


def find_task(name: str, layout: Layout | None = None, robot: Robot | None = None) -> Task:
    """The installed task of that name, on its own robot or on another."""
    kind = registry.find("task", name)
    if flaw := _flaw(kind):
        raise registry.fault("task", name, flaw)
    # A user's task may have an `__init__` that takes only the layout.
    is_own = robot is None or fingerprint(robot) == fingerprint(find_robot(kind.robot))
    if not is_own:
        try:
            signature(kind).bind(layout, robot)
        except TypeError:
            raise InputError(
                f"the `__init__` of {name} takes no `robot`; add it, and pass it on to `Task`'s"
            ) from None
    task: Task = kind(layout) if is_own else kind(layout, robot)
    return task


def _flaw(kind: Any) -> str:
    """What a package's author has left out or mistyped, before it fails somewhere less clear."""
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        return "must be a subclass of manivid3d.extend.Task"
    needed = ["name", "robot", "seconds", "props"] + ["tool_starts"] * (kind.draw is Task.draw)
    if missing := [*(n for n in needed if not hasattr(kind, n)), *sorted(kind.__abstractmethods__)]:
        return f"must define {', '.join(missing)}"
    props = kind.props if isinstance(kind.props, tuple | list) else ()
    if not props or len({prop.name for prop in props if isinstance(prop, Prop)}) < len(props):
        return "must have a tuple of `Prop`s with different names as its `props`"
    if not isinstance(robot := find_robot(kind.robot), Robot):
        return f"names the robot {kind.robot!r}, which is not a manivid3d.extend.Robot"
    size = ARM_ACTIONS * len(robot.arms)
    if kind.draw is Task.draw and [np.size(end) for end in kind.tool_starts] != [size, size]:
        return f"must have two rows of {size} numbers as its `tool_starts`"
    return ""
