"""The Answerer is the model's side of the node. It runs on the worker thread, and touches no ROS entity."""

import ctypes
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from std_msgs.msg import Header

from position3d_ros.cloud.fusion.voxel_map import FusedMap
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import ModelError
from position3d_ros.geometry.planes import has_level_surface
from position3d_ros.geometry.poses import moved
from position3d_ros.grounder import Grounder
from position3d_ros.models.context import Context
from position3d_ros.models.result import Destination, GroundedObject, Result
from position3d_ros.models.result import Status as ResultStatus
from position3d_ros.msg import Destination as DestinationMessage
from position3d_ros.msg import GroundedObject as ObjectMessage
from position3d_ros.nn.threads import one_blas_thread
from position3d_ros.plots.answer_text import worth_describing
from position3d_ros.ros.messages import cloud_message, object_message, point_message
from position3d_ros.ros.node.inputs.transforms import Placement
from position3d_ros.ros.node.outputs.object_frame import LocatedObject
from position3d_ros.ros.node.outputs.topics import Reply
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal, Status
from position3d_ros.ros.node.work_queue import Observation
from position3d_ros.srv import GroundObject, ListObjects
from position3d_ros.tracking.change import Delivery, SettleDetector
from position3d_ros.tracking.watch import Watch

_VISIBLE = 1.0  # s; a map's object that was seen this lately is in view


class Answerer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        one_blas_thread()  # for good, since fusion runs beside the model
        self._grounder = Grounder(settings.now.model, settings.now.device)
        self._watch = Watch(self._grounder)
        self._watch.warm_up()
        _free_memory()
        self._last: Delivery | None = None
        self._polled: Delivery | None = None
        self._settling = SettleDetector()
        self._world: tuple[int, str] | None = None
        self.device = str(self._grounder.device)

    @property
    def device_note(self) -> str:
        return self._grounder.device_note

    def close(self) -> None:
        """Give the model's memory back."""
        del self._grounder, self._watch, self._last, self._polled, self._settling
        _free_memory()

    def answer(
        self, request: GroundObject.Request, context: Context, with_surroundings: bool, observation: Observation
    ) -> Reply:
        """`context` is what the conversation's last answer left."""
        with self._seeing(observation):
            earlier = Result(ResultStatus.NOT_FOUND, [], [], "", (0,), context=context)
            result, scene = self._watch.ground(request.text, earlier), self._watch.scene
            describe = self._describer(worth_describing(result), request.with_clouds, observation)
            question = result.question
        assert scene.cloud is not None
        cloud, placement, header = scene.cloud, observation.placement, _header(observation)
        count = request.max_objects or len(result.objects)
        objects, left_out = result.objects[:count], result.objects[count:]
        message = result.message + (f"; max_objects keeps the best {count}" if left_out else "")
        response = GroundObject.Response(
            status=getattr(Status, result.status.name),
            message=_noted(message, observation),
            header=header,
            objects=[describe(found) for found in objects],
            alternatives=[describe(found) for found in left_out + result.alternatives],
            question=question,
        )
        if result.destination:
            response.destination = _destination_message(result.destination, describe, placement.to_target)
        # Chatter hands the context back as it was. If that renewed it, a question could stay open for good.
        reply = Reply(response, context=None if result.context is context else result.context)
        if not objects:
            return reply
        points = cloud.select(np.concatenate([found.indices for found in objects]))
        reply = reply._replace(
            points=cloud_message(points, header, placement.to_target), best=_located(objects[0], observation)
        )
        if with_surroundings or request.with_scene:
            rest = scene.surroundings(objects[0].indices, objects[0].box)
            if request.with_scene:
                response.scene = cloud_message(rest, header, placement.to_target)
            if with_surroundings:
                reply = reply._replace(surroundings=cloud_message(rest, placement.sensor, placement.to_sensor))
        return reply

    def list_objects(self, request: ListObjects.Request, observation: Observation) -> ListObjects.Response:
        with self._seeing(observation):
            try:
                objects = self._watch.list_objects(request.labels or None)
            except ModelError as error:
                raise Refusal(Status.INVALID_REQUEST, str(error)) from None
            describe = self._describer(objects, request.with_clouds, observation)
        message = f"found {len(objects)} object{'s' * (len(objects) > 1)}" if objects else "there is nothing to list"
        return ListObjects.Response(
            status=Status.FOUND if objects else Status.NOT_FOUND,
            message=_noted(message, observation),
            header=_header(observation),
            objects=[describe(found) for found in objects],
        )

    def find(self, id: int, observation: Observation) -> LocatedObject | None:
        """None while the object is not in view. Raises NOT_FOUND once it is known to be gone."""
        with self._seeing(observation):
            found = self._watch.find(id)
        if not self._watch.remembers(id):
            raise Refusal(Status.NOT_FOUND, f"object {id} is gone, or can no longer be told from others")
        if found is None or observation.received.stamp - (found.last_seen or 0) > _VISIBLE:
            return None
        return _located(found, observation)

    def is_gone(self, id: int) -> bool:
        """As of the last look."""
        return self._watch.is_gone(id)

    def encode_ahead(self, observation: Observation) -> tuple[bool, float]:
        """Encode the scene if it has just come to rest. Says whether it is changing, and how long that took to see."""
        began, (received, placement, _), last = time.monotonic(), observation, self._polled
        if (delivery := _delivery(observation)).repeats(last):
            if not self._settling.changing:
                return False, 0.0
        elif not last or last.epoch != observation.epoch:
            self._settling = SettleDetector()
        seen, self._polled = received.decode(self._settings.now.max_points), delivery
        cloud = seen.cloud if isinstance(seen, FusedMap) else placement.bounds.crop(seen)
        settled, cost = self._settling.has_settled(_observed(cloud, placement)), time.monotonic() - began
        if settled:
            with self._seeing(observation):
                self._watch.prepare()
        return self._settling.changing, cost

    def _describer(
        self, described: list[GroundedObject], with_clouds: bool, observation: Observation
    ) -> Callable[[GroundedObject], ObjectMessage]:
        """Run the model for the descriptions of `described`, and return what makes any object's message."""
        cloud, header, pose = self._watch.scene.cloud, _header(observation), observation.placement.to_target
        assert cloud is not None
        descriptions = {found: found.description for found in described}

        def describe(found: GroundedObject) -> ObjectMessage:
            message = object_message(found, pose, header)
            message.description = descriptions.get(found, "")
            if with_clouds:
                message.cloud = cloud_message(cloud.select(found.indices), header, pose)
            return message

        return describe

    @contextmanager
    def _seeing(self, observation: Observation) -> Iterator[None]:
        try:
            self._see(observation)
            yield
        except (torch.OutOfMemoryError, MemoryError) as error:
            error.__traceback__ = self._last = None  # its frames hold the tensors
            self._watch.reset()
            _free_memory()
            advice = "crop or thin the cloud, or stop other programs there"
            raise Refusal(Status.INTERNAL_ERROR, f"out of memory on {self.device}; {advice}") from None

    def _see(self, observation: Observation) -> None:
        now, watch, (received, placement, epoch) = self._settings.now, self._watch, observation
        watch.max_object_age, self._grounder.max_points, self._grounder.max_characters = (
            now.max_object_age,
            now.max_points,
            now.max_characters,
        )
        if self._world != (epoch, placement.world_frame):
            self._world, self._last = (epoch, placement.world_frame), None
            watch.reset()
        last, self._last = self._last, None
        if not (delivery := _delivery(observation)).repeats(last):
            seen = received.decode(now.max_points)
            if isinstance(seen, FusedMap):
                seen = replace(seen, cloud=_placed(seen.cloud, placement))
            else:
                seen = _placed(seen, placement)
            watch.see(seen, received.stamp, placement.to_world, placement.bounds)
        self._last = delivery


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)  # glibc keeps what is freed, and loading frees hundreds of megabytes


