"""A robot as rigid bodies of convex pieces, and the pairs of them that can collide."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product
from typing import Literal

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.kernels.lanes import WIDTH
from manivid3d_core.transforms import apply, from_xyz_rpy, invert
from manivid3d_description.model import Joint, Link, Robot, Shape
from manivid3d_motion.collision import tables as t
from manivid3d_motion.collision.kernels import STRICT, check
from manivid3d_motion.collision.pieces import convex_pieces, hull_around
from manivid3d_motion.collision.tree import box_tree, leaves
from manivid3d_motion.envelope import envelope, z_along
from manivid3d_motion.guard import GuardSettings, tool_boxes

CARRIED = "the carried object"
"""Stands where a link's name would."""
ROUNDING = 2e-5
"""Metres added to every gap: several times what float32 kinematics can be out by."""

_SPINS = np.radians(np.arange(0, 90, 7.5))  # about a joint's axis, tried for the tightest box
_MANY = 1500  # points of a load, beyond which finding their hull costs less than testing them all
_VERTICAL = 1e-4  # radians by which a file that rounds π may tilt a vertical axis
_LOAD_ROOM = Shape("box", (0.2, 0.2, 0.2))  # around a tool; it stands for a load until one is known

Role = Literal["links", "carried", "collisions", "envelope", "tool"]
"""The first two meet obstacles and each other. The collision shapes of a link that has visual ones
meet only obstacles, since they are often too coarse to pass the next links. The last two stand for
what the motion guard keeps above the table and inside a box."""


@dataclass
class _Body:
    parent: int
    joint: Joint | None
    """None for the base, and for a body that is fixed to its parent."""
    frame: Array
    """`base_from_body`, with every joint at 0."""
    role: Role = "links"
    pieces: list[tuple[str, Array]] = field(default_factory=list)
    """Each one's link, and its (V, 3) vertices in the base frame."""

    @property
    def points(self) -> Array:
        """(V, 3) in its own frame; its origin if it has no pieces."""
        vertices = [vertices for _, vertices in self.pieces] or [self.frame[None, :3, 3]]
        return apply(invert(self.frame), np.vstack(vertices))


