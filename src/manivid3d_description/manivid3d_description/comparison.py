"""How far a description is from its maker's model. Metres and radians, in the base frame.

MuJoCo poses both models and Open3D measures them, so no figure rests on our own kinematics or
renderer.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.transforms import angle_between, apply, compose
from manivid3d_description.load.model_files import compile_look, geom_mesh, read_spec, urdf_spec
from manivid3d_description.model import Link, Robot
from manivid3d_description.robots import allegro, panda, robotiq_2f85, ur5e
from manivid3d_description.urdf_export import to_urdf

try:
    import open3d
except ImportError as error:
    raise MissingDependencyError(f"comparing models needs manivid3d[open3d]: {error}") from None

Pose = Mapping[str, float]
"""Joint positions by name, mimics too. A joint that is left out is at zero."""


class Surface:
    """The triangles of one model in one pose."""

    def __init__(self, meshes: list[tuple[Array, Array]]) -> None:
        scene: Any = open3d.t.geometry.RaycastingScene  # takes arrays, though its stubs say not
        self._scene = scene(nthreads=1)
        for vertices, faces in meshes:
            self._scene.add_triangles(vertices.astype(np.float32), faces.astype(np.uint32))

    def visible(self, rays: Array) -> tuple[Array, Array]:
        """The first hits (M, 3) of (N, 6) origins and directions, and each hit's geom (M,)."""
        hits = self._scene.cast_rays(rays.astype(np.float32), nthreads=1)
        ranges = hits["t_hit"].numpy()
        hit = np.isfinite(ranges)
        points = rays[hit, :3] + ranges[hit, None] * rays[hit, 3:]
        return points, hits["geometry_ids"].numpy()[hit].astype(int)

    def closest(self, points: Array) -> tuple[Array, Array]:
        """The points (N, 3) of this surface nearest to (N, 3) `points`, and their geoms (N,)."""
        found = self._scene.compute_closest_points(points.astype(np.float32), nthreads=1)
        return found["points"].numpy(), found["geometry_ids"].numpy().astype(int)

    def distances(self, points: Array) -> Array:
        """From (N, 3) points to the nearest triangle, be it visible or not."""
        return np.asarray(np.linalg.norm(self.closest(points)[0] - points, axis=1))


class VisualModel:
    """A robot's links and visual shapes as MuJoCo reads them."""

    def __init__(self, spec: Any, elevations: tuple[float, float] = (15, 60)) -> None:
        """Rays look down on the model at angles between the `elevations`, in degrees."""
        self._elevations = elevations
        self.model = compile_look(spec)
        self._data = mujoco.MjData(self.model)
        self._meshes = [_triangles(self.model, geom) for geom in range(self.model.ngeom)]
        self.geom_links = np.array([self.model.body(body).name for body in self.model.geom_bodyid])

    @classmethod
    def from_urdf(cls, text: str, meshes: Path | None = None) -> "VisualModel":
        """Mesh files are looked up from the folder `meshes`."""
        return cls(urdf_spec(ElementTree.fromstring(text), meshes or Path()))

    @classmethod
    def from_robot(cls, robot: Robot) -> "VisualModel":
        """Geoms are numbered in the order of the links and their visuals."""
        return cls.from_urdf(to_urdf(robot))

    def frames(self, pose: Pose) -> dict[str, Array]:
        """Each link's (4, 4) `base_from_link`."""
        data = self._posed(pose)
        frames = compose(data.xmat.reshape(-1, 3, 3), data.xpos)
        return {self.model.body(body).name: frames[body] for body in range(1, self.model.nbody)}

    def surface(self, pose: Pose) -> Surface:
        data = self._posed(pose)
        frames = compose(data.geom_xmat.reshape(-1, 3, 3), data.geom_xpos)
        pairs = zip(frames, self._meshes, strict=True)
        return Surface([(apply(frame, vertices), faces) for frame, (vertices, faces) in pairs])

    def contains(self, pose: Pose, points: Array) -> Array:
        """Whether each of (N, 3) points lies in a box, cylinder or sphere of this model."""
        data = self._posed(pose)
        inside = np.zeros(len(points), bool)
        for geom, size in enumerate(self.model.geom_size):
            local = np.abs((points - data.geom_xpos[geom]) @ data.geom_xmat[geom].reshape(3, 3))
            match mujoco.mjtGeom(self.model.geom_type[geom]):
                case mujoco.mjtGeom.mjGEOM_BOX:
                    inside |= (local <= size).all(1)
                case mujoco.mjtGeom.mjGEOM_CYLINDER:
                    inside |= (np.hypot(*local.T[:2]) <= size[0]) & (local[:, 2] <= size[1])
                case mujoco.mjtGeom.mjGEOM_SPHERE:
                    inside |= np.linalg.norm(local, axis=1) <= size[0]
        return inside

    def rays(self, pose: Pose, rng: np.random.Generator, count: int) -> Array:
        """(count, 6) origins and directions: any yaw and allowed elevation, spread evenly."""
        data = self._posed(pose)
        centre = (data.geom_xpos.min(0) + data.geom_xpos.max(0)) / 2
        radius = (np.linalg.norm(data.geom_xpos - centre, axis=1) + self.model.geom_rbound).max()
        lowest, highest = self._elevations
        angles = rng.uniform((lowest, 0), (highest, 360), (count, 2))
        base_from_view = Rotation.from_euler("yz", angles, degrees=True)  # looks along its x
        origins = radius * rng.uniform((-1, -1, -1), (-1, 1, 1), (count, 3))
        return np.hstack([centre + base_from_view.apply(origins), base_from_view.apply((1, 0, 0))])

    def _posed(self, pose: Pose) -> Any:
        self._data.qpos[:] = 0
        for name, position in pose.items():
            self._data.joint(name).qpos = position
        mujoco.mj_kinematics(self.model, self._data)
        return self._data


