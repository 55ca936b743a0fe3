"""Depth images, scales and refusals common to every format."""

import io
import struct
import zlib

import numpy as np
import OpenEXR
import pytest
from PIL import Image

from manivid3d_core.errors import InputError
from manivid3d_perception.readers import read_cloud
from manivid3d_perception.readers.camera import read_camera
from manivid3d_perception.readers.ply import write_ply

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COUNTS = np.random.default_rng(0).integers(400, 1500, (6, 8)).astype(np.uint16)
COUNTS[0, 0] = 0
V, U = np.indices(COUNTS.shape)
CLOUD = np.stack([(U - 3.5) / 10, (V - 2.5) / 12, U * 0 + 1], -1) * COUNTS[..., None] / 1000
POINTS = CLOUD.reshape(-1, 3)
METRES = (COUNTS / 1000).astype(np.float32)
COLOURS = np.random.default_rng(1).uniform(0, 1, CLOUD.shape)
RECORDS = np.rec.fromarrays([COUNTS, *CLOUD.transpose(2, 0, 1)[::-1]], names="rgb,Z,Y,X")


@pytest.fixture
def camera(tmp_path):
    path = tmp_path / "camera.yaml"
    path.write_text("width: 8\nheight: 6\nk: [10, 0, 3.5, 0, 12, 2.5, 0, 0, 1]\n")
    return path


def saved(path, array):
    if path.suffix == ".exr":
        channels = array if isinstance(array, dict) else {"Z": array.astype(np.float32)}
        OpenEXR.File({}, {name: c.copy() for name, c in channels.items()}).write(str(path))
        return path
    with path.open("wb") as file:
        if path.suffix.lower() == ".png":
            Image.fromarray(array).save(file, "png")
        elif path.suffix in (".tif", ".tiff"):
            packing = "tiff_lzw" if path.suffix == ".tif" else None
            Image.fromarray(array).save(file, "tiff", compression=packing)
        else:
            np.save(file, array)
    return path


def refusal(path, *arguments):
    with pytest.raises(InputError) as caught:
        read_cloud(path, *arguments)
    assert str(path) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "array", "scale"),
    [
        ("a.png", COUNTS, None),
        ("A.PNG", COUNTS * 10, 1e-4),
        ("a.npy", COUNTS, None),
        ("a.npy", COUNTS.astype(">i4")[..., None], None),
        ("a.npy", COUNTS / 1000, None),
        ("a.npy", np.asfortranarray(COUNTS, np.float32), 1e-3),
        ("a.npy", CLOUD, None),
        ("a.npy", np.asfortranarray(CLOUD), None),
        ("A.NPY", POINTS * 100, 0.01),
        ("a.tiff", COUNTS, None),
        ("a.tiff", COUNTS.astype(">u2"), None),
        ("a.tif", COUNTS.astype(np.int32), None),
        ("a.tif", METRES, None),
        ("a.exr", {"Y": METRES}, None),
        ("a.exr", {"Z": COUNTS.astype(np.uint32)}, None),
        ("a.exr", {"R": METRES, "G": METRES, "B": METRES, "A": METRES * 0 + 1}, None),
        ("a.exr", {"R": METRES, "G": METRES * 0, "B": METRES * 0}, None),
        ("a.exr", {"View.Combined.R": METRES + 1, "View.Depth.Z": METRES}, None),
        ("a.exr", dict(zip("XYZ", CLOUD.astype("f4").transpose(2, 0, 1), strict=True)), None),
        ("a.npy", METRES[None], None),
        ("a.npy", np.dstack([METRES] * 3), None),
        ("a.npy", np.dstack([COLOURS, METRES]), None),
        ("a.npy", np.dstack([CLOUD, METRES * np.nan]), None),  # a ZED packs colour in a float
        ("a.npy", np.dstack([CLOUD, COLOURS]), None),
        ("a.npy", np.dstack([(COLOURS * 255).round(), CLOUD]), None),
        *[("a.npy", np.c_[POINTS, np.full((48, extra), 255)], None) for extra in (1, 3, 4, 6)],
        ("a.npy", RECORDS, None),
    ],
)
def test_every_layout_gives_the_same_cloud(tmp_path, camera, name, array, scale):
    cloud = read_cloud(saved(tmp_path / name, array), camera, scale)
    assert cloud.dtype == np.float32
    assert cloud.T.flags.c_contiguous
    np.testing.assert_allclose(cloud, POINTS, atol=1e-6)


