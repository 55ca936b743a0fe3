"""The 3D view: the aligned cloud, the robot, the camera, the things and the plan.

Its nodes have fixed names, and it shows no text. viser would run a user's words as markup.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import trimesh
import viser
import viser.transforms

from manivid3d.view import palette
from manivid3d.view.cell import Cell, Outfit
from manivid3d.view.picture import colours_of
from manivid3d.view.sight import Sight
from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_description.model import Shape
from manivid3d_description.surface import body_of

_POINTS = 24_000  # of the cloud
_THING_POINTS = 6000  # at most, of each other layer
_RANGE = 1.3  # multiples of the reference camera's distance, from the workspace, that are shown
_UNSEEN = 1e-4  # a change of a position in metres, or of a quaternion, that is not sent
_ROBOT = 200, 205, 215
_NO_POINTS, _NO_LINES = np.zeros((1, 3), np.float32), np.zeros((1, 2, 3), np.float32)


class Scene:
    """`on_click` gets a click's ray in the base frame, as its (3,) origin and direction."""

    def __init__(
        self, server: viser.ViserServer, cell: Cell, on_click: Callable[[Array, Array], None]
    ) -> None:
        self._server, self._cell, scene = server, cell, server.scene
        server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        # Shadows and an environment map are slow where the browser has no graphics card.
        scene.configure_default_lights(cast_shadow=False)
        scene.configure_environment_map(None)
        scene.add_light_ambient("/light", intensity=1.2)
        blank = np.zeros((_POINTS, 3))
        self._cloud = self._add_points("/cloud", blank, blank.astype(np.uint8))
        self._things = self._add_points("/things", _NO_POINTS, palette.THINGS, 0.003)
        self._chosen = self._add_points("/chosen", _NO_POINTS, palette.CHOSEN)
        self._grasp, self._path = (
            scene.add_line_segments(name, _NO_LINES, colour, thickness=0.005, visible=False)
            for name, colour in (("/grasp", palette.GRASP), ("/path", palette.PATH))
        )
        self._marks = {
            colour: scene.add_icosphere(f"/mark{k}", 0.012, colour, subdivisions=2, visible=False)
            for k, colour in enumerate((palette.CHOSEN, palette.PLACE))
        }
        self._camera = scene.add_camera_frustum(
            "/camera", 1.0, 4 / 3, scale=0.07, thickness=0.005, color=palette.MODEL, visible=False
        )
        self._handle, self._is_dragged = None, False
        if cell.stand:
            self._handle = scene.add_transform_controls(
                "/handle", 0.16, disable_rotations=True, depth_test=False
            )
            self._handle.on_update(self._on_drag)
        self._links: dict[int, viser.MeshHandle] = {}
        self._equip(cell.outfit)

        @scene.on_click()
        def _(click: viser.SceneClickEvent) -> None:
            on_click(np.array(click.ray_origin), np.array(click.ray_direction))

    def draw(self, outfit: Outfit, sight: Sight, marks: Sequence[Array]) -> None:
        """`marks` are (3,) in the base frame."""
        with self._server.atomic():
            if outfit is not self._outfit:
                self._equip(outfit)
            held = self._pose_robot(sight)
            self._draw_frame(sight)
            _show_points(self._things, sight.surroundings.obstacles)
            _show_points(self._chosen, np.vstack([sight.surroundings.touchable, *held]))
            path = sight.sketch.path
            _show_lines(self._path, np.stack([path[:-1], path[1:]], axis=1))
            _show_lines(self._grasp, sight.sketch.grasp.reshape(-1, 2, 3))
            shown = {colour: point for point, colour in palette.marked(sight, marks)}
            for colour, ball in self._marks.items():
                ball.visible, ball.position = colour in shown, shown.get(colour, ball.position)
            if self._handle and self._cell.stand and not self._is_dragged:
                self._handle.position = self._cell.stand.position

    def _add_points(
        self, name: str, points: Array, colours: Array | palette.Colour, size: float = 0.006
    ) -> viser.PointCloudHandle:
        return self._server.scene.add_point_cloud(
            name, points, colours, point_size=size, point_shading="flat", visible=False
        )

    def _equip(self, outfit: Outfit) -> None:
        self._outfit, robot, server = outfit, outfit.robot, self._server
        for link in self._links.values():
            link.remove()
        self._links = {}
        for index, link_of in enumerate(robot.links):
            if link_of.visuals:
                mesh: Any = trimesh.util.concatenate(list(map(_mesh_of, link_of.visuals)))
                self._links[index] = server.scene.add_mesh_simple(
                    f"/link{index}", mesh.vertices, mesh.faces, color=_ROBOT, flat_shading=True
                )
        self._pose_robot(Sight())
        self._middle, far = np.mean(robot.workspace, axis=0), robot.camera_distance
        self._cloud.point_size = 0.006 * far
        look_at = self._middle + far * np.array([0.22, 0.1, 0.2])
        eye = look_at + far * np.array([0.3, -1.3, 0.6])
        server.initial_camera.position, server.initial_camera.look_at = eye, look_at
        server.initial_camera.fov = np.radians(55)
        for client in server.get_clients().values():
            client.camera.position, client.camera.look_at = eye, look_at

    def _pose_robot(self, sight: Sight) -> list[Array]:
        """Returns what each hand holds, as (N, 3) points in the base frame."""
        for link in self._links.values():
            link.visible = sight.joints is not None
        if sight.joints is None:
            return []
        robot = self._outfit.robot
        frames = body_of(robot).frames(sight.joints)
        _place(list(self._links.values()), frames[list(self._links)])
        loads = zip(robot.tools, sight.surroundings.loads, strict=False)
        return [apply(frames[tool], load) for tool, load in loads]

    def _draw_frame(self, sight: Sight) -> None:
        """A frame that is not aligned has no place in this view."""
        image, pose = sight.image, sight.base_from_camera
        if not (image and image.camera) or pose is None:
            self._camera.visible = self._cloud.visible = False
            return
        width, height = image.camera.width, image.camera.height
        step = int(np.ceil(np.sqrt(width * height / _POINTS)))
        grid = (np.arange(0, height, step)[:, None] * width + np.arange(0, width, step)).ravel()
        with np.errstate(invalid="ignore"):  # What has no depth fails both tests below.
            points = sight.to_base(seen := image.points[grid])
        x, y, z = (abs(points[:, axis] - self._middle[axis]) for axis in range(3))
        reach = _RANGE * self._outfit.robot.camera_distance
        kept = np.flatnonzero((seen[:, 2] > 0) & (np.maximum(np.maximum(x, y), z) < reach))
        self._camera.visible, self._cloud.visible = True, bool(len(kept))
        if len(kept):  # Points and colours travel apart, so their number must never change.
            kept = np.resize(kept, _POINTS)
            self._cloud.points, self._cloud.colors = points[kept], colours_of(image, grid[kept])
        self._camera.fov = 2 * float(np.arctan(height / 2 / image.camera.intrinsics[1, 1]))
        self._camera.aspect = width / height
        _place([self._camera], pose[None])

    async def _on_drag(self, drag: viser.TransformControlsEvent) -> None:
        self._is_dragged = drag.phase != "end"
        if self._cell.stand and np.isfinite(drag.target.position).all():
            self._cell.stand.drag_to(drag.target.position)


