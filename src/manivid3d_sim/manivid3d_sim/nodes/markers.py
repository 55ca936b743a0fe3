"""The simulator's true objects, for rviz."""

from geometry_msgs.msg import Point, Pose, Vector3
from rclpy.duration import Duration
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from manivid3d_core.ros.messages import matrix_to_transform
from manivid3d_description.solids import CYLINDER, SPHERE, Solids

_TYPES = {CYLINDER: Marker.CYLINDER, SPHERE: Marker.SPHERE}
_COLOUR = ColorRGBA(r=0.6, g=0.8, b=0.7, a=0.5)


def solids_to_markers(solids: Solids, frame: str) -> MarkerArray:
    """One for each of a world's shapes. A mesh is drawn as the box around it."""
    markers = []
    for index, kind in enumerate(solids.kinds.tolist()):
        placed = matrix_to_transform(solids.world_from_solid[index])
        at, (x, y, z) = placed.translation, (2 * solids.half_sizes[index]).tolist()
        marker = Marker(
            header=Header(frame_id=frame),
            ns="objects",
            id=index,
            type=_TYPES.get(kind, Marker.CUBE),
            pose=Pose(position=Point(x=at.x, y=at.y, z=at.z), orientation=placed.rotation),
            scale=Vector3(x=x, y=y, z=z),
            color=_COLOUR,
            lifetime=Duration(seconds=2).to_msg(),
        )
        markers.append(marker)
    return MarkerArray(markers=markers)
