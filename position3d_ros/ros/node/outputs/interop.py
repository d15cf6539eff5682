"""Objects are converted here to the messages of vision_msgs and MoveIt, if those packages are installed."""

from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import Pose
from std_msgs.msg import Header

from position3d_ros.msg import GroundedObject

HAS_VISION, HAS_MOVEIT = (find_spec(name) is not None for name in ("vision_msgs", "moveit_msgs"))
_THINNEST = 0.002  # m; MoveIt refuses a box without volume


def detections(objects: list[GroundedObject], header: Header, text: str = "") -> Any:
    """Each class id is `text`, or else the object's label. A detection cannot say `truncated`, so those are omitted."""
    from vision_msgs.msg import BoundingBox3D, Detection3D, Detection3DArray, ObjectHypothesisWithPose

    array = Detection3DArray(header=header)
    for found in (found for found in objects if not found.truncated):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = text or found.label, found.score
        result.pose.pose = found.pose
        box = BoundingBox3D(center=found.pose, size=found.size)
        array.detections.append(Detection3D(header=header, results=[result], bbox=box, id=str(found.id)))
    return array


def collision_object(found: GroundedObject, header: Header, namespace: str) -> Any:
    """Return the object's box for MoveIt. Its name holds the object's id, so adding it again replaces the last copy."""
    from moveit_msgs.msg import CollisionObject
    from shape_msgs.msg import SolidPrimitive

    size = [max(side, _THINNEST) for side in (found.size.x, found.size.y, found.size.z)]
    return CollisionObject(
        header=header,
        id="_".join(filter(None, [*namespace.split("/"), "grounded", str(found.id)])),
        pose=found.pose,
        primitives=[SolidPrimitive(type=SolidPrimitive.BOX, dimensions=size)],
        primitive_poses=[Pose()],
        operation=CollisionObject.ADD,
    )