class _Robotiq(VisualModel):
    """The maker's 2F-85 with its loops closed. A pose's drivers decide its other joints."""

    def _posed(self, pose: Pose) -> Any:
        model, data = self.model, super()._posed(pose)
        sides, joints = ("right", "left"), ("spring_link", "follower")
        free = [model.joint(f"{s}_{j}_joint").qposadr[0] for s in sides for j in joints]
        loops = model.eq_type == mujoco.mjtEq.mjEQ_CONNECT.value
        bodies = np.c_[model.eq_obj1id, model.eq_obj2id][loops].ravel()
        anchors = model.eq_data[loops, :6].reshape(-1, 3, 1)

        def gaps(angles: Array) -> Array:
            data.qpos[free] = angles
            mujoco.mj_kinematics(model, data)
            ends = data.xpos[bodies] + (data.xmat[bodies].reshape(-1, 3, 3) @ anchors)[..., 0]
            return np.ravel(1000 * (ends[::2] - ends[1::2]))

        # Our followers' axes are reversed.
        gaps(least_squares(gaps, data.qpos[free] * (1, -1, 1, -1), method="lm").x)
        return data


@dataclass(frozen=True)
class Part:
    """An arm or a hand of ours, and its maker's MJCF file among the unpacked reference models."""

    links: tuple[Link, ...]
    file: str

    @property
    def archive(self) -> str:
        return f"{Path(self.file).parent}.tar.xz"

    @property
    def robot(self) -> Robot:
        return Robot(Path(self.file).stem, self.links)

    def spec(self, folder: Path) -> Any:
        """The maker's model with its root at the origin, and its attachment site as `flange`."""
        spec = read_spec(folder / self.file)
        root = spec.body(self.links[0].name)
        for child in (*root.geoms, *root.bodies):  # the 2F-85's origin moves onto the flange
            child.pos = child.pos + root.pos
        root.pos, root.quat = (0, 0, 0), (1, 0, 0, 0)
        if body := spec.body("attachment"):
            body.name = "flange"
        elif site := spec.site("attachment_site"):
            site.parent.add_body(name="flange", pos=site.pos, quat=site.quat)
        return spec

    def maker(self, folder: Path) -> VisualModel:
        """Arms stand on a table; hands are seen from above and below."""
        spec = self.spec(folder)
        for geom in [geom for geom in spec.geoms if geom.contype]:  # collision shapes
            spec.delete(geom)
        kind = _Robotiq if self.links is robotiq_2f85.LINKS else VisualModel
        return kind(spec) if self.links[-1].name == "flange" else kind(spec, (-75, 75))


