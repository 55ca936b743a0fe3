"""A pick's grasp, path and place, for rviz and the live page."""

from geometry_msgs.msg import Point, Vector3
from rclpy.duration import Duration
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from manivid3d_core.arrays import Array
from manivid3d_policy.pick.picker import Picker
from manivid3d_policy.plan_sketch import sketch_of

_ORANGE, _PINK, _GREEN = (1.0, 0.65, 0.2), (1.0, 0.35, 0.8), (0.35, 0.9, 0.5)


def markers_of(picker: Picker, base: str) -> MarkerArray:
    """They last a second, so that those of a run that has ended go away."""
    sketch, markers = sketch_of(picker), []

    def add(name: str, kind: int, size: float, colour: tuple[float, ...], points: Array) -> None:
        red, green, blue = colour
        marker = Marker(
            header=Header(frame_id=base),
            ns=name,
            type=kind,
            scale=Vector3(x=size, y=size, z=size),
            color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
            points=[Point(x=x, y=y, z=z) for x, y, z in points.tolist()],
            lifetime=Duration(seconds=1).to_msg(),
        )
        markers.append(marker)

    if len(sketch.grasp):
        add("grasp", Marker.LINE_LIST, 0.004, _ORANGE, sketch.grasp)
    if len(sketch.path):
        add("path", Marker.LINE_STRIP, 0.003, _PINK, sketch.path)
    if len(sketch.place):
        add("place", Marker.SPHERE_LIST, 0.02, _GREEN, sketch.place)
    return MarkerArray(markers=markers)
