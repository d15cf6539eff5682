"""Our codec beside ROS's own."""

import numpy as np
import pytest
from sensor_msgs.msg import PointField
from std_msgs.msg import Header

from position3d_ros.cloud.messages.pointcloud2 import decode
from position3d_ros.ros.messages import cloud_message

point_cloud2 = pytest.importorskip(
    "sensor_msgs_py.point_cloud2", reason="needs sensor_msgs_py, from a system install of ROS 2"
)


def test_ros_reads_what_we_write(tabletop):
    cloud = tabletop.cloud.select(tabletop.cloud.valid())
    records = point_cloud2.read_points(cloud_message(cloud, Header()))
    assert np.array_equal(np.column_stack([records[axis] for axis in "xyz"]), cloud.xyz)
    assert np.array_equal(records["rgb"].view(np.uint32), cloud.rgb @ np.array([1 << 16, 1 << 8, 1]))


def test_we_read_what_ros_writes():
    fields = [PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1) for i, name in enumerate("xyz")]
    fields.append(PointField(name="rgb", offset=16, datatype=PointField.UINT32, count=1))
    cloud = decode(point_cloud2.create_cloud(Header(), fields, [(1, 2, 3, 0x102030), (4, 5, 6, 0xFFFF0000)]))
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.rgb.tolist() == [[16, 32, 48], [255, 0, 0]]