class CollisionModel:
    """What a robot occupies: each link's visual shapes and its collision shapes.

    The robot keeps `clearance` metres from itself. Not tested are bodies that one joint joins, the
    parts of one hand, bodies that touch at home, and the pairs of links in `ignored`.

    `carried` is what the tool of `arm` holds, in the tool's frame: shapes, or (N, 3) points, which
    stand for their convex hull. With `guard`, its table and its workspace count as obstacles.
    A model that is `loadable` carries nothing itself, and makes quick copies with `carrying`.
    """

    def __init__(
        self,
        robot: Robot,
        guard: GuardSettings | None = None,
        carried: Sequence[Shape] | ArrayLike = (),
        arm: int = 0,
        clearance: float = 0.002,
        ignored: Collection[tuple[str, str]] = (),
        loadable: bool = False,
    ) -> None:
        check_clearance(clearance)
        self.robot, self.guard, self.sink = robot, guard, 0.0
        self._bodies, self._body_of, self._frames = _rigid_bodies(robot)
        self._add_collision_shapes()
        self._carry(carried, arm)
        self._loads = [self._carry([_LOAD_ROOM], i) for i in range(len(robot.arms) * loadable)]
        tools = [self._frames[each.tool] for each in robot.arms]
        self._load_from_tool = [
            invert(self._bodies[load].frame) @ tools[i] for i, load in enumerate(self._loads)
        ]
        if guard:
            self._add_guards_bodies(guard)
        self.labels: dict[int, str] = {}
        """The link that each leaf among the nodes belongs to."""
        self.bodies, self.nodes, self.vertices = self._geometry()
        pairs = self._self_pairs({frozenset(pair) for pair in ignored})
        self.chains, self.bounds = self._chains(pairs)
        self.reach = float((np.linalg.norm(self.bounds[:, :3], axis=1) + self.bounds[:, 3]).max())
        """Metres from the base's origin, beyond which no part can get."""
        rows = [(*pair, len(self.bodies) + i, clearance + ROUNDING) for i, pair in enumerate(pairs)]
        self.pairs = np.array(rows, np.float32).reshape(-1, t.PAIR_SIZE)
        if robot.arms:
            self.pairs = self.pairs[[self._free_at_home(pair) for pair in self.pairs]]
        self.solid = self.with_role("links", "carried", "collisions")
        """(bodies,): those that move, and can meet an obstacle."""
        self.lifts = np.array([self._lifts(index) for index in range(len(self.bodies))])
        """(bodies,): False for one that only turns on the base, and so cannot reach the table."""
        self._unloaded = self.bodies, self.nodes, self.vertices, self.pairs, self.solid
        self._load(())

    def carrying(self, loads: Sequence[Array]) -> "CollisionModel":
        """A copy in which each arm holds the convex hull of (N, 3) points in its tool's frame."""
        if len(loads) > len(self._loads):
            raise InputError(f"the model has room for {len(self._loads)} loads, not {len(loads)}")
        model = copy(self)
        model._load(loads)
        return model

    def sinking(self, metres: float) -> "CollisionModel":
        """A copy whose loads may reach so far into the table, as what trails over it seems to."""
        model = copy(self)
        model.sink = metres
        return model

    def _load(self, loads: Sequence[Array]) -> None:
        """The collision tests need a hull's corners among its vertices, but not only those."""
        bodies, nodes, self.vertices, self.pairs, solid = self._unloaded
        self.bodies, self.nodes, self.solid = bodies.copy(), nodes.copy(), solid.copy()
        for arm, body in enumerate(self._loads):
            if arm >= len(loads) or not len(loads[arm]):
                self.solid[body] = False
                self.pairs = self.pairs[(self.pairs[:, :2] != body).all(1)]
                continue
            points = apply(self._load_from_tool[arm], checked("a load", loads[arm], (None, 3)))
            if len(points) > _MANY:
                points = points[ConvexHull(points, qhull_options="QJ").vertices]
            xyz, blocks = points.T.copy(), _blocks(points)
            low, high = xyz.min(1), xyz.max(1)
            row = self.bodies[body]
            row[t.SPHERE :] = *(low + high) / 2, np.linalg.norm(high - low) / 2
            self.nodes[int(row[t.ROOT])] = *low, len(self.vertices), *high, len(blocks)
            self.vertices = np.concatenate([self.vertices, blocks.ravel()])

    @cached_property
    def hands(self) -> list[str]:
        """The links from each arm's last joint on, and `CARRIED`."""
        wrists = {self._body_of[arm.tool] for arm in self.robot.arms}
        return [name for name, body in self._body_of.items() if wrists & {*self._lineage(body)}]

    def with_role(self, *roles: Role) -> Array:
        """(bodies,): a mask of the moving bodies that have pieces and one of those roles."""
        found = [body.role in roles and bool(body.pieces) for body in self._bodies]
        return np.array([False, *found[1:]])

    def holding(self, links: Collection[str]) -> list[int]:
        """The bodies that hold those links. A `CARRIED` that is not there is passed over."""
        for name in set(links) - {CARRIED, *self._body_of}:
            raise unknown_name("link", name, self._body_of)
        own = [self._body_of[name] for name in links if name in self._body_of]
        own += self._loads if CARRIED in links else []
        bodies = enumerate(self._bodies)
        return own + [i for i, body in bodies if body.role == "collisions" and body.parent in own]

    def _attach(self, link: str, role: Role) -> _Body:
        parent = self._body_of[link]
        self._bodies.append(_Body(parent, None, self._bodies[parent].frame, role))
        return self._bodies[-1]

    def _add_collision_shapes(self) -> None:
        added: dict[int, _Body] = {}
        for link in self.robot.links:
            shapes = [shape for shape in link.collisions if shape not in link.visuals]
            if link.visuals and shapes and (body := self._body_of[link.name]):
                added[body] = added.get(body) or self._attach(link.name, "collisions")
                added[body].pieces += _pieces(link, shapes, self._frames[link.name])

    def _carry(self, carried: Sequence[Shape] | ArrayLike, arm: int) -> int:
        """Returns the index of the last body, which is the load's if there is one."""
        if isinstance(carried, Sequence) and all(isinstance(s, Shape) for s in carried):
            pieces = [piece for shape in carried for piece in convex_pieces(shape, False)]
        else:
            points = checked("the carried points", np.asarray(carried), (None, 3))
            pieces = [hull_around(points)] if len(points) else []
        if pieces:
            tool = tool_of(self.robot, arm)
            placed = [(CARRIED, apply(self._frames[tool], piece)) for piece in pieces]
            self._attach(tool, "carried").pieces = placed
            self._body_of[CARRIED] = len(self._bodies) - 1
        return len(self._bodies) - 1

    def _add_guards_bodies(self, guard: GuardSettings) -> None:
        tool_of(self.robot, 0)
        hulls = envelope(self.robot, 0.0, tool_boxes(self.robot, None))
        links = {k.joint.name: k for k in self.robot.links if k.joint}
        for j in np.flatnonzero(hulls.lifts):
            link = links[self.robot.joint_names[hulls.slots[j]]]
            assert link.joint is not None
            frame = self._frames[link.name] @ z_along(np.array(link.joint.axis))
            points = hulls.points[:, hulls.starts[j] : hulls.starts[j + 1]].T
            self._attach(link.name, "envelope").pieces = [(link.name, apply(frame, points))]
        for arm in self.robot.arms:
            point = self._frames[arm.tool][None, :3, 3]
            self._attach(arm.tool, "tool").pieces = [(arm.tool, point)]

    def _geometry(self) -> tuple[Array, Array, Array]:
        rows = np.zeros((len(self._bodies), t.BODY_SIZE), np.float32)
        nodes, blocks = [np.empty((0, t.NODE_SIZE), np.float32)], [np.empty(0, np.float32)]
        for row, body in zip(rows, self._bodies, strict=True):
            row[:12] = (invert(self._bodies[body.parent].frame) @ body.frame)[:3].ravel()
            row[t.PARENT], row[t.ROOT] = body.parent, sum(map(len, nodes))
            if joint := body.joint:
                row[t.SLOT] = self.robot.joint_names.index(joint.leader)
                row[t.TURNS] = joint.kind == "revolute"
                row[t.TERMS : t.TERMS + len(joint.terms)] = joint.terms
            points = body.points
            centre = (points.min(0) + points.max(0)) / 2
            row[t.SPHERE :] = *centre, np.linalg.norm(points - centre, axis=1).max()
            items, names = [], {}
            for name, vertices in body.pieces:
                own = apply(invert(body.frame), vertices)
                padded = _blocks(own)
                (item,) = leaves(own.min(0)[None], own.max(0)[None])
                item[t.FIRST], item[t.KIND] = sum(map(len, blocks)), len(padded)
                names[item[t.FIRST]] = name
                items.append(item)
                blocks.append(padded.ravel())
            if items:
                nodes.append(box_tree(np.array(items), int(row[t.ROOT])))
                for index, node in enumerate(nodes[-1], int(row[t.ROOT])):
                    if node[t.KIND] > 0:
                        self.labels[index] = names[node[t.FIRST]]
        return rows, np.concatenate(nodes), np.concatenate(blocks)

    def _lineage(self, body: int) -> list[int]:
        """The bodies from the base's child to this one."""
        return [*self._lineage(self._bodies[body].parent), body] if body else []

    def _self_pairs(self, ignored: set[frozenset[str]]) -> list[tuple[int, int]]:
        bodies = self._bodies
        hands = [self._body_of[arm.tool] for arm in self.robot.arms]
        solid = [i for i, b in enumerate(bodies) if b.pieces and b.role in ("links", "carried")]
        pairs = []
        for other, body in combinations(solid, 2):
            both = self._lineage(body), self._lineage(other)
            names = product(*({name for name, _ in bodies[i].pieces} for i in (body, other)))
            in_hands = [any(hand in lineage for hand in hands) for lineage in both]
            if not (
                bodies[body].parent == other
                or (all(in_hands) and bodies[body].role == "carried")  # It may be handed over.
                or any(hand in both[0] and hand in both[1] for hand in hands)
                or all(frozenset(pair) in ignored for pair in names)
            ):
                pairs.append((body, other))
        return pairs

    def _chains(self, pairs: list[tuple[int, int]]) -> tuple[Array, Array]:
        """Each body's chain from the base, then each pair's.

        Also returns (bodies, 4): the centre and radius of a sphere that each never leaves.
        """
        bodies, names = self._bodies, self.robot.joint_names
        rates, travels = np.array([_rate_and_travel(self.robot, b.joint) for b in bodies]).T
        offsets = self.bodies[:, 3:12:4]
        lengths = np.linalg.norm(offsets, axis=1) + travels
        points = [body.points for body in bodies]
        radii = [np.linalg.norm(each, axis=1).max() for each in points]
        chains, bounds = [], np.zeros((len(bodies), 4))
        for body, other in [*((body, 0) for body in range(len(bodies))), *pairs]:
            own, others = self._lineage(body), self._lineage(other)
            entries, reach = [], radii[body]
            lever = np.linalg.norm(points[body][:, :2], axis=1).max()
            for index in reversed([i for i in own if i not in others]):
                entries.append((index, lever))
                if other == 0:
                    bounds[body] = *offsets[index], reach + travels[index]
                lever = reach + np.linalg.norm(offsets[index, :2]) + travels[index]
                reach += lengths[index]
            for index in [i for i in others if i not in own]:
                reach += lengths[index]
                entries.append((index, reach))
            chains.append(
                [
                    (names.index(joint.leader), rates[i], arm if joint.kind == "revolute" else 1.0)
                    for i, arm in reversed(entries)
                    if (joint := bodies[i].joint)
                ]
            )
        table = np.zeros((len(chains), max(map(len, chains)), t.ENTRY_SIZE), np.float32)
        for row, chain in zip(table, chains, strict=True):
            row[: len(chain)] = np.reshape(chain, (-1, t.ENTRY_SIZE))
        return table, bounds

    def _free_at_home(self, pair: Array) -> bool:
        if self._bodies[int(pair[0])].role == "carried":
            return True
        tables = self.bodies, self.nodes, self.vertices, pair[None], self.chains, len(self.bodies)
        home = np.array([self.robot.home], np.float32)
        return bool(check(tables, home, home[:0], STRICT, np.zeros(2, np.int64))[0])

    def _lifts(self, body: int) -> bool:
        row = self.bodies[body if self._bodies[body].joint else self._bodies[body].parent]
        upright = np.hypot(row[2], row[6]) < _VERTICAL
        return not (row[t.PARENT] == 0 and row[t.TURNS] and upright)