def _place(nodes: Sequence[viser.SceneNodeHandle], base_from_node: Array) -> None:
    """By (N, 4, 4) poses. viser's setters are slow, so a node that stands still is left alone."""
    turns = viser.transforms.SO3.from_matrix(base_from_node[:, :3, :3]).wxyz
    for node, wxyz, position in zip(nodes, turns, base_from_node[:, :3, 3], strict=True):
        if abs(node.wxyz - wxyz).max() > _UNSEEN:
            node.wxyz = wxyz
        if abs(node.position - position).max() > _UNSEEN:
            node.position = position


def _show_points(layer: viser.PointCloudHandle, points: Array) -> None:
    layer.visible = bool(len(points))
    if len(points):
        layer.points = points[:: len(points) // _THING_POINTS + 1]


def _show_lines(layer: viser.LineSegmentsHandle, ends: Array) -> None:
    layer.visible = bool(len(ends))
    if len(ends):
        layer.points = ends


def _mesh_of(shape: Shape) -> trimesh.Trimesh:
    """In its link's frame."""
    unit: trimesh.Trimesh
    if shape.mesh:
        unit = trimesh.Trimesh(shape.mesh.vertices, shape.mesh.faces, process=False)
    elif shape.kind == "box":
        unit = trimesh.creation.box((2, 2, 2))
    elif shape.kind == "cylinder":
        unit = trimesh.creation.cylinder(1, 2, sections=24)
    else:
        unit = trimesh.creation.icosphere(2)
    vertices = apply(shape.link_from_shape, unit.vertices * shape.half_size)
    return trimesh.Trimesh(vertices, unit.faces, process=False)
