"""PCD and PLY, against Open3D and against files laid out by hand."""

import codecs
import struct

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_perception.readers import read_cloud
from manivid3d_perception.readers.ply import write_ply

POINTS = np.array([[0.25, -0.5, 1], [np.nan] * 3, [-0.125, 0.001, 0.75], [0, 0.5, 2]], np.float32)
ROWS = "0.25 -0.5 1\nnan nan nan\n-0.125 1e-3 0.75\n0 0.5 2\n"
TEXT = {
    "pcd": "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    "WIDTH 2\nHEIGHT 2\nVIEWPOINT 1 2 3 0 1 0 0\nPOINTS 4\nDATA ascii\n" + ROWS,
    "ply": "ply\nformat ascii 1.0\ncomment before end_header, by José\nelement vertex 4\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n" + ROWS,
}


@pytest.fixture(scope="module")
def o3d():
    return pytest.importorskip("open3d")


@pytest.fixture
def read(tmp_path):
    def read(suffix, data):
        path = tmp_path / f"cloud.{suffix}"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return read_cloud(path)

    return read


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.pcd", {}),
        ("a.pcd", {"compressed": True}),
        ("a.pcd", {"write_ascii": True}),
        ("a.ply", {}),
        ("a.ply", {"write_ascii": True}),
    ],
)
def test_reads_what_open3d_writes(o3d, tmp_path, name, options):
    points = np.random.default_rng(0).uniform(0.1, 1, (2000, 3)).round(2)
    points[500:1500] = points[0]  # long, overlapping repeats for LZF
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    cloud.colors = cloud.normals = o3d.utility.Vector3dVector(points[::-1].copy())
    assert o3d.io.write_point_cloud(str(tmp_path / name), cloud, **options)
    np.testing.assert_allclose(read_cloud(tmp_path / name), points, atol=1e-6)


@pytest.mark.parametrize("write_ascii", [False, True])
def test_a_mesh_is_read_as_its_vertices(o3d, tmp_path, write_ascii):
    mesh = o3d.geometry.TriangleMesh.create_sphere(0.1, 5).translate((0, 0, 1))
    assert o3d.io.write_triangle_mesh(str(tmp_path / "a.ply"), mesh, write_ascii=write_ascii)
    np.testing.assert_allclose(read_cloud(tmp_path / "a.ply"), mesh.vertices, atol=1e-5)


def test_open3d_reads_what_we_write(o3d, tmp_path):
    path = tmp_path / "new" / "a.ply"
    write_ply(path, np.asfortranarray(POINTS, np.float64))
    np.testing.assert_array_equal(o3d.io.read_point_cloud(str(path)).points, POINTS)


@pytest.mark.parametrize(
    "name", ["milk_cartoon_all_small_clorox.pcd", "table_scene_mug_stereo_textured.pcd"]
)
def test_real_clouds_match_open3d(o3d, reference_data, name):
    path = reference_data / "depth" / "tabletop" / name
    np.testing.assert_array_equal(read_cloud(path), o3d.io.read_point_cloud(str(path)).points)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_fields_in_any_order_width_and_count(read, encoding):
    layout = [("pad", "u1", 3), ("z", "<f8"), ("normal", "<f4", 2), ("x", "<f4"), ("y", "<f8")]
    records = np.ones(4, layout)
    records["x"], records["y"], records["z"] = POINTS.T
    header = "FIELDS _ z normal x y\nSIZE 1 8 4 4 8\nTYPE U F F F F\nCOUNT 3 1 2 1 1\nWIDTH 4\n"
    plain = b"".join(records[name].tobytes() for name in records.dtype.names)
    packed = b"".join(bytes([0, byte]) for byte in plain)
    body = {
        "ascii": "".join(f"1 1 1 {z} 1 1 {x} {y}\n" for x, y, z in POINTS).encode(),
        "binary": records.tobytes() + bytes(100),  # PCL's padding
        "binary_compressed": struct.pack("<II", len(packed), len(plain)) + packed + bytes(100),
    }[encoding]
    cloud = read("pcd", f"{header}DATA {encoding}\n".encode() + body)
    np.testing.assert_array_equal(cloud, POINTS)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_a_pcd_without_points(read, encoding):
    header = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 0\nDATA {encoding}\n"
    assert read("pcd", header).shape == (0, 3)


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("ascii", ""), ("binary_little_endian", "<"), ("binary_big_endian", ">")],
)
def test_ply_lists_and_other_elements_are_skipped(read, encoding, order):
    def row(codes, *values):
        if encoding == "ascii":
            return " ".join(map(str, values)).encode() + b"\n"
        return struct.pack(order + codes, *values)

    data = (
        f"ply\nformat {encoding} 1.0\nelement camera 1\nproperty short id\n"
        "element face 2\nproperty list uchar int corners\nelement vertex 4\nproperty double z\n"
        "property list ushort float bins\nproperty uchar red\nproperty float32 y\n"
        "property float x\nelement edge 1\nproperty int a\nend_header\n"
    ).encode()
    varies = encoding == "ascii"  # trimesh needs a binary element's lists to be of one length
    data += row("h", 7) + row("B3i", 3, 0, 1, 2) + row("B3i", 3 + varies, *range(3 + varies))
    for i, (x, y, z) in enumerate(POINTS):
        bins = i if varies else 2
        data += row(f"dH{bins}fBff", z, bins, *[9] * bins, 255, y, x)
    np.testing.assert_array_equal(read("ply", data + row("i", 1)), POINTS)
    for length in range(len(data) - 3):
        with pytest.raises(InputError):
            read("ply", data[:length])


