"""A robot's outer surface at some joint angles, as registration needs it, for any shapes."""

from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.distance import nearest_solid, surface_normals
from manivid3d_description.hands import hands_of
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot
from manivid3d_description.render import pinhole, render_depth
from manivid3d_description.skin_index import SkinIndex
from manivid3d_description.solids import Figure, Solids, bounding_box

_ARM_JOINTS = 5  # links beyond this many joints are wrist and hand, where users fit their own tools
_SAMPLES_ACROSS = 200  # skin points along the summed lengths of the links


class Skin(NamedTuple):
    """Points that cover the outside of every link evenly."""

    points: Array
    """(M, 3)."""
    normals: Array
    """(M, 3), outwards."""
    links: Array
    """(M,) indices."""


class Body:
    """A robot's visual shapes, ready to be posed. `body_of` shares one among its users."""

    def __init__(self, robot: Robot) -> None:
        self.names = [link.name for link in robot.links]
        self.frames = Kinematics(robot).forward
        """(links, 4, 4) `base_from_link` for (joints,) positions."""
        self.figure = Figure([link.visuals for link in robot.links])
        depths: dict[str, int] = {}  # how many moving joints lie between the base and each link
        for link in robot.links:
            joint = link.joint
            depths[link.name] = depths[joint.parent] + bool(joint.drive) if joint else 0
        self.is_arm = np.array(list(depths.values())) <= _ARM_JOINTS
        """(links,): which are neither wrist nor hand."""
        self.is_tool = hands_of(robot).optional_links
        """(links,): which belong to a tool that the real robot may not carry."""
        self.exact = all(
            not shape.mesh and (shape.kind != "sphere" or len(set(shape.half_size)) == 1)
            for link in robot.links
            for shape in link.visuals
        )
        """Whether the distance kernel knows every shape, which excludes meshes and ellipsoids."""

    def at(self, joints: Array) -> "Surface":
        return Surface(self, self.frames(joints))

    @cached_property
    def spacing(self) -> float:
        """Metres between the skin's points."""
        lengths = [np.ptp(bounding_box(part), axis=0).max() for part in self._parts.values()]
        return float(sum(lengths) / _SAMPLES_ACROSS)

    @cached_property
    def skin(self) -> Skin:
        """In each link's own frame."""
        found = {link: scan(part, self.spacing) for link, part in self._parts.items()}
        links = np.concatenate([np.full(len(part[0]), link) for link, part in found.items()])
        points, normals = map(np.concatenate, zip(*found.values(), strict=True))
        return Skin(points, normals, links)

    @cached_property
    def skin_index(self) -> SkinIndex:
        return SkinIndex.of(*self.skin, self.spacing)

    @property
    def area(self) -> float:
        """Square metres, roughly."""
        return len(self.skin.points) * self.spacing**2 / 1.4

    @cached_property
    def _parts(self) -> dict[int, Solids]:
        whole = self.figure.place(np.tile(np.eye(4), (len(self.names), 1, 1)))
        owners = self.figure.owners
        return {link: whole.only(owners == link) for link in np.unique(owners).tolist()}


@cache
def body_of(robot: Robot) -> Body:
    return Body(robot)


class Surface:
    """A body in one posture, in its base frame. Points are (3, N) float32."""

    def __init__(self, body: Body, base_from_link: Array) -> None:
        self.body, self.base_from_link = body, base_from_link
        self.solids = body.figure.place(base_from_link)

    @cached_property
    def bounds(self) -> Array:
        """(2, 3): the lowest and the highest corner of a box around it."""
        return bounding_box(self.solids)

    @cached_property
    def skin(self) -> Skin:
        points, normals, links = self.body.skin
        turns = self.base_from_link[links, :3, :3]
        points = np.einsum("nij,nj->ni", turns, points) + self.base_from_link[links, :3, 3]
        return Skin(points, np.einsum("nij,nj->ni", turns, normals), links)

    def distances(self, xyz: Array) -> tuple[Array, Array]:
        """(N,) signed metres, negative inside, and the (N,) nearest links."""
        if not self.body.exact:
            return self._to_skin(xyz)[::2]
        solids = self.solids
        gaps, nearest = nearest_solid(solids.kinds, solids.world_from_solid, solids.half_sizes, xyz)
        return gaps, self.body.figure.owners.take(nearest)

    def normals(self, xyz: Array) -> tuple[Array, Array]:
        """The signed distances, and the (3, N) directions in which they grow."""
        return surface_normals(self.solids, xyz) if self.body.exact else self._to_skin(xyz)[:2]

    def _to_skin(self, xyz: Array) -> tuple[Array, Array, Array]:
        return self.body.skin_index.query(self.base_from_link, xyz)


def pooled(points: Array, values: Array, cell: float) -> tuple[Array, Array]:
    """The means of (N, 3) points and of their (N, 3) values in each cell of a grid."""
    cells = np.floor(points / cell).astype(np.int64)
    _, owners, counts = np.unique(cells @ (1 << 42, 1 << 21, 1), False, True, True)
    sums = [np.bincount(owners, column) for column in (*points.T, *values.T)]
    means = np.column_stack(sums) / counts[:, None]
    return means[:, :3].copy(), means[:, 3:].copy()


def scan(solids: Solids, spacing: float) -> tuple[Array, Array]:
    """Points and normals of what shows from 14 directions, so that inner faces are left out."""
    box = bounding_box(solids)
    middle, radius = box.mean(0), float(np.linalg.norm(box[1] - box[0]) / 2 + 2 * spacing)
    side, distance = int(3.4 * radius / spacing) + 8, min(max(6 * radius, 0.1), 8.0)
    lens = pinhole(side, side, 2 * np.arcsin(min(radius / distance, 0.9)))
    rays = np.dstack(
        [*(np.indices((side, side))[::-1] - lens[0, 2]) / lens[0, 0], np.ones((side, side))]
    )
    found = []
    for way in (*np.eye(3), *-np.eye(3), *np.array(list(product((-1, 1), repeat=3))) / np.sqrt(3)):
        right = np.cross(way, np.eye(3)[np.abs(way).argmin()])
        right /= np.linalg.norm(right)
        camera = np.eye(4)
        camera[:3] = np.array([right, np.cross(way, right), way, middle - distance * way]).T
        depth = render_depth(solids, camera, lens, np.empty((side, side), np.float32))
        at = rays * depth[..., None]
        v, u = np.nonzero(depth[1:-1, 1:-1])
        across, down = at[v + 1, u + 2] - at[v + 1, u], at[v + 2, u + 1] - at[v, u + 1]
        normals = np.cross(down, across)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        steps = np.maximum(np.abs(across[:, 2]), np.abs(down[:, 2]))
        square = (normals[:, 2] < -0.6) & (steps < 2 * spacing) & (across[:, 0] * down[:, 1] > 0)
        points = at[v + 1, u + 1][square] @ camera[:3, :3].T + camera[:3, 3]
        found.append(np.hstack([points, normals[square] @ camera[:3, :3].T]))
    rows = np.vstack(found)
    # Moved along their normals, the two sides of a thin wall fall into different cells.
    lifted, normals = pooled(rows[:, :3] + spacing * rows[:, 3:], rows[:, 3:], spacing)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    firm = lengths[:, 0] > 0.7
    return (lifted - spacing * normals)[firm], normals[firm] / lengths[firm]
