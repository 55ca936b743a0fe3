"""Our depth images against MuJoCo's renderer, and against geometry."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.transforms import compose, from_xyz_rpy, quaternion_wxyz
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.load.look import with_look
from manivid3d_description.load.model_files import read_spec, urdf_spec
from manivid3d_description.model import Mesh, Shape, box, cylinder, find_robot, sphere
from manivid3d_description.render import FAR, NEAR, pinhole, render_depth
from manivid3d_description.render.opengl import MujocoCamera, away_from_silhouettes
from manivid3d_description.solids import Figure
from manivid3d_description.urdf_export import to_urdf

ROBOT = find_robot("airbot-play")
MM = 1e-3
SIZES = [(240, 240), (161, 97), (45, 203)]
CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)


def mujoco_camera(spec, width, height, floor=0.0):
    try:
        return closing(MujocoCamera(spec, width, height, floor))
    except MissingDependencyError as error:
        pytest.skip(str(error))


def looking_at(aim, distance, rng):
    """From any yaw and roll, 15° to 60° above."""
    angles = rng.uniform((0, -150, -180), (360, -105, 180))
    rotation = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix()
    return compose(rotation, aim - distance * rotation[:, 2])


def lens(width, height, rng):
    """Off-centre, with oblong pixels."""
    intrinsics = pinhole(width, height, rng.uniform(0.8, 1.2))
    intrinsics[0, 0] *= rng.uniform(0.9, 1.1)
    intrinsics[:2, 2] += rng.uniform(-8, 8, 2)
    return intrinsics


def placed(*shapes):
    return Figure([shapes]).place(np.eye(4)[None])


def render(solids, pose, intrinsics, width, height, floor=None):
    out = np.full((height, width), np.nan, np.float32)
    return render_depth(solids, pose, intrinsics, out, floor)


def hull(points):
    """The convex mesh around some points, wound outwards."""
    found = ConvexHull(points)
    a, b, c = points[found.simplices.T]
    outwards = (np.cross(b - a, c - a) * found.equations[:, :3]).sum(axis=1) > 0
    return Mesh(points, np.where(outwards[:, None], found.simplices, found.simplices[:, ::-1]))


def assert_agreement(ours, theirs, subject):
    """On the whole images and, so that the floor cannot carry them, on their subject alone."""
    smooth = np.array([away_from_silhouettes(image) for image in theirs])
    close, subject = np.abs(np.array(ours) - theirs) <= MM, np.array(subject) > 0
    assert (smooth & subject).sum() > 1000
    assert close[smooth].mean() >= 0.99
    assert close[smooth & subject].mean() >= 0.99
    assert (np.abs(np.array(ours) - theirs) > 10 * MM).mean() < 0.005  # silhouettes too


def compare_robot(robot, spec, width, height):
    rng, images = np.random.default_rng(0), []
    figure, kinematics = Figure([link.visuals for link in robot.links]), Kinematics(robot)
    with mujoco_camera(spec, width, height) as camera:
        for _ in range(10):
            joints = np.array(robot.home) + rng.uniform(-0.5, 0.5, 7) * ([1] * 6 + [0.02])
            named = dict(zip(robot.joint_names, joints, strict=True), g2_right_joint=joints[-1])
            solids = figure.place(kinematics.forward(joints))
            view = looking_at((0.2, 0, 0.15), rng.uniform(0.6, 1.3), rng), lens(width, height, rng)
            ours, bare = (render(solids, *view, width, height, floor) for floor in (0.0, None))
            images.append((ours, camera.render(camera.scene(named, *view), ours.copy()), bare))
    assert_agreement(*zip(*images, strict=True))


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_the_robot_looks_as_in_mujoco(width, height):
    compare_robot(ROBOT, urdf_spec(ElementTree.fromstring(to_urdf(ROBOT)), Path()), width, height)


def test_the_makers_meshes_look_as_in_mujoco(airbot_reference):
    urdf = airbot_reference / "models/mjcf/manipulator/airbot_play_force/_play_force.urdf"
    robot, spec = with_look(ROBOT, urdf), read_spec(urdf)
    theirs = sum(len(mesh.userface) // 3 for mesh in spec.meshes)
    assert sum(len(s.mesh.faces) for link in robot.links for s in link.visuals) < theirs / 5
    compare_robot(robot, spec, 240, 240)


@pytest.mark.parametrize("near", [False, True], ids=["whole", "crossing-the-near-plane"])
@pytest.mark.parametrize("kind", ["box", "cylinder", "sphere", "mesh"])
def test_shapes_look_as_in_mujoco(kind, near):
    rng, images = np.random.default_rng(1), []
    width, height = SIZES[1]
    spec, shapes = mujoco.MjSpec(), []
    spec.visual.quality.numslices = spec.visual.quality.numstacks = 96
    for index in range(4):
        (a, b, c), xyz = rng.uniform(0.03, 0.1, 3), rng.uniform(-0.2, 0.2, 3)
        half = {"cylinder": (a, a, b), "sphere": (a, a, a)}.get(kind, (a, b, c))
        mesh = hull(rng.uniform(-1, 1, (60, 3))) if kind == "mesh" else None
        shapes.append(Shape(kind, half, xyz, rng.uniform(-3, 3, 3), mesh))
        geom = spec.worldbody.add_geom(pos=xyz, quat=quaternion_wxyz(shapes[-1].link_from_shape))
        geom.type, geom.size = getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"), (a, b, c)
        if mesh:
            vertices, faces = (mesh.vertices * half).ravel(), mesh.faces.ravel()
            geom.meshname = spec.add_mesh(name=f"m{index}", uservert=vertices, userface=faces).name
    solids, clipped = placed(*shapes), 0
    with mujoco_camera(spec, width, height, floor=-0.25) as camera:
        for shape in shapes * 6:
            distance = rng.uniform(1.0, 1.6) * max(shape.half_size) if near else rng.uniform(0.5, 1)
            aim = shape.xyz + rng.uniform(-0.02, 0.02, 3)
            view = looking_at(aim, distance, rng), lens(width, height, rng)
            ours, bare = (render(solids, *view, width, height, floor) for floor in (-0.25, None))
            images.append((ours, camera.render(camera.scene({}, *view), ours.copy()), bare))
            clipped += ours[ours > 0].min() < 1.01 * NEAR
    assert (clipped > 2) == near
    assert_agreement(*zip(*images, strict=True))


@pytest.mark.parametrize("distance", [0.12, 0.4, 3.0, 9.0])
def test_a_meshed_box_is_the_box(distance):
    rng, solid = np.random.default_rng(2), box((0.2, 0.1, 0.3), rpy=(0.3, 0.4, 0.5))
    meshed = replace(solid, kind="mesh", mesh=hull(CORNERS))
    shown = 0
    for _ in range(10):
        view = looking_at(np.zeros(3), distance, rng), lens(333, 250, rng), 333, 250
        exact, drawn = render(placed(solid), *view), render(placed(meshed), *view)
        assert (np.abs(exact - drawn) > 0.1 * MM).sum() <= 3
        shown += np.count_nonzero(exact)
    assert shown > 100


@pytest.mark.parametrize("side", [31, 100, 1500])
def test_no_crack_opens_where_edges_meet_on_pixel_centres(side):
    steps = np.linspace(-1, 1, 31)
    vertices = np.array([(x, y, 0) for y in steps for x in steps])
    cells = np.arange(31 * 31).reshape(31, 31)[:-1, :-1].reshape(-1, 1)
    faces = np.vstack([cells + np.array([0, 31, 1]), cells + np.array([1, 31, 32])])
    sheet = Shape("mesh", (0.3, 0.3, 1), (0, 0, 0.7), mesh=Mesh(vertices, faces))
    focal, middle = (side - 1) / 0.6 * 0.7, (side - 1) / 2
    intrinsics = np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]])
    image = render(placed(sheet), np.eye(4), intrinsics, side, side)
    np.testing.assert_allclose(image[1:-1, 1:-1], 0.7, atol=1e-5)


def test_a_small_far_sphere_is_exact():
    intrinsics, centre, radius = pinhole(64, 64, 0.004), np.array([0.001, 0, 8]), 0.01
    rays = np.insert(np.indices((64, 64))[::-1], 2, 1, axis=0).transpose(1, 2, 0)
    image = render(placed(sphere(radius, centre)), np.eye(4), intrinsics, 64, 64)
    points = (rays @ np.linalg.inv(intrinsics).T * image[..., None])[image > 0]
    assert len(points) == pytest.approx(np.pi * (intrinsics[0, 0] * radius / 8) ** 2, rel=0.02)
    np.testing.assert_allclose(np.linalg.norm(points - centre, axis=1), radius, atol=1e-5)


@pytest.mark.parametrize("x", [0.0, 0.05, 0.1], ids=["axis", "within", "on-the-wall"])
@pytest.mark.parametrize("shape", [box((0.2, 0.2, 0.2)), cylinder(0.1, 0.2)], ids=["box", "tube"])
def test_an_end_seen_square_on_is_flat(shape, x):
    image = render(placed(shape), from_xyz_rpy((x, 0, -1)), pinhole(65, 65, 0.5), 65, 65)
    area = (0.04 if shape.kind == "box" else np.pi * 0.01) * (32.5 / np.tan(0.25) / 0.9) ** 2
    assert (np.abs(image - 0.9) < 1e-5).sum() == pytest.approx(area, rel=0.07)  # whole pixels
    assert (image > 0.9 + 1e-5).sum() <= 30  # the wall, edge on


def test_nothing_is_seen_behind_beyond_or_from_inside():
    inside, hidden = (box((1, 1, 1)), sphere(1), cylinder(1, 1)), (-1, FAR + 1)
    shapes = [*inside, *(sphere(0.5, (0, 0, z)) for z in hidden)]
    shapes += [Shape("mesh", (0.5, 0.5, 0.5), (0, 0, z), mesh=hull(CORNERS)) for z in (0, *hidden)]
    assert not render(placed(*shapes), np.eye(4), pinhole(40, 30, 1), 40, 30, floor=2.0).any()


@pytest.mark.parametrize(("width", "height"), [(1, 1), (7, 3), (8, 1), (9, 2), (23, 17)])
@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_any_image_is_a_crop_of_a_larger_one_and_nothing_else_is_written(width, height, step):
    gem = Shape("mesh", (0.2, 0.2, 0.1), (-0.1, -0.1, 0.5), mesh=hull(CORNERS))
    solids = placed(gem, sphere(0.1, (0, -0.1, 0.45)))
    view = from_xyz_rpy((0, 0, 0), (0.1, 0.2, 0.3)), pinhole(32, 32, 1)
    memory = np.full((3, height, width * step), -1, np.float32)
    render_depth(solids, *view, memory[1, :, ::step])
    np.testing.assert_allclose(
        memory[1, :, ::step], render(solids, *view, 32, 32)[:height, :width], atol=1e-5
    )
    assert (memory == -1).sum() == memory.size - width * height


def test_meshes_follow_worlds_scales_and_masks():
    solid = box((0.2, 0.1, 0.3), (0.1, 0, 0))
    poses, scales = from_xyz_rpy([[(0, 0, 1), (0, 0, 2)]] * 2), np.array([[1, 1], [1, 1.5]])
    view = np.eye(4), pinhole(60, 60, 0.5), 60, 60
    images = [
        render(
            Figure([[sphere(0.2)], [shape]]).place(poses, scales).only([False, True]).world(1),
            *view,
        )
        for shape in (solid, replace(solid, kind="mesh", mesh=hull(CORNERS)))
    ]
    assert images[0][images[0] > 0].min() == pytest.approx(2 - 1.5 * 0.15)
    np.testing.assert_allclose(*images, atol=1e-5)


def test_a_batch_of_worlds_is_refused():
    batch = Figure([[sphere(1)]]).place(np.tile(np.eye(4), (2, 1, 1, 1)))
    with pytest.raises(InputError, match=r"one world's .* \(2, 1, 4, 4\)"):
        render(batch, np.eye(4), pinhole(8, 8, 1), 8, 8)