def test_integer_clouds_default_to_millimetres(read):
    header = "FIELDS x y z\nSIZE 2 2 2\nTYPE I I I\nPOINTS 1\nDATA "
    for body in (b"ascii\n-100 0 800\n", b"binary\n" + struct.pack("<3h", -100, 0, 800)):
        np.testing.assert_allclose(read("pcd", header.encode() + body), [[-0.1, 0, 0.8]])


@pytest.mark.parametrize("suffix", TEXT)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", " \t").replace("\n", " \n\n"),
        lambda text: text.rstrip().upper(),
        lambda text: text.encode("cp1252"),
        lambda text: text + "# the end\n",
    ],
)
def test_text_as_editors_save_it(read, suffix, save):
    np.testing.assert_array_equal(read(suffix.upper(), save(TEXT[suffix])), POINTS)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "expected"),
    [
        ("pcd", "FIELDS x y z", "FIELDS x y range", "one x, one y and one z"),
        ("pcd", "POINTS 4", "POINTS 3", "POINTS equal to WIDTH times HEIGHT"),
        ("pcd", "WIDTH 2", "WIDTH -2", "WIDTH must be a whole number"),
        ("pcd", "SIZE 4 4 4", "SIZE 4 4", "3 entries"),
        ("pcd", "SIZE 4 4 4", "SIZE 4 4 3", "'F3'"),
        ("pcd", "COUNT 1 1 1", "COUNT 1 2 1", "COUNT of 1"),
        ("pcd", "TYPE F F F", "TYPE I I I", "declared as integers"),
        ("pcd", "ascii", "asci", "did you mean 'ascii'"),
        ("pcd", "0.25", "0,25", "'0,25'"),
        ("pcd", "0 0.5 2\n", "0 0.5 2\n0 0 1\n", "promises 4 points, and it has 5"),
        ("ply", "0 0.5 2\n", "0 0.5", "each row needs 3 numbers"),
        ("ply", "float z\n", "float z\nproperty float w\n", "promises 4 numbers a point"),
        ("ply", "float y", "real y", "'property real y'"),
        ("ply", "vertex", "point", "element vertex"),
        ("ply", "format ascii 1.0\n", "", "out of place"),
    ],
)
def test_a_faulty_file_is_refused_by_cause(read, suffix, old, new, expected):
    with pytest.raises(InputError, match=expected):
        read(suffix, TEXT[suffix].replace(old, new))


def test_binary_data_copied_as_text_is_refused(read, tmp_path):
    write_ply(tmp_path / "a.ply", np.frombuffer(b"\n\0\x80\x3f" * 12, "<f4").reshape(4, 3))
    with pytest.raises(InputError, match="promises 48 bytes of data, and it has 60"):
        read("ply", (tmp_path / "a.ply").read_bytes().replace(b"\n", b"\r\n"))


def test_faces_of_any_size_may_follow_binary_vertices(read):
    header = TEXT["ply"].removesuffix("end_header\n" + ROWS)
    header += "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
    faces = struct.pack("<B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 3)
    data = header.replace("ascii", "binary_little_endian").encode() + POINTS.tobytes() + faces
    np.testing.assert_array_equal(read("ply", data), POINTS)


@pytest.mark.parametrize(
    "packed",
    [
        b"\x03ab",
        b"\x04abcde",
        b"\x00a",
        b"\x00a\x20",
        b"\x00a\xe0\x00",
        b"\x00a\x20\x01",
        b"\x00a\x40\x00",
    ],
)
def test_compressed_data_stays_inside_its_buffers(read, packed):
    header = b"FIELDS x y z _\nSIZE 1 1 1 1\nTYPE U U U U\nPOINTS 1\nDATA binary_compressed\n"
    with pytest.raises(InputError, match="damaged"):
        read("pcd", header + struct.pack("<II", len(packed), 4) + packed)


def view(rows=slice(None), columns=slice(None)):
    """The optical cloud of a level camera with a 90 degree lens, 0.4 m above a floor."""
    down, right = np.mgrid[-0.6:0.6:60j, -1:1:100j][:, rows, columns]
    depth = 0.4 / np.maximum(down, 0.2)
    return np.stack([right * depth, down * depth, depth], -1).reshape(-1, 3)


@pytest.mark.parametrize(
    "optical",
    [view(), view(rows=slice(50, None)), view(slice(30), slice(70, None)), view()[[0, 70, 5000]]],
    ids=["whole", "floor-only", "corner-only", "three-points"],
)
@pytest.mark.parametrize(
    "stored",
    [
        lambda right, down, ahead: (right, down, ahead),
        lambda right, down, ahead: (right, -down, -ahead),
        lambda right, down, ahead: (ahead, -right, -down),
        lambda right, down, ahead: (right, ahead, -down),
    ],
    ids=["optical", "realsense-viewer", "zed-x-forward", "zed-y-forward"],
)
def test_other_axes_are_turned_to_optical(tmp_path, optical, stored):
    invalid = [[0, 0, 0], [np.nan] * 3] * 5000
    write_ply(tmp_path / "a.ply", np.r_[np.stack(stored(*optical.T), 1), invalid])
    np.testing.assert_allclose(read_cloud(tmp_path / "a.ply"), np.r_[optical, invalid], atol=1e-6)


@pytest.mark.parametrize("nearest", [-0.8, 0.25], ids=["around-the-base", "ahead-of-the-base"])
def test_a_cloud_in_the_robots_frame_is_refused(tmp_path, nearest):
    rng = np.random.default_rng(0)
    table = rng.uniform([nearest, -0.4, -0.003], [0.8, 0.4, 0.003], (3000, 3))
    box = rng.uniform([0.4, 0, 0], [0.5, 0.1, 0.2], (1000, 3))
    write_ply(tmp_path / "a.ply", np.r_[table, box])
    with pytest.raises(InputError, match="camera's own frame, not the world's"):
        read_cloud(tmp_path / "a.ply")
