"""Camera files as other programs write them. Each must give the same points."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image

from manivid3d_core.errors import InputError
from manivid3d_perception.readers import read_frame
from manivid3d_perception.readers.camera import read_camera

K = np.array([[60, 0, 31.5], [0, 62, 24], [0, 0, 1]])
D = [-0.2, 0.05, 0.001, -0.002, 0.01]
FLAT = K.ravel().tolist()
SIZE = {"width": 64, "height": 48}
PINHOLE = {"fx": 60, "fy": 62, "cx": 31.5, "cy": 24}
NAMED = dict(zip(["k1", "k2", "p1", "p2", "k3"], D, strict=True))
COLOUR = {"fx": 90, "fy": 90, "cx": 64, "cy": 36}
REALSENSE = {**SIZE, "fx": 60, "fy": 62, "ppx": 31.5, "ppy": 24}
ROWS = "60 0 31.5\n0 62 24\n0 0 1\n"
VIEWER_METADATA = (
    "Frame Info: \nType,Depth\nFormat,Z16\nFrame Number,81\nTimestamp (ms),1700000000.25\n"
    "Resolution x,64\nResolution y,48\nBytes per pixel,2\n\nIntrinsic:,\nFx,60.000000\n"
    "Fy,62.000000\nPPx,31.500000\nPPy,24.000000\nDistorsion,Brown Conrady\n"
)
VIEWER_CALIBRATION = {
    "baseline": "-50.0",
    "intrinsic_left.x.x": "0.5",
    "world2left_rot.x.x": "1",
    **{f"rectified.0.{key}": str(2 * value) for key, value in REALSENSE.items()},
    **{f"rectified.1.{key}": str(value) for key, value in REALSENSE.items()},
    **{f"rectified.10.{key}": "0" for key in REALSENSE},
}
ECHO = f"header:\n  frame_id: depth\nheight: 48\nwidth: 64\nk: {FLAT}\n---\n"


@pytest.fixture
def read(tmp_path):
    def read(name, content, depth=np.full((48, 64), 1000, np.uint16), image="a.npy", **options):  # noqa: B008
        path = tmp_path / name
        if name.endswith(".npz"):
            np.savez(path, **content)
        elif name.endswith(".npy"):
            np.save(path, content)
        elif content is not None:
            dump = yaml.dump if name.endswith(".yaml") else lambda v: json.dumps(v, indent="\t")
            path.write_text(content if isinstance(content, str) else dump(content))
        np.save(tmp_path / image, depth)
        return read_frame(tmp_path / image, path, **options)

    return read


def assert_camera(frame, distortion=()):
    cloud, camera = frame
    np.testing.assert_allclose(camera.intrinsics, K)
    np.testing.assert_allclose(np.trim_zeros(np.array(camera.distortion), "b"), distortion)
    np.testing.assert_allclose(cloud[:, 2], 1, rtol=1e-6)


PINHOLES = {
    "lost.yaml": "A message was lost!!!\n\ttotal count change:1\n\ttotal count: 1---\n" + ECHO,
    "echo.txt": ECHO * 20,
    "only_p.yaml": {**SIZE, "k": [0] * 9, "d": [], "p": np.c_[K, [0, 0, 0]].ravel().tolist()},
    "open3d.json": {**SIZE, "intrinsic_matrix": K.T.ravel().tolist()},
    "realsense.json": {**REALSENSE, "model": "distortion.none", "coeffs": [0] * 5},
    "device.json": {**PINHOLE, "model": "D435", "fisheye": False, "skew": 0, "decimation": 1},
    "metadata.csv": VIEWER_METADATA,
    "viewer.json": VIEWER_CALIBRATION,
    "bop.json": {str(n): {"cam_K": FLAT, "depth_scale": 1.0, "cam_t_w2c": [n] * 3} for n in (0, 1)},
    "nested.yaml": {
        "board": {"width": 9, "height": 6, "unit": "cm", "scale": 0.005},
        "rig": {"camera": {"K": K.tolist()}},
    },
    "pairs.json": {"focal_length": [60, 62], "principal_point": {"x": 31.5, "y": 24}},
    "shape.yaml": {"K": K.tolist(), "image_size": (48, 64)},
    "sizes.json": {"color": {**COLOUR, "resolution": "128x72"}, "depth": {**PINHOLE, **SIZE}},
    "centres.yaml": {f"{key}_depth": PINHOLE[key] for key in PINHOLE} | {"rgb": COLOUR},
    "rectified.yaml": {"K": FLAT, "D": D, "rectified": True},
    "K.txt": ROWS,
    "title.txt": "Depth camera 2\n# in pixels\n" + ROWS,
    "printed.txt": str(K),
    "repr.txt": "K = np." + repr(K),
    "matlab.txt": "[60,0,31.5;0,62,24;0,0,1]",
    "K.csv": ROWS.replace(" ", ","),
    "german.csv": ROWS.replace(" ", ";").replace(".", ","),
    "columns.csv": "width,height,fx,fy,cx,cy\n64,48,60,62,31.5,24\n",
    "german_columns.csv": "Name;Image Width;Image Height;fx;fy;cx;cy\nleft;64;48;60;62;31,5;24\n",
    "pasted.yaml": "```yaml\r%YAML:1.0\r" + ECHO.replace("\n", "\r").replace(" ", "\xa0") + "```",
    "one_line.txt": "fx=60, fy=62, cx = 31.5 cy=24",
    "german_names.csv": "fx;60\nfy;62\ncx;31,5\ncy;24\n",
    "scannet.txt": "60 0 31.5 0\n0 62 24 0\n0 0 1 0\n0 0 0 1\n",
    "K.json": K.tolist(),
    "K.npy": K,
    "P.npy": np.c_[K, [-3, 0, 0]],
    "K.npz": {"arr_0": K},
}
LENSES = {
    **{
        f"{key}.yaml": {"camera_matrix": FLAT, key: D}
        for key in ("dist_coeffs", "dist_coeff", "distCoeffs", "distortion", "D", "coeffs")
    },
    "old_opencv.yml": "%YAML:1.0\ncameraMatrix: !!opencv-matrix\n  rows: 3\n  cols: 3\n  dt: d\n"
    f"  data: {FLAT}\ndistCoeffs: {D}\nfisheye_model: 0\n",
    "named.json": PINHOLE | NAMED,
    "section.yaml": {"intrinsics": PINHOLE, "distortion": {"model": "radtan", **NAMED}},
    "realsense.json": {**REALSENSE, "model": "distortion.brown_conrady", "coeffs": D},
    "kalibr.yaml": {
        "cam0": {
            "camera_model": "pinhole",
            "intrinsics": [60, 62, 31.5, 24],
            "distortion_model": "radtan",
            "distortion_coeffs": D,
            "resolution": [64, 48],
        }
    },
    "transforms.json": {
        **{"fl_x": 60, "fl_y": 62, "cx": 31.5, "cy": 24, "w": 64, "h": 48, **NAMED},
        **{"camera_model": "OPENCV", "aabb_scale": 16, "frames": [{"file_path": "a.png"}]},
    },
    "orbbec.json": {
        "depthIntrinsic": PINHOLE | SIZE,
        "depthDistortion": {**NAMED, "k4": 0, "k5": 0, "k6": 0},
        "rgbIntrinsic": {**COLOUR, "width": 128, "height": 72},
        "rgbDistortion": {"k1": 0.3},
        "isMirrored": False,
    },
    "orb_slam.yaml": {f"Camera.{key}": value for key, value in (PINHOLE | NAMED | SIZE).items()},
    "matlab.json": {
        "IntrinsicMatrix": K.T.tolist(),
        "RadialDistortion": [D[0], D[1], D[4]],
        "TangentialDistortion": D[2:4],
    },
    "ost.txt": f"[image]\n\nwidth\n64\n\nheight\n48\n\n[narrow_stereo]\n\ncamera matrix\n{ROWS}\n"
    f"distortion\n{' '.join(map(str, D))}\n",
    "camera.conf": "[LEFT_CAM]\n" + "".join(f"{k}={v}\n" for k, v in (PINHOLE | NAMED).items()),
    "calibration.npz": {"mtx": K, "dist": [D], "rvecs": np.zeros((4, 3, 1))},
}


@pytest.mark.parametrize("name", PINHOLES)
def test_each_layout_gives_the_pinhole(read, name):
    assert_camera(read(name, PINHOLES[name]))


@pytest.mark.parametrize("name", LENSES)
def test_each_layout_gives_the_distortion(read, name):
    assert_camera(read(name, LENSES[name]), D)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_reads_what_opencv_writes(read, tmp_path, suffix):
    cv2 = pytest.importorskip("cv2")
    file = cv2.FileStorage(str(tmp_path / f"c.{suffix}"), cv2.FILE_STORAGE_WRITE)
    file.write("image_width", 64)
    file.write("image_height", 48)
    file.writeComment("flags: +fix_k4")
    file.write("camera_matrix", K)
    file.write("distortion_coefficients", np.array(D)[:, None])
    file.release()
    assert_camera(read(f"c.{suffix}", None), D)


def test_reads_what_open3d_writes(read, tmp_path):
    o3d = pytest.importorskip("open3d")
    parameters = o3d.camera.PinholeCameraParameters()
    parameters.intrinsic = o3d.camera.PinholeCameraIntrinsic(64, 48, K)
    parameters.extrinsic = np.eye(4)
    assert o3d.io.write_pinhole_camera_parameters(str(tmp_path / "c.json"), parameters)
    assert_camera(read("c.json", None))


@pytest.mark.parametrize("model", ["brown_conrady", "inverse_brown_conrady"])
def test_realsense_lenses_agree_with_the_sdk(read, model):
    rs = pytest.importorskip("pyrealsense2")
    lens = rs.intrinsics()
    values = {**REALSENSE, "coeffs": [-0.056, 0.066, -0.0007, 0.0017, -0.021]}
    for key, value in {**values, "model": getattr(rs.distortion, model)}.items():
        setattr(lens, key, value)
    cloud, _ = read("c.json", {**values, "model": str(lens.model)})
    truth = [rs.rs2_deproject_pixel_to_point(lens, [u, v], 1) for v, u in np.ndindex(48, 64)]
    np.testing.assert_allclose(cloud, truth, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "pinhole", "p1"),
    [
        ((640, 576), (512, 512, 319.5, 331.5), 0.002),
        ((320, 288), (256, 256, 159.5, 165.5), 0.002),
        ((1280, 720), (640, 600, 639.5, 359.5), 0),
    ],
)
def test_a_kinects_factory_calibration_suits_each_mode(read, size, pinhole, p1):
    def sensor(width, height, numbers):
        lens = {"ModelType": "CALIBRATION_LensDistortionModelBrownConrady"}
        lens["ModelParameters"] = numbers
        return {"Intrinsics": lens, "SensorWidth": width, "SensorHeight": height}

    depth = sensor(1024, 1024, [0.5] * 4 + [0.1, 0.02, 0.003, 0.4, 0.05, 0.006, 0, 0, 0, 0.002])
    colour = sensor(4096, 3072, [0.5, 0.5, 0.5, 0.625] + [0] * 10)
    content = {"CalibrationInformation": {"Cameras": [depth, colour]}}
    _, camera = read("c.json", content, np.ones(size[::-1]))
    assert tuple(camera.intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]]) == pinhole
    assert camera.distortion == ((0.1, 0.02, p1, 0, 0.003, 0.4, 0.05, 0.006) if p1 else (0,) * 8)


@pytest.mark.parametrize(
    ("entry", "counts"),
    [
        ({"depth_scale": 0.00025}, 4000),  # RealSense
        ({"depth_scale": 4000.0}, 4000),  # Open3D
        ({"depth_scale": 0.1}, 10000),  # BOP
        ({"DepthMapFactor": 5000}, 5000),
        ({"depth": {"scale": 0.0001, "unit": "m"}}, 10000),
        ({"depth_units": "cm"}, 100),
    ],
)
def test_the_files_depth_scale_applies(read, entry, counts):
    raw = np.full((48, 64), counts, np.uint16)
    for depth in (raw, raw.astype(float), raw / counts):
        assert_camera(read("c.json", PINHOLE | entry, depth))
    assert_camera(read("c.json", PINHOLE | entry, raw * 0 + 500, depth_scale=0.002))


def test_a_numbered_image_takes_its_own_entry(read):
    scene = {"0": {"cam_K": (K * [[2], [2], [1]]).tolist()}, "12": {"cam_K": FLAT}}
    assert_camera(read("scene_camera.json", scene, image="000012.npy"))


def test_rectified_chooses_p(read, tmp_path):
    content = {"K": [70, 0, 30, 0, 70, 25, 0, 0, 1], "D": D, "P": np.c_[K, [0, 0, 0]].tolist()}
    assert_camera(read("c.yaml", content, rectified=True))
    np.testing.assert_array_equal(read("c.yaml", content)[1].other.intrinsics, K)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({**PINHOLE, "my_lens_coefs": D}, "my_lens_coefs may change where the points lie"),
        ({**PINHOLE, "lens_distortion": {"a": 0.1}}, "lens_distortion may change"),
        ({**PINHOLE, "sensor": {"depth_offset_mm": 8}}, "depth_offset_mm may change"),
        ({**PINHOLE, "isMirrored": True}, "isMirrored may change"),
        ({**PINHOLE, "skew": 4}, "skew may change"),
        ({"K": FLAT, "D": D[:4], "fisheye_model": 1}, "fisheye_model may change"),
        ({"K": [60, 4, 31.5, 0, 62, 24, 0, 0, 1]}, "a skew of 4"),
        ({**PINHOLE, "camera_model": "OPENCV_FISHEYE"}, "'OPENCV_FISHEYE' is not supported"),
        ({**REALSENSE, "model": "Kannala Brandt4", "coeffs": D}, "Brandt4' is not supported"),
        ({"camera_model": "omni", "intrinsics": [1, 60, 62, 31.5, 24]}, "'omni' is not supported"),
        ({**REALSENSE, "model": "none", "coeffs": D}, "'none' is not supported"),
        ({**REALSENSE, "model": "Inverse Brown Conrady"}, "lack distortion_coefficients"),
        ({**REALSENSE, "model": 2, "coeffs": [0.4, 0, 0.05, 0, 0]}, "coefficients this large"),
        ({**PINHOLE, "k1": 0.1, "k4": 0.1}, "k4 without k5"),
        ({**PINHOLE, "k1": 0.1, "dist": D}, "k1 disagree with dist"),
        ({**PINHOLE, "fx": 70, "K": FLAT}, "disagree with K"),
        ({"K": FLAT, "D": D, "dist_coeffs": [0] * 5}, "'D' is given twice, also as 'dist_coeffs'"),
        ({"fx": 60, "fy": 62, "cx": 31.5}, "lack cy"),
        ({"fx": 0.9, "fy": 1.2, "cx": 0.5, "cy": 0.5}, "not in pixels"),
        ({**PINHOLE, "depth_units": 100}, "depth_units, 100, is unclear"),
        ({"depth": PINHOLE, "color": {**PINHOLE, "fx": 70}}, r"several cameras.*\(depth, color\)"),
        (ECHO + ECHO.replace("depth", "rgb").replace("60", "70"), r"several.*\(depth, rgb\)"),
        ({"a": COLOUR, "b": {**COLOUR, "fx": 80}}, r"none of its cameras \(a, b\) is for a 64x48"),
        ([[1, 0, 0, 0.5], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]], "uncalibrated"),
        ({**PINHOLE, "k1": "(0.25)"}, "k1 has a number in brackets"),
        ({**PINHOLE, "unit": "cm"}, "unit, 'cm', is unclear"),
        ("<opencv_storage><K>", "truncated or damaged"),
        ('{"fx": 60,\n"fy" 62: }}', "not valid YAML at line 2"),
        ("a: &a [*a, *a]", "expands to over"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(read, content, expected):
    with pytest.raises(InputError, match=rf"c\.json.*{expected}"):
        read("c.json", content)


def test_arrays_are_neither_unpickled_nor_unpacked_without_limit(read, tmp_path):
    with pytest.raises(InputError, match="holds object"):
        read("c.npy", np.array({"K": K}))
    np.savez_compressed(tmp_path / "c.npz", K=K, table=np.zeros(1 << 20))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_camera(tmp_path / "c.npz")


def test_a_picture_given_as_the_camera_is_refused(read, tmp_path):
    Image.fromarray(np.arange(3072, dtype=np.uint16).reshape(48, 64)).save(tmp_path / "c.png")
    with pytest.raises(InputError, match="lack camera_matrix"):
        read("c.png", None)
