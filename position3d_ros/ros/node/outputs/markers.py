"""These markers show an answer in RViz."""

import numpy as np
from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from position3d_ros.geometry.boxes import BOX_EDGES, Box
from position3d_ros.msg import GroundedObject
from position3d_ros.ros.messages import box_of, point_message

_GREEN = ColorRGBA(r=0.0, g=0.9, b=0.47, a=1.0)
_RED = ColorRGBA(r=1.0, g=0.2, b=0.2, a=1.0)
_BLUE = ColorRGBA(r=0.2, g=0.6, b=1.0, a=1.0)
_WHITE = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
_SMALLEST = 0.2  # m; lines and letters grow with a larger object


def answer_markers(text: str, objects: list[GroundedObject], header: Header, spot: Point | None) -> MarkerArray:
    """Return markers for the objects and for the spot where the first is to be put, which replace all earlier ones."""
    markers = [marker for i, found in enumerate(objects) for marker in _markers(i, found, text, header)]
    if spot:
        ball = _ball(_unit(objects[0]))
        markers.append(
            Marker(
                header=header, ns="destination", type=Marker.SPHERE, pose=Pose(position=spot), scale=ball, color=_BLUE
            )
        )
    return MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL), *markers])


def _markers(number: int, found: GroundedObject, text: str, header: Header) -> list[Marker]:
    """An object's box and centroid, and above the first object the sentence."""
    box, common = box_of(found), {"header": header, "id": number}
    unit = _unit(found)
    corners = Box(np.zeros(3), box.size, np.eye(3)).corners()
    edges = Marker(
        ns="box", type=Marker.LINE_LIST, pose=found.pose, scale=Vector3(x=0.012 * unit), color=_GREEN, **common
    )
    edges.points = [point_message(corners[end]) for edge in BOX_EDGES for end in edge]
    centroid = Marker(
        ns="centroid", type=Marker.SPHERE, pose=Pose(position=found.centroid), scale=_ball(unit), color=_RED, **common
    )
    label = Marker(
        ns="sentence", type=Marker.TEXT_VIEW_FACING, text=text, scale=Vector3(z=0.14 * unit), color=_WHITE, **common
    )
    label.pose.position = point_message(box.center + box.rotation[:, 2] * (box.size[2] / 2 + 0.25 * unit))
    return [edges, centroid] if number else [edges, centroid, label]


def _unit(found: GroundedObject) -> float:
    return max(_SMALLEST, found.size.x, found.size.y, found.size.z)


def _ball(unit: float) -> Vector3:
    return Vector3(x=0.08 * unit, y=0.08 * unit, z=0.08 * unit)
