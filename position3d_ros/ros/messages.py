"""These functions convert between the library's types and ROS messages."""

import array

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from position3d_ros.cloud.messages.pointcloud2 import pack
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.poses import moved
from position3d_ros.models.result import GroundedObject
from position3d_ros.msg import GroundedObject as ObjectMessage


def seconds(stamp: Time) -> float:
    return stamp.sec + stamp.nanosec / 1e9


def point_message(xyz: np.ndarray) -> Point:
    return Point(**dict(zip("xyz", xyz.tolist(), strict=True)))


def pose_message(box: Box) -> Pose:
    orientation = Quaternion(**dict(zip("xyzw", Rotation.from_matrix(box.rotation).as_quat().tolist(), strict=True)))
    return Pose(position=point_message(box.center), orientation=orientation)


def box_of(found: ObjectMessage) -> Box:
    p, q, size = found.pose.position, found.pose.orientation, found.size
    rotation = Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()
    return Box(np.array([p.x, p.y, p.z]), np.array([size.x, size.y, size.z]), rotation)


def cloud_message(cloud: PointCloud, header: Header, pose: np.ndarray | None = None) -> PointCloud2:
    """`pose` leads from the cloud's frame to the header's."""
    records = pack(cloud.xyz if pose is None else moved(cloud.xyz, pose), cloud.rgb)
    names = records.dtype.names or ()
    return PointCloud2(
        header=header,
        height=records.shape[0],
        width=records.shape[1],
        fields=[
            PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1) for i, name in enumerate(names)
        ],
        point_step=records.itemsize,
        row_step=records.itemsize * records.shape[1],
        is_dense=bool(np.isfinite(cloud.xyz).all()),
        data=array.array("B", records.tobytes()),  # plain bytes would be checked one by one
    )


def object_message(found: GroundedObject, pose: np.ndarray, header: Header) -> ObjectMessage:
    """Describe an object in the header's frame, to which `pose` leads. Its cloud and description are left empty."""
    box, last_seen = found.box.moved(pose), header.stamp
    if found.last_seen is not None and found.last_seen != seconds(header.stamp):
        whole, part = divmod(round(max(found.last_seen, 0) * 1e9), 1_000_000_000)
        last_seen = Time(sec=whole, nanosec=part)
    plane = box.support_plane()
    return ObjectMessage(
        id=found.id,
        score=found.score,
        centroid=point_message(moved(found.centroid, pose)),
        pose=pose_message(box),
        size=Vector3(**dict(zip("xyz", box.size.tolist(), strict=True))),
        supported=plane is not None,
        support=np.zeros(4) if plane is None else plane,
        truncated=found.truncated,
        last_seen=last_seen,
        label=found.label,
        parent=found.parent.id if found.parent else 0,
    )