def _delivery(observation: Observation) -> Delivery:
    received, placement, epoch = observation
    return Delivery(received.decode, epoch, received.latched, placement.observer, placement.bounds)


def _placed(cloud: PointCloud, placement: Placement) -> PointCloud:
    """A camera that was tied to `base_link` only so that RViz shows it must not tip the scene over."""
    up = placement.up
    if up is not None and not placement.up_is_trusted:
        sample = cloud.select(np.arange(0, len(cloud), 1 + len(cloud) // 4001))
        sensor = np.zeros(3) if cloud.viewpoint is None else cloud.viewpoint
        up = up if has_level_surface(sample.xyz[sample.valid()] - sensor, up) else None
    return _observed(cloud.replaced(up=up), placement)


def _observed(cloud: PointCloud, placement: Placement) -> PointCloud:
    """A fused map has an observer of its own."""
    return cloud if placement.observer is None else cloud.replaced(observer=placement.observer)


def _header(observation: Observation) -> Header:
    return Header(stamp=observation.received.header.stamp, frame_id=observation.placement.target_frame)


def _noted(message: str, observation: Observation) -> str:
    return message + (f" ({observation.received.note})" if observation.received.note else "")


def _destination_message(
    place: Destination, describe: Callable[[GroundedObject], ObjectMessage], pose: np.ndarray
) -> DestinationMessage:
    message = DestinationMessage(
        status=getattr(DestinationMessage, place.status.name),
        message=place.message,
        relation=place.relation,
        alternatives=[describe(found) for found in place.alternatives],
    )
    if place.object:
        message.object = describe(place.object)
    if place.position is not None:
        message.position = point_message(moved(place.position, pose))
    return message


def _located(found: GroundedObject, observation: Observation) -> LocatedObject:
    placement, header = observation.placement, _header(observation)
    in_world = found.box.moved(placement.to_world)
    return LocatedObject(header, object_message(found, placement.to_target, header), placement.world_frame, in_world)