def _blocks(points: Array) -> Array:
    """(N, 3) points as (blocks, 3, lanes) float32. The last block is filled with repeats."""
    padded = np.resize(points.astype(np.float32), (-(-len(points) // WIDTH), WIDTH, 3))
    return padded.swapaxes(1, 2)


def check_clearance(clearance: float) -> None:
    if not 0 <= clearance <= 1:
        raise InputError(f"a clearance must be from 0 to 1 m, not {clearance}")


def tool_of(robot: Robot, arm: int) -> str:
    if not 0 <= arm < len(robot.arms):
        raise InputError(f"{robot.name} has {len(robot.arms)} arms with a tool, so no arm {arm}")
    return robot.arms[arm].tool


def _rigid_bodies(robot: Robot) -> tuple[list[_Body], dict[str, int], dict[str, Array]]:
    """The base and a body for each moving joint; each link's body; and its `base_from_link`."""
    bodies, body_of, frames = [_Body(0, None, np.eye(4))], {}, {}
    for link in robot.links:
        body_of[link.name], frames[link.name] = 0, np.eye(4)
        if joint := link.joint:
            body_of[link.name] = body_of[joint.parent]
            frames[link.name] = frames[joint.parent] @ from_xyz_rpy(joint.xyz, joint.rpy)
            if joint.drive:
                frame = frames[link.name] @ z_along(np.array(joint.axis))
                body_of[link.name] = len(bodies)
                bodies.append(_Body(body_of[joint.parent], joint, frame))
        own = _pieces(link, link.visuals or link.collisions, frames[link.name])
        bodies[body_of[link.name]].pieces += own
    spins = from_xyz_rpy(np.zeros(3), np.outer(_SPINS, (0, 0, 1)))
    for body in bodies[1:]:
        areas = np.ptp(body.points @ spins[:, :3, :2], axis=1).prod(axis=1)
        body.frame = body.frame @ spins[areas.argmin()]
    return bodies, body_of, frames


def _pieces(link: Link, shapes: Iterable[Shape], base_from_link: Array) -> list[tuple[str, Array]]:
    """A collision mesh stands for its convex hull, as it does in the physics engines."""
    pieces = (piece for shape in shapes for piece in convex_pieces(shape, shape in link.visuals))
    return [(link.name, apply(base_from_link, piece)) for piece in pieces]


def _rate_and_travel(robot: Robot, joint: Joint | None) -> tuple[float, float]:
    """A joint's `RATE`, and the most metres that it slides from its origin."""
    if joint is None:
        return 0.0, 0.0
    drive, curve = robot.drives[joint.leader], Polynomial(joint.terms)
    if joint.kind == "prismatic" and not np.isfinite([drive.lower, drive.upper]).all():
        raise InputError(f"{joint.name} slides without a limit; give it a range")
    leader = np.linspace(*np.nan_to_num([drive.lower, drive.upper], posinf=np.pi, neginf=-np.pi))
    position, slope, bend = (np.abs(curve.deriv(order)(leader)).max() for order in range(3))
    # The square of the rate enters the bound on the sag, so it can take in a coupling's own bend.
    return float(np.sqrt(slope**2 + bend)), float(position) * (joint.kind == "prismatic")
