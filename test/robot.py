"""This test harness also listens to the node's topics, and calls its services."""

from geometry_msgs.msg import PointStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from position3d_ros.srv import ListObjects
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from position3d_ros.ros.tools.harness import LATCHED, PATIENCE, Harness


def xyz(point):
    return [point.x, point.y, point.z]


class Robot(Harness):
    def __init__(self, namespace):
        super().__init__(namespace)
        self.centroids = self.listen(PointStamped, "object_centroid", 100)
        self.destinations = self.listen(PointStamped, "destination", 100)
        self.clouds = self.listen(PointCloud2, "object_cloud", LATCHED)
        self.markers = self.listen(MarkerArray, "markers", LATCHED)
        self._lister = self.node.create_client(ListObjects, "list_objects")
        self._clients = {}

    def listen(self, kind, topic, qos):
        heard = []
        self.node.create_subscription(kind, topic if topic[0] == "/" else f"grounding_node/{topic}", heard.append, qos)
        return heard

    def ask(self, text, **fields):
        response = super().ask(text, **fields)
        self.pause(0.3)  # for the topics
        return response

    def list_objects(self, **fields):
        self.until(self._lister.service_is_ready)
        response = self.wait(self._lister.call_async(ListObjects.Request(**{"timeout": PATIENCE} | fields)))
        self.pause(0.3)  # for the topics
        return response

    def call(self, kind, service, **fields):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, f"grounding_node/{service}")
            self.until(self._clients[service].service_is_ready)
            self.pause(0.3)
        return self.wait(self._clients[service].call_async(kind.Request(**fields)))

    def set(self, **values):
        """Returns the reason for a refusal, or else nothing."""
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        return self.call(SetParametersAtomically, "set_parameters_atomically", parameters=parameters).result.reason

    def transition(self, name):
        return self.call(
            ChangeState, "change_state", transition=Transition(id=getattr(Transition, f"TRANSITION_{name}"))
        ).success
