"""This simulated camera publishes one cloud again and again."""

from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.ros.messages import cloud_message
from position3d_ros.ros.node.parameters import TOPIC

_PERIOD = 0.5  # s


class DemoCamera(Node):
    def __init__(self, cloud: PointCloud) -> None:
        super().__init__("demo_camera")
        self._publisher = self.create_publisher(PointCloud2, TOPIC, 1)
        self._timer = self.create_timer(_PERIOD, self._publish)
        self._message = cloud_message(cloud, Header(frame_id="base_link"))

    def close(self) -> None:
        self._timer.cancel()

    def _publish(self) -> None:
        self._message.header.stamp = self.get_clock().now().to_msg()
        self._publisher.publish(self._message)
