"""A pick's grasp, path and place, for rviz."""

from geometry_msgs.msg import Point, Vector3
from rclpy.duration import Duration
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_policy.pick.grasps import fork
from manivid3d_policy.pick.picker import Picker

_ORANGE, _PINK, _GREEN = (1.0, 0.65, 0.2), (1.0, 0.35, 0.8), (0.35, 0.9, 0.5)


def markers_of(picker: Picker, base: str) -> MarkerArray:
    """They last a second, so that those of a run that has ended go away."""
    script, moves, markers = picker.script, picker.moves, []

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

    if pick := script.pick:
        grasp = pick.base_from_tool @ moves.jaws.tool_from_grasp(pick.opening)
        add(
            "grasp",
            Marker.LINE_LIST,
            0.004,
            _ORANGE,
            apply(grasp, fork(pick.opening, moves.jaws.gripper)),
        )
    if len(picker.arm.path):
        add("path", Marker.LINE_STRIP, 0.003, _PINK, moves.trace(picker.arm.path))
    if (spot := picker.pipeline.place) and spot.at is not None:
        add("place", Marker.SPHERE_LIST, 0.02, _GREEN, spot.at[None])
    return MarkerArray(markers=markers)
