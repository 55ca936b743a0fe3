"""The paper's preprocessing as Open3D does it: the baseline, and the tests' oracle."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from manivid3d.bench.harness import Work, peer
from manivid3d_core.arrays import Array
from manivid3d_perception.preprocess import PreprocessSettings


def open3d_peers(
    frames: Sequence[Mapping[str, Array]], settings: PreprocessSettings
) -> dict[str, Work]:
    """A pass over some frames, by each of Open3D's two interfaces.

    Both end in the classic one: the tensor interface's outlier removal is no quicker, and its
    farthest-point sampling is about a hundred times slower.
    """
    o3d = peer("open3d", "open3d")
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)

    def work(off_plane: Any) -> list[Array]:
        o3d.utility.random.seed(0)
        clouds = (off_plane(o3d, frame["depth"], frame["intrinsics"], settings) for frame in frames)
        return [filter_and_sample(cloud, settings)[2] for cloud in clouds]

    name = f"Open3D {o3d.__version__}"
    return {name: partial(work, _classic), f"{name}, tensor": partial(work, _tensor)}


def filter_and_sample(cloud: Any, settings: PreprocessSettings) -> tuple[Array, Array, Array]:
    """An Open3D cloud's inliers, their sample in metres, and that sample normalised."""
    kept, _ = cloud.remove_statistical_outlier(settings.neighbours, settings.std_ratio)
    points = np.asarray(kept.points)
    low, high = np.percentile(points, [settings.percentile, 100 - settings.percentile], axis=0)
    sample = np.asarray(kept.farthest_point_down_sample(min(settings.points, len(points))).points)
    return points, sample, (sample - (low + high) / 2) / ((high - low).max() / 2)


def _classic(o3d: Any, depth: Array, intrinsics: Array, settings: PreprocessSettings) -> Any:
    lens = o3d.camera.PinholeCameraIntrinsic(depth.shape[1], depth.shape[0], intrinsics)
    cloud = o3d.geometry.PointCloud.create_from_depth_image(
        o3d.geometry.Image(depth), lens, depth_scale=1, depth_trunc=settings.max_depth
    )
    return _without_plane(cloud, settings)


def _tensor(o3d: Any, depth: Array, intrinsics: Array, settings: PreprocessSettings) -> Any:
    image, lens = (
        o3d.t.geometry.Image(o3d.core.Tensor.from_numpy(depth)),
        o3d.core.Tensor(intrinsics),
    )
    cloud = o3d.t.geometry.PointCloud.create_from_depth_image(
        image, lens, depth_scale=1, depth_max=settings.max_depth
    )
    return _without_plane(cloud, settings).to_legacy()


def _without_plane(cloud: Any, settings: PreprocessSettings) -> Any:
    _, inliers = cloud.segment_plane(settings.plane_threshold, 3, settings.plane_iterations)
    return cloud.select_by_index(inliers, invert=True)
