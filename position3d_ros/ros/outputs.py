"""The topics that show an answer, and the one that an arm may act on."""

import numpy as np
from geometry_msgs.msg import PointStamped, Pose, Vector3
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.boxes import BOX_EDGES, Box
from position3d_ros.msg import GroundedObject
from position3d_ros.ros.messages import cloud_message, point_message

_GREEN = ColorRGBA(r=0.0, g=0.9, b=0.47, a=1.0)
_RED = ColorRGBA(r=1.0, g=0.2, b=0.2, a=1.0)
_WHITE = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
_SMALLEST = 0.2  # m; lines and letters grow with a larger object


class Outputs:
    def __init__(self, node: Node) -> None:
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._cloud = node.create_publisher(PointCloud2, "~/object_cloud", latched)
        self._markers = node.create_publisher(MarkerArray, "~/markers", latched)
        # Not latched: an arm that joins later must not act on an old answer.
        self._centroid = node.create_publisher(PointStamped, "~/object_centroid", 10)
        self._header = Header()

    def show(self, text: str, objects: list[GroundedObject], points: PointCloud2) -> None:
        self._header = points.header
        markers = [marker for i, found in enumerate(objects) for marker in _markers(i, found, text, points.header)]
        self._cloud.publish(points)
        self._markers.publish(MarkerArray(markers=[Marker(header=points.header, action=Marker.DELETEALL), *markers]))

    def command(self, best: GroundedObject, header: Header) -> None:
        self._centroid.publish(PointStamped(header=header, point=best.centroid))

    def clear(self, header: Header) -> None:
        """RViz drops a cloud without a frame, so the last one stands in when the request had none."""
        header = header if header.frame_id else self._header
        self.show("", [], cloud_message(PointCloud(np.zeros((0, 3)), np.zeros((0, 3), np.uint8)), header))


def _markers(number: int, found: GroundedObject, text: str, header: Header) -> list[Marker]:
    """An object's box and centroid, and above the first object the sentence."""
    size = np.array([found.size.x, found.size.y, found.size.z])
    unit = max(_SMALLEST, float(size.max()))
    corners = Box(np.zeros(3), size, np.eye(3)).corners()
    p, q = found.pose.position, found.pose.orientation
    above = Rotation.from_quat([q.x, q.y, q.z, q.w]).apply([0, 0, size[2] / 2 + 0.25 * unit]) + np.array(
        [p.x, p.y, p.z]
    )
    common = {"header": header, "id": number}
    box = Marker(
        ns="box", type=Marker.LINE_LIST, pose=found.pose, scale=Vector3(x=0.012 * unit), color=_GREEN, **common
    )
    box.points = [point_message(corners[end]) for edge in BOX_EDGES for end in edge]
    ball = Vector3(x=0.08 * unit, y=0.08 * unit, z=0.08 * unit)
    centroid = Marker(
        ns="centroid", type=Marker.SPHERE, pose=Pose(position=found.centroid), scale=ball, color=_RED, **common
    )
    label = Marker(
        ns="sentence", type=Marker.TEXT_VIEW_FACING, text=text, scale=Vector3(z=0.14 * unit), color=_WHITE, **common
    )
    label.pose.position = point_message(above)
    return [box, centroid] if number else [box, centroid, label]