def test_real_depth_images_match_open3d(reference_data):
    o3d = pytest.importorskip("open3d")
    for folder, scale in [("xarm", 1e-3), ("shelf", 1e-4)]:
        [info] = (reference_data / "depth" / folder).glob("*.yaml")
        camera = read_camera(info)
        pinhole = o3d.camera.PinholeCameraIntrinsic(camera.width, camera.height, camera.intrinsics)
        paths = sorted(info.parent.glob("*.png"))
        assert paths
        for path in paths:
            truth = o3d.geometry.PointCloud.create_from_depth_image(
                o3d.io.read_image(str(path)), pinhole, depth_scale=1 / scale
            )
            cloud = read_cloud(path, info, scale)
            assert len(cloud) == camera.width * camera.height
            np.testing.assert_allclose(cloud[cloud[:, 2] > 0], truth.points, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("points", [np.empty((0, 3)), np.full((4, 3), np.nan), np.zeros((4, 3))])
def test_a_cloud_without_valid_points_is_returned(tmp_path, points):
    write_ply(tmp_path / "a.ply", points)
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.ply"), points)
    np.testing.assert_array_equal(read_cloud(saved(tmp_path / "a.npy", points)), points)


def test_infinite_depth_is_invalid_and_does_not_move_the_median(tmp_path, camera):
    depth = COUNTS / 1000
    depth[:2], depth[2:5] = -np.inf, np.inf
    cloud = read_cloud(saved(tmp_path / "a.npy", depth), camera)
    assert np.isnan(cloud[:40]).all()
    np.testing.assert_allclose(cloud[40:], POINTS[40:], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "array", "scale", "expected"),
    [
        ("a.png", COUNTS.astype(np.uint8), None, "8-bit or colour"),
        ("a.png", np.zeros((6, 8, 3), np.uint8), None, "8-bit or colour"),
        ("a.png", COUNTS[:4], None, "8x4, but the camera info is for 8x6"),
        ("a.npy", np.zeros((6, 8, 3), np.uint8), None, "holds uint8"),
        ("a.npy", np.array([{}]), None, "holds object"),
        ("a.npy", np.ones((2, 6, 8)), None, "shape (2, 6, 8)"),
        ("a.npy", np.float32(1), None, "shape ()"),
        ("a.npy", np.full((6, 8), 800.0), None, "median depth is 800 m"),
        ("a.npy", POINTS * 1000, None, "--depth-scale 0.001 (millimetres)"),
        ("a.npy", POINTS, 0.001, "--depth-scale 1 (metres)"),
        ("a.npy", POINTS * 1e7, None, "--depth-scale 1e-07"),
        ("a.npy", POINTS, 1e308, "outside the plausible"),
        ("a.npy", COUNTS / -1000, None, "100% of the points lie behind"),
        ("a.jpg", POINTS, None, "unknown file type '.jpg'"),
        ("a.tiff", COUNTS.astype(np.uint8), None, "8-bit or colour"),
        ("a.npy", COLOURS, None, "a colour picture"),
        ("a.npy", np.zeros(4, [("x", "f4"), ("y", "f4")]), None, "one x, one y and one z"),
        ("a.exr", {"R": METRES, "G": METRES * 2, "B": METRES}, None, "channels (B, G, R)"),
        ("a.pcd", POINTS, None, "not a PCD file"),
        ("a.ply", POINTS, None, "not a PLY file"),
        *[("a.png", COUNTS, scale, "positive and finite") for scale in (0, -1, np.nan, np.inf)],
    ],
)
def test_a_refusal_names_the_cause(tmp_path, camera, name, array, scale, expected):
    assert expected in refusal(saved(tmp_path / name, array), camera, scale)


