"""A folder of scanned objects as props, each as it comes to rest on a table."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.storage import read_bytes
from manivid3d_core.transforms import apply, compose, from_xyz_wxyz
from manivid3d_description.layout import LENGTHS
from manivid3d_description.meshes import as_vector, mesh_shape, read_mesh
from manivid3d_description.model import Shape
from manivid3d_sim.backends.mujoco_model import TIMESTEP, add_pieces, table_spec
from manivid3d_sim.objects.convex import convex_decomposition, hull, vertices
from manivid3d_sim.objects.props import Prop

MAX_SCANS = 1000
MASSES = "masses_kg.json"

_SUFFIXES = ".obj", ".stl", ".dae"
_DENSITY = 500.0  # kilograms in a cubic metre of a scan whose mass is not stated
_FRICTION = 0.8
_SETTLING = 3.0  # seconds
_TOPPLED = 0.7  # the cosine of a tilt
_SOLE = 0.005  # metres that are taken off the underside of a scan that topples


def scan_files(folder: Path) -> dict[str, Path]:
    """By name: the meshes in a folder, and the one mesh of each folder in it."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; unpack an archive first")
    files = {
        path.stem: path for path in sorted(folder.iterdir()) if path.suffix.lower() in _SUFFIXES
    }
    for inner in sorted(path for path in folder.iterdir() if path.is_dir()):
        meshes = [path for path in sorted(inner.iterdir()) if path.suffix.lower() in _SUFFIXES]
        if len(meshes) > 1:
            raise InputError(f"{inner} holds {len(meshes)} meshes; leave the one of the object")
        if meshes:
            files[inner.name] = meshes[0]
    if not 0 < len(files) <= MAX_SCANS:
        raise InputError(
            f"{folder} holds {len(files)} OBJ, STL or COLLADA meshes; it needs 1 to {MAX_SCANS}"
        )
    return files


def read_scans(folder: Path, on_scan: Callable[[int], object] = lambda _: None) -> list[Prop]:
    """Meshes are in metres, with z up. A file `MASSES` may give each one's mass, by its name."""
    files, masses, scans = scan_files(folder), _masses(folder / MASSES), []
    for name, path in files.items():
        scans.append(_at_rest(re.sub(r"[^\w-]", "_", name), path, masses.get(name)))
        on_scan(1)
    return scans


def _masses(path: Path) -> dict[str, float]:
    if not path.exists():
        return {}
    try:
        masses = dict(json.loads(read_bytes(path, 1 << 20)))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} must map names to kilograms: {error}") from None
    kilograms = checked(f"the masses in {path}", list(masses.values()), (None,))
    if not ((kilograms >= 0.001) & (kilograms <= 10)).all():
        raise InputError(f"the masses in {path} must be from 0.001 to 10 kg")
    return dict(zip(masses, kilograms.tolist(), strict=True))


def _at_rest(name: str, path: Path, mass: float | None) -> Prop:
    corners = read_mesh(path)
    if not LENGTHS[0] <= (length := np.ptp(corners, axis=(0, 1)).max()) <= LENGTHS[1]:
        raise InputError(f"{path} is {length:.3g} across; give it in metres, up to {LENGTHS[1]:g}")
    look = mesh_shape(corners, str(path))
    pieces = convex_decomposition(corners - look.xyz, str(path))
    mass = mass or _DENSITY * sum(ConvexHull(vertices(piece)).volume for piece in pieces)
    if len(pieces) == 1:
        # MuJoCo gives a hull so few contacts with a plane that a box rocks, and walks away.
        points = vertices(pieces[0])
        quarters = (points[:, :2] > 0) @ (1, 2)
        pieces += tuple(
            hull(np.vstack([points[quarters == k], np.zeros(3)])) for k in set(quarters)
        )
    prop = Prop(name, (Shape("box", look.half_size),), mass, _FRICTION, pieces=pieces)
    if (turn := _settled(prop))[2, 2] < _TOPPLED:
        # It stood as it was scanned. The scanner did not see its underside, which is a rough guess.
        sole = (-np.inf, -np.inf, _SOLE - look.half_size[2])
        pieces = tuple(hull(np.maximum(vertices(piece), sole)) for piece in pieces)
        turn = _settled(replace(prop, pieces=pieces))
    turned = [apply(turn, vertices(piece)) for piece in pieces]
    low, high = np.vstack(turned).min(0), np.vstack(turned).max(0)
    pose = compose(np.eye(3), -(low + high) / 2) @ turn
    visual = replace(
        look,
        xyz=as_vector(pose[:3, 3]),
        rpy=as_vector(Rotation.from_matrix(turn[:3, :3]).as_euler("xyz")),
    )
    shapes = (Shape("box", as_vector((high - low) / 2)),)
    pieces = tuple(hull(points + pose[:3, 3]) for points in turned)
    return replace(prop, shapes=shapes, visuals=(visual,), pieces=pieces)


def _settled(prop: Prop) -> Array:
    """(4, 4): the turn with which it comes to rest."""
    spec = table_spec()
    body = spec.worldbody.add_body(pos=(0, 0, -prop.bounds[0, 2]))
    body.add_freejoint(align=False)
    add_pieces(spec, body, prop)
    data = mujoco.MjData(model := spec.compile())
    mujoco.mj_step(model, data, round(_SETTLING / TIMESTEP))
    return compose(from_xyz_wxyz(data.qpos)[:3, :3], np.zeros(3))
