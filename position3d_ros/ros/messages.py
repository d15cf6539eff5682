"""From the library's types to ROS messages."""

import array

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.pointcloud2 import pack
from position3d_ros.models.result import GroundedObject
from position3d_ros.msg import GroundedObject as ObjectMessage
from position3d_ros.ros.transforms import Transform


def point_message(xyz: np.ndarray) -> Point:
    return Point(**dict(zip("xyz", xyz.tolist(), strict=True)))


def cloud_message(cloud: PointCloud, header: Header) -> PointCloud2:
    records = pack(cloud)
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


def points_message(
    cloud: PointCloud, objects: list[GroundedObject], transform: Transform, header: Header
) -> PointCloud2:
    """The points of all the objects."""
    points = cloud.select(np.concatenate([found.indices for found in objects]))
    return cloud_message(PointCloud(transform.apply(points.xyz), points.rgb), header)


def object_message(found: GroundedObject, transform: Transform, header: Header) -> ObjectMessage:
    """Without its cloud."""
    box = found.box.transformed(transform.rotation, transform.translation)
    orientation = Quaternion(**dict(zip("xyzw", Rotation.from_matrix(box.rotation).as_quat().tolist(), strict=True)))
    return ObjectMessage(
        id=found.id,
        score=found.score,
        centroid=point_message(transform.apply(found.centroid)),
        pose=Pose(position=point_message(box.center), orientation=orientation),
        size=Vector3(**dict(zip("xyz", box.size.tolist(), strict=True))),
        truncated=found.truncated,
        last_seen=header.stamp,
    )