def test_a_cloud_may_have_a_point_in_each_column(tmp_path):
    points = np.tile(POINTS, (10, 1))
    np.testing.assert_allclose(read_cloud(saved(tmp_path / "a.npy", points.T)), points, atol=1e-6)


def test_a_renderers_background_is_no_depth(tmp_path, camera):
    cloud = read_cloud(saved(tmp_path / "a.exr", np.where(V < 4, 1e10, METRES)), camera)
    assert np.isnan(cloud[:32]).all()
    np.testing.assert_allclose(cloud[32:], POINTS[32:], atol=1e-6)


def test_a_depth_image_needs_intrinsics(tmp_path):
    assert "--camera-info" in refusal(saved(tmp_path / "a.png", COUNTS))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "EXR", "NPY", "PCD", "PLY"])
def test_missing_empty_and_foreign_files(tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    assert "No such file" in refusal(path)
    path.touch()
    assert "is empty" in refusal(path)
    path.write_text("<html>\n404\n</html>\n")
    assert f" {kind} file" in refusal(path)


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    png = bytearray(saved(tmp_path / "a.png", COUNTS).read_bytes())
    png[16:24] = struct.pack(">II", 10**5, 10**5)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    npy = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**10, 3)}
    np.lib.format.write_array_header_1_0(npy, header)
    exr = bytearray(saved(tmp_path / "a.exr", METRES).read_bytes())
    window = exr.index(b"dataWindow") + 21
    exr[window : window + 16] = struct.pack("<4i", 0, 0, 10**5 - 1, 10**5 - 1)
    tiff = saved(tmp_path / "a.tiff", COUNTS).read_bytes()
    for tag, size in [(256, 8), (257, 6)]:
        tiff = tiff.replace(*(struct.pack("<HHII", tag, 4, 1, n) for n in (size, 10**5)))
    for name, data in {
        "a.exr": exr + bytes(10**5),
        "a.tiff": tiff,
        "a.png": png,
        "a.npy": npy.getvalue(),
        "a.pcd": b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 10000000000\nDATA binary\n",
        "a.ply": b"ply\nformat ascii 1.0\nelement vertex 10000000000\nend_header\n",
    }.items():
        (tmp_path / name).write_bytes(data)
        assert "10,000,000,000 points; the limit" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.png", None),
        ("a.npy", None),
        ("a.tiff", None),
        ("a.exr", None),
        ("a.pcd", {}),
        ("a.pcd", {"compressed": True}),
        ("a.pcd", {"write_ascii": True}),
        ("a.ply", {}),
        ("a.ply", {"write_ascii": True}),
    ],
)
def test_damage_gives_a_cloud_or_a_message(tmp_path, camera, name, options):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if options is None:
        saved(path, COUNTS)
    else:
        o3d = pytest.importorskip("open3d")
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(POINTS))
        assert o3d.io.write_point_cloud(str(path), cloud, **options)
    data = path.read_bytes()
    for length in rng.integers(0, len(data) - 12, 100):  # a last number cut short is still a number
        path.write_bytes(data[:length])
        assert refusal(path, camera)
    for _ in range(300):
        damaged = np.frombuffer(data, np.uint8).copy()
        where = rng.integers(0, rng.choice([min(200, len(data)), len(data)]), rng.integers(1, 4))
        damaged[where] = rng.choice([rng.integers(256), *b"09 -\n"])
        path.write_bytes(damaged.tobytes())
        try:
            cloud = read_cloud(path, camera)
        except InputError as error:
            assert str(path) in str(error)
        else:
            assert (cloud.shape, cloud.dtype) == (POINTS.shape, np.float32)