PARTS = {
    "ur5e": Part(ur5e.LINKS, "ur5e/ur5e.xml"),
    "panda": Part(panda.LINKS, "franka_emika_panda/panda_nohand.xml"),
    "franka-hand": Part(panda.HAND, "franka_emika_panda/hand.xml"),
    "robotiq-2f85": Part(robotiq_2f85.LINKS, "robotiq_2f85/2f85.xml"),
    "allegro": Part(allegro.LINKS, "wonik_allegro/right_hand.xml"),
}


def random_poses(robot: Robot, rng: np.random.Generator, count: int) -> Iterator[Pose]:
    """Poses spread evenly over the joints' whole ranges."""
    for _ in range(count):
        joints = np.array([rng.uniform(each.lower, each.upper) for each in robot.drives.values()])
        yield {name: float(position) for name, position in robot.positions(joints).items()}


def frame_errors(
    robot: Robot, maker: VisualModel, poses: int, seed: int = 0
) -> tuple[Array, Array]:
    """Distances and angles, each (poses, the maker's links), between the two models' frames."""
    ours = VisualModel.from_robot(robot)
    pairs = []
    for pose in random_poses(robot, np.random.default_rng(seed), poses):
        frames = ours.frames(pose)
        pairs.append([(frames[name], frame) for name, frame in maker.frames(pose).items()])
    found, true = np.moveaxis(np.array(pairs), 2, 0)
    return np.linalg.norm((found - true)[..., :3, 3], axis=-1), angle_between(found, true)


@dataclass(frozen=True)
class Gaps:
    """For N points seen on one model: the distance to the other model, and the link seen."""

    distances: Array
    links: Array


def surface_gaps(
    robot: Robot, maker: VisualModel, poses: int, rays: int = 100_000, seed: int = 0
) -> dict[str, Gaps]:
    """Gaps between the visible surfaces, with `rays` cast at each model in each pose.

    `maker_to_ours` and `ours_to_maker` are the two ways. `maker_outside_ours` is the first with
    points inside our shapes counted as zero: what is left when the robot is cut out of a cloud.
    """
    rng = np.random.default_rng(seed)
    ours = VisualModel.from_robot(robot)
    found = defaultdict(list)
    for pose in random_poses(robot, rng, poses):
        cast = maker.rays(pose, rng, rays)
        true, fitted = maker.surface(pose), ours.surface(pose)
        points, geoms = true.visible(cast)
        distances, links = fitted.distances(points), maker.geom_links[geoms]
        found["maker_to_ours"].append((distances, links))
        found["maker_outside_ours"].append((distances * ~ours.contains(pose, points), links))
        points, geoms = fitted.visible(cast)
        found["ours_to_maker"].append((true.distances(points), ours.geom_links[geoms]))
    return {
        way: Gaps(*map(np.concatenate, zip(*parts, strict=True))) for way, parts in found.items()
    }


def _triangles(model: Any, geom: int) -> tuple[Array, Array]:
    """Vertices (V, 3) in the geom's frame, and faces (F, 3)."""
    kind, size = mujoco.mjtGeom(model.geom_type[geom]), model.geom_size[geom]
    if kind == mujoco.mjtGeom.mjGEOM_MESH:
        return geom_mesh(model, geom)
    meshes: Any = open3d.geometry.TriangleMesh
    if kind == mujoco.mjtGeom.mjGEOM_BOX:
        shape = meshes.create_box(*2 * size).translate(-size)
    elif kind == mujoco.mjtGeom.mjGEOM_CYLINDER:
        shape = meshes.create_cylinder(size[0], 2 * size[1], resolution=64, split=1)
    elif kind == mujoco.mjtGeom.mjGEOM_SPHERE:
        shape = meshes.create_sphere(size[0], resolution=32)
    else:
        raise InputError(f"cannot measure a visual shape of type {kind.name}")
    return np.array(shape.vertices), np.array(shape.triangles)
