"""Preprocessing against Open3D's, and farthest-point sampling against fpsample's."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from manivid3d.bench.harness import Bench, Result, Results, Work, attempt, data_file, peer
from manivid3d.bench.open3d_stages import open3d_peers
from manivid3d.bench.scenes import observations
from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_perception.frames import columns, deproject
from manivid3d_perception.preprocess import PreprocessSettings, run_stages, segment, summarise
from manivid3d_perception.readers import read_cloud
from manivid3d_perception.readers.camera import read_camera
from manivid3d_perception.stages.sampling import farthest_points

_FRAMES = 8  # simulated ones, each from another view
_CANDIDATES = 4096  # points from which the samplers choose
_SETTINGS = PreprocessSettings()


def measure(bench: Bench) -> Results:
    return {
        "preprocess": attempt(lambda: _compare(bench, observations(_FRAMES))),
        "preprocess_real": attempt(lambda: _compare(bench, [_real_frame()])),
        "sampling": attempt(lambda: _sampling(bench)),
    }


def _compare(bench: Bench, frames: Sequence[Mapping[str, Array]]) -> Result:
    def one(frame: Mapping[str, Array]) -> object:
        rng, cloud = np.random.default_rng(0), deproject(frame["depth"], frame["intrinsics"])
        return summarise(segment(cloud, _SETTINGS, rng), _SETTINGS, rng)

    ours = partial(parallel_map, one, frames, bench.threads)
    return bench.compare(ours, open3d_peers(frames, _SETTINGS), "frames/s", len(frames))


def _real_frame() -> dict[str, Array]:
    image, info = data_file("depth/xarm/depth_0.png"), data_file("depth/xarm/camera_info.yaml")
    camera = read_camera(info)
    depth = read_cloud(image, info)[:, 2].reshape(camera.height, camera.width)
    return {"depth": np.ascontiguousarray(depth), "intrinsics": camera.intrinsics}


def _sampling(bench: Bench) -> Result:
    fpsample, (frame,) = peer("fpsample", "fpsample"), observations(1, 800, 800)
    every = _SETTINGS.updated({"points": _CANDIDATES})  # so that nothing is thinned away
    arm = run_stages(deproject(frame["depth"], frame["intrinsics"]), every).filtered
    cloud = np.ascontiguousarray(arm[np.linspace(0, len(arm) - 1, _CANDIDATES).astype(int)])
    count = _SETTINGS.points
    methods = ("fps", "fps_npdu", "bucket_fps_kdtree", "fps_npdu_kdtree")
    peers: dict[str, Work] = {
        f"fpsample {name}": partial(
            getattr(fpsample, f"{name}_sampling"), cloud, count, start_idx=0
        )
        for name in methods
    }
    for height in range(3, 8):
        work = partial(fpsample.bucket_fps_kdline_sampling, cloud, count, height, start_idx=0)
        peers[f"fpsample bucket_fps_kdline, h={height}"] = work
    return bench.compare(lambda: farthest_points(columns(cloud), count), peers, "clouds/s")
