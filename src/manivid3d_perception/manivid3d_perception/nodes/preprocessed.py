"""`PreprocessedCloud`, to and from the arrays that it carries."""

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point
from manivid3d_msgs.msg import PreprocessedCloud
from sensor_msgs.msg import CameraInfo
from shape_msgs.msg import Plane
from std_msgs.msg import Header

from manivid3d_core.arrays import checked
from manivid3d_core.errors import InputError
from manivid3d_core.messages.wire import bounded, image_to_colour, image_to_depth, stamp_to_seconds
from manivid3d_core.ros.sensors import (
    cloud_to_points,
    colour_to_image,
    pixels_to_image,
    points_to_cloud,
)
from manivid3d_perception.camera import Camera
from manivid3d_perception.preprocess import Preprocessed, Segmented, Summary

_MOST_PLANES = 16


def pack(seen: Preprocessed, header: Header, colour_stamp: Time) -> PreprocessedCloud:
    segmented, summary = seen.segmented, seen.summary
    (x, y, z), camera = summary.centre.tolist(), segmented.camera
    message = PreprocessedCloud(
        header=header,
        dense=points_to_cloud(segmented.dense, header),
        planes=[Plane(coef=plane) for plane in segmented.planes.tolist()],
        roughness=float(segmented.roughness),
        survey=points_to_cloud(segmented.survey, header),
        sample=points_to_cloud(summary.sample, header),
        centre=Point(x=x, y=y, z=z),
        scale=float(summary.scale),
        cameras=[_info(each) for each in (camera, camera and camera.other) if each],
        cropped=bool(camera and camera.cropped),
    )
    shape = (camera.height, camera.width) if camera else (1, len(segmented.frame))
    if camera:
        message.depth = pixels_to_image(segmented.frame[:, 2].reshape(shape), "32FC1", header)
    else:
        message.cloud = points_to_cloud(segmented.frame, header)
    if seen.colour is not None:
        taken = Header(stamp=colour_stamp, frame_id=header.frame_id)
        message.colour = colour_to_image(seen.colour.reshape(*shape, 3), taken)
    return message


def unpack(message: PreprocessedCloud) -> Preprocessed:
    """Checks every number, because the kernels that take them assume that they are finite."""
    dense = bounded("the dense cloud", cloud_to_points(message.dense))
    sample = bounded("the sample", cloud_to_points(message.sample))
    if len(sample) > len(dense):
        raise InputError(f"the sample has {len(sample)} points, and the dense cloud {len(dense)}")
    survey = bounded("the survey", cloud_to_points(message.survey))
    if (dense[:, 2] <= 0).any():
        raise InputError("the dense cloud has points behind the camera; give optical axes")
    if len(message.planes) > _MOST_PLANES:
        raise InputError(f"there are {len(message.planes)} planes; the limit is {_MOST_PLANES}")
    planes = np.array([checked("a plane", plane.coef, (4,)) for plane in message.planes])
    planes = bounded("a plane", planes.reshape(-1, 4))
    if (np.abs(np.linalg.norm(planes[:, :3], axis=1) - 1) > 0.01).any():
        raise InputError("a plane's normal must have unit length")
    at = message.centre
    numbers = np.array([at.x, at.y, at.z, message.scale, message.roughness])
    *_, scale, roughness = bounded("the centre, scale or roughness", numbers).tolist()
    camera = None
    for info in message.cameras[:2][::-1]:
        model = np.reshape(info.k, (3, 3)), tuple(info.d), info.distortion_model
        camera = Camera(info.width, info.height, *model, other=camera, cropped=message.cropped)
    frame = cloud_to_points(message.cloud) if message.cloud.width else survey
    if camera and message.depth.width:
        frame = camera.deproject(image_to_depth(message.depth))
    colour = image_to_colour(message.colour).reshape(-1, 3) if message.colour.width else None
    if colour is not None and len(colour) != len(frame):
        raise InputError(f"the frame has {len(frame)} points, and its colour {len(colour)}")
    segmented = Segmented(dense, planes, roughness, frame, camera=camera)
    summary = Summary(sample, numbers[:3], scale)
    return Preprocessed(segmented, lambda: summary, stamp_to_seconds(message.header.stamp), colour)


def _info(camera: Camera) -> CameraInfo:
    return CameraInfo(
        width=int(camera.width),
        height=int(camera.height),
        k=camera.intrinsics.astype(float).ravel().tolist(),
        d=[float(value) for value in camera.distortion],
        distortion_model=camera.distortion_model,
    )
