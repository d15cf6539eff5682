"""Some of these topics only display an answer, and an arm may act on the others."""

from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import Point, PointStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.models.context import Context
from position3d_ros.msg import Destination, GroundedObject
from position3d_ros.ros.messages import cloud_message
from position3d_ros.ros.node.outputs.interop import HAS_MOVEIT, HAS_VISION, collision_object, detections
from position3d_ros.ros.node.outputs.markers import answer_markers
from position3d_ros.ros.node.outputs.object_frame import LocatedObject, ObjectFrame
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.srv import GroundObject


class Reply(NamedTuple):
    """This holds the service's response and, if the status is FOUND, what the topics need."""

    response: GroundObject.Response
    points: PointCloud2 | None = None  # of all its objects
    best: LocatedObject | None = None
    surroundings: PointCloud2 | None = None
    context: Context | None = None  # for the conversation's next request; None leaves the conversation as it is

    @property
    def is_safe(self) -> bool:
        """A topic cannot say that a thing is cut off, or that the arm would have nowhere to put the object."""
        place = self.response.destination
        can_place = place.status in (Destination.NONE, Destination.FOUND) and not place.object.truncated
        return self.best is not None and not self.best.found.truncated and can_place

    @property
    def spot(self) -> Point | None:
        """This is where the object is to be put, if it has a destination and an arm may act on the answer."""
        place = self.response.destination
        return place.position if self.is_safe and place.status == Destination.FOUND else None


class Outputs:
    def __init__(self, node: Node, settings: Settings) -> None:
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._cloud = node.create_publisher(PointCloud2, "~/object_cloud", latched)
        self._markers = node.create_publisher(MarkerArray, "~/markers", latched)
        # The others are not latched: an arm that joins later must not act on an old answer.
        self._centroid = node.create_publisher(PointStamped, "~/object_centroid", 10)
        self._destination = node.create_publisher(PointStamped, "~/destination", 10)
        self._surroundings = node.create_publisher(PointCloud2, "~/scene_cloud", 1)
        if HAS_VISION:
            from vision_msgs.msg import Detection3DArray

            self._detections = node.create_publisher(Detection3DArray, "~/detections", 10)
            self._listing = node.create_publisher(Detection3DArray, "~/listed_objects", 10)
        if HAS_MOVEIT:
            from moveit_msgs.msg import CollisionObject

            self._collision = node.create_publisher(CollisionObject, "~/collision_object", 10)
        self.frame = ObjectFrame(node, settings)
        self._namespace, self._header, self._showing = node.get_namespace(), Header(), False

    @property
    def wants_surroundings(self) -> bool:
        return bool(self._surroundings.get_subscription_count())

    def publish_surroundings(self, scene: PointCloud2) -> None:
        """Call this first: in a small shared memory the cloud would overwrite other messages before they are read."""
        self._surroundings.publish(scene)

    def show(self, text: str, objects: list[GroundedObject], points: PointCloud2, spot: Point | None = None) -> None:
        self._header, self._showing = points.header, bool(objects)
        self._cloud.publish(points)
        self._markers.publish(answer_markers(text, objects, points.header, spot))

    def clear(self, header: Header) -> None:
        """Show an empty answer. RViz drops a cloud without a frame, so the last header replaces one that has none."""
        header = header if header.frame_id else self._header
        self.show("", [], cloud_message(PointCloud(np.zeros((0, 3)), np.zeros((0, 3), np.uint8)), header))

    def forget(self) -> None:
        """Stop the object's frame and clear the latched topics, because the scene was dropped."""
        self.frame.stop()
        if self._showing:
            self.clear(Header())

    def publish_target(self, text: str, reply: Reply) -> None:
        """Publish the best object on the topics that an arm may act on, and start its TF frame."""
        assert reply.best
        header, best = reply.best.header, reply.best.found
        if reply.spot:
            self._destination.publish(PointStamped(header=header, point=reply.spot))
        self._centroid.publish(PointStamped(header=header, point=best.centroid))
        self.frame.start(reply.best)
        if HAS_VISION:
            self._detections.publish(detections(reply.response.objects, header, text))
        if HAS_MOVEIT:
            self._collision.publish(collision_object(best, header, self._namespace))

    def publish_listing(self, objects: list[GroundedObject], header: Header) -> None:
        if HAS_VISION:
            self._listing.publish(detections(objects, header))
