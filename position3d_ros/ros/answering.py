"""The model's side of the node. It runs on the worker thread, and touches no ROS entity."""

from dataclasses import dataclass

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from position3d_ros.cloud.pointcloud2 import decode
from position3d_ros.grounder import Grounder
from position3d_ros.models.result import GroundedObject
from position3d_ros.msg import GroundedObject as ObjectMessage
from position3d_ros.ros.messages import object_message, points_message
from position3d_ros.ros.parameters import Parameters
from position3d_ros.ros.transforms import Transform
from position3d_ros.scene.change import Sketch
from position3d_ros.scene.scene import Scene
from position3d_ros.srv import GroundObject


@dataclass
class _Kept:
    message: PointCloud2  # the newest that is known to show this scene
    scene: Scene
    sketch: Sketch | None = None  # of the encoded cloud, so that slow drift adds up and is seen


class Answerer:
    def __init__(self, parameters: Parameters) -> None:
        self.grounder = Grounder(parameters.model, parameters.device, parameters.max_points, parameters.max_characters)
        self.grounder.warm_up()
        self._kept: _Kept | None = None

    def answer(
        self, request: GroundObject.Request, message: PointCloud2, transform: Transform
    ) -> tuple[GroundObject.Response, PointCloud2 | None]:
        """The response, and the points of its objects if it has any."""
        scene = self._scene(message)
        cloud, result = scene.cloud, self.grounder.ground(scene, request.text)
        assert cloud is not None
        header = Header(stamp=message.header.stamp, frame_id=transform.frame)
        count = request.max_objects or len(result.objects)
        objects, left_out = result.objects[:count], result.objects[count:]

        def describe(found: GroundedObject) -> ObjectMessage:
            described = object_message(found, transform, header)
            if request.with_clouds:
                described.cloud = points_message(cloud, [found], transform, header)
            return described

        response = GroundObject.Response(
            status=getattr(GroundObject.Response, result.status.name),
            message=result.message + (f"; max_objects keeps the best {count}" if left_out else ""),
            header=header,
            objects=[describe(found) for found in objects],
            alternatives=[describe(found) for found in left_out + result.alternatives],
        )
        return response, points_message(cloud, objects, transform, header) if objects else None

    def _scene(self, message: PointCloud2) -> Scene:
        """The kept scene if the message still shows it, else a new one."""
        kept = self._kept
        if kept and kept.message is message:
            return kept.scene
        cloud = decode(message, self.grounder.max_points)
        cloud.check()
        if kept and kept.scene.cloud is not None and kept.message.header.frame_id == message.header.frame_id:
            same = cloud.same_points(kept.scene.cloud)
            if not same:
                kept.sketch = kept.sketch or Sketch(kept.scene.cloud, kept.scene.viewpoint)
                same = kept.sketch.matches(Sketch(cloud, kept.scene.viewpoint))
            if same:
                kept.message = message
                return kept.scene
        self._kept = kept = None  # free it first
        self._kept = _Kept(message, self.grounder.encode(cloud))
        return self._kept.scene
