"""Finds and follows a camera from the robot that it sees, as one would with Open3D."""

from typing import Any

import numpy as np

from manivid3d.bench.harness import peer
from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of

_VOXEL = 0.01  # metres
_STRIDE = 2  # pixels; Open3D's quickest way to thin a frame
_PLANE = 0.01, 3, 100  # metres within which a point is the table's, and RANSAC's points and rounds
_FOLLOWED = 0.015  # metres within which a point is matched to the model
_FITS = 0.4  # the share of the model's facing points that must be matched, or it searches anew
_SEARCH = 100_000, 0.999  # RANSAC's most rounds, and its confidence


class Open3DTracker:
    """It follows by point-to-plane ICP, and searches by FPFH features and RANSAC."""

    def __init__(self, robot: Robot, max_depth: float) -> None:
        self._o3d = o3d = peer("open3d", "open3d")
        o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
        o3d.utility.random.seed(0)
        self.name = f"Open3D {o3d.__version__}"
        self._body, self._max_depth = body_of(robot), max_depth
        self._methods, self._pose = o3d.pipelines.registration, None

    def align(self, depth: Array, intrinsics: Array, joints: Array) -> Array:
        """(4, 4) `base_from_camera`, for an (H, W) image in metres."""
        o3d, skin = self._o3d, self._body.at(joints).skin
        lens = o3d.camera.PinholeCameraIntrinsic(depth.shape[1], depth.shape[0], intrinsics)
        cloud = o3d.geometry.PointCloud.create_from_depth_image(
            o3d.geometry.Image(depth), lens, np.eye(4), 1, self._max_depth, _STRIDE
        ).voxel_down_sample(_VOXEL)
        cloud = cloud.select_by_index(cloud.segment_plane(*_PLANE)[1], invert=True)
        model = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(skin.points.astype(float)))
        model.normals = o3d.utility.Vector3dVector(skin.normals.astype(float))
        model = model.voxel_down_sample(_VOXEL).normalize_normals()
        pose, fitness = self._refined(cloud, model, self._pose)
        if fitness < _FITS:
            pose, _ = self._refined(cloud, model, self._searched(cloud, model))
        self._pose = pose
        return np.asarray(pose)

    def _refined(self, cloud: Any, model: Any, guess: Array | None) -> tuple[Any, float]:
        """The pose, and the share of the model's points that face the camera and are matched."""
        if guess is None:
            return None, 0.0
        to_plane = self._methods.TransformationEstimationPointToPlane()
        found = self._methods.registration_icp(cloud, model, _FOLLOWED, guess, to_plane)
        pose = np.array(found.transformation)
        rays = apply(invert(pose), np.asarray(model.points))
        facing = ((np.asarray(model.normals) @ pose[:3, :3]) * rays).sum(1) < 0
        return pose, len(found.correspondence_set) / max(int(facing.sum()), 1)

    def _searched(self, cloud: Any, model: Any) -> Array:
        methods, around = self._methods, self._o3d.geometry.KDTreeSearchParamHybrid
        cloud.estimate_normals(around(2.5 * _VOXEL, 30))
        cloud.orient_normals_towards_camera_location()
        features = [
            methods.compute_fpfh_feature(c, around(6 * _VOXEL, 100)) for c in (cloud, model)
        ]
        checkers = [
            methods.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            methods.CorrespondenceCheckerBasedOnDistance(_FOLLOWED),
        ]
        found = methods.registration_ransac_based_on_feature_matching(
            cloud,
            model,
            *features,
            mutual_filter=False,
            max_correspondence_distance=_FOLLOWED,
            checkers=checkers,
            criteria=methods.RANSACConvergenceCriteria(*_SEARCH),
        )
        return np.array(found.transformation)
