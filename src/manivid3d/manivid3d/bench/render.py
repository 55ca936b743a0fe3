"""Depth frames against MuJoCo's renderer: of our primitives, and of a maker's meshes."""

import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from manivid3d.bench.harness import Bench, Result, Results, attempt, data_file
from manivid3d.bench.kernels import Kernel, _beside_floor
from manivid3d.bench.scenes import Episodes, mujoco_positions
from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_description import render
from manivid3d_description.load.look import with_look
from manivid3d_description.load.model_files import read_spec, urdf_spec
from manivid3d_description.model import Robot
from manivid3d_description.render.opengl import MujocoCamera, away_from_silhouettes
from manivid3d_description.solids import MESH, Figure, Solids
from manivid3d_description.urdf_export import to_urdf
from manivid3d_sim.backends.mujoco_model import add_shape
from manivid3d_sim.batch import BatchSim, Camera

_WORLDS = 16
_MAKERS_URDF = "airbot_play/models/mjcf/manipulator/airbot_play_force/_play_force.urdf"
_AGREEMENT = 0.001
_BOX_PIXEL = 20  # operations: six planes, compared
_TRIANGLE = 70 + 60 / 2  # its projection and area; for the half that face us, edges and a plane
_TRIANGLE_PIXEL = 13  # operations: three edges and the plane, compared


def measure(bench: Bench) -> Results:
    episodes = Episodes(_WORLDS)
    episodes.step(10)
    sim = episodes.sim
    spec = urdf_spec(ElementTree.fromstring(to_urdf(sim.robot)), Path())
    return {
        "render": attempt(lambda: _compare(bench, sim, sim.robot, spec)),
        "render_meshes": attempt(lambda: _compare(bench, sim, *_makers_robot(sim.robot))),
    }


def _makers_robot(robot: Robot) -> tuple[Robot, Any]:
    """One file, as each renderer takes it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(os.environ.get("MANIVID3D_ROBOT_MODEL") or Path(folder, _MAKERS_URDF))
        if path.is_relative_to(folder):
            with tarfile.open(data_file("robots/airbot_play.tar.xz")) as archive:
                archive.extractall(folder, filter="data")
        return with_look(robot, path), read_spec(path)


def _compare(bench: Bench, sim: BatchSim, robot: Robot, spec: Any) -> Result:
    """Both sides draw scenes that were posed beforehand, from each world's random camera."""
    props, worlds = sim.task.props, range(sim.worlds)
    poses = np.stack([sim.state.props[prop.name].base_from_prop for prop in props], axis=1)
    bodies = np.concatenate([sim.control.kinematics.forward(sim.state.joints), poses], axis=1)
    figure = Figure([link.visuals for link in robot.links] + [prop.shapes for prop in props])
    solids = [figure.place(world) for world in bodies]
    cameras, lens = sim.base_from_camera[:, Camera.RANDOM], sim.sensor.intrinsics
    ours, theirs, bare = np.empty((3, sim.worlds, *sim.sensor.shape), np.float32)

    def draw(world: int) -> None:
        render.render_depth(solids[world], cameras[world], lens, ours[world], 0.0)

    for prop in props:
        body = spec.worldbody.add_body(name=prop.name)
        body.add_freejoint(name=prop.name)
        for shape in prop.shapes:
            add_shape(body, shape)
    with closing(MujocoCamera(spec, *sim.sensor.shape[::-1], floor=0.0)) as camera:
        scenes = [
            camera.scene(mujoco_positions(sim, w, camera.model), cameras[w], lens) for w in worlds
        ]
        result = bench.compare(
            lambda: parallel_map(draw, worlds, bench.threads),
            {f"MuJoCo {mujoco.__version__}": lambda: list(map(camera.render, scenes, theirs))},
            "frames/s",
            sim.worlds,
        )
    for world in worlds:
        render.render_depth(solids[world], cameras[world], lens, bare[world])
    smooth = np.array([away_from_silhouettes(image) for image in theirs])
    close, quick = np.abs(ours - theirs) <= _AGREEMENT, replace(bench, seconds=bench.seconds / 8)
    passes = _passes(solids[0], cameras[0], lens, bare[0])
    return result | {
        "agreement": float(close[smooth].mean()),
        "robot_agreement": float(close[smooth & (bare > 0)].mean()),
        "triangles": {"ours": _triangles(solids[0]), "baseline": int(camera.model.nmeshface)},
        "kernels": {kernel.name: _beside_floor(quick, kernel) for kernel in passes},
    }


def _triangles(solids: Solids) -> int:
    return int(solids.triangles.blocks.any(axis=(1, 2)).sum())


def _passes(solids: Solids, camera: Array, lens: Array, like: Array) -> Iterator[Kernel]:
    """The least work of each pass of one frame. A shape pays only for the pixels that it covers."""
    image, pixels = np.empty_like(like), like.size
    each = np.eye(len(solids.kinds), dtype=bool)
    covered = np.array(
        [np.count_nonzero(render.render_depth(solids.only(s), camera, lens, image)) for s in each]
    )
    exact, meshed = (
        int(covered[which].sum()) for which in (solids.kinds < MESH, solids.kinds >= MESH)
    )
    shapes, view = (solids.kinds, solids.world_from_solid, solids.half_sizes), (camera, lens, image)
    if count := _triangles(solids):
        yield Kernel(
            "meshes",
            lambda: render.draw_meshes(*shapes, *solids.triangles, *view),
            _TRIANGLE * count + _TRIANGLE_PIXEL * meshed,
            36 * count + 8 * meshed,
        )
        return
    height = camera[2, 3]
    yield Kernel(
        "floor", lambda: render.draw_floor(camera, lens, height, image), 2 * pixels, 4 * pixels
    )
    yield Kernel(
        "primitives", lambda: render.draw_primitives(*shapes, *view), _BOX_PIXEL * exact, 8 * exact
    )
    yield Kernel("to_depth", lambda: render.to_depth(image), 2 * pixels, 8 * pixels)
