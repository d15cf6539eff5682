"""The node publishes its health, and that of each camera, on /diagnostics."""

import time
from collections import deque
from collections.abc import Callable
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

from position3d_ros.ros.messages import seconds
from position3d_ros.ros.node.inputs.cameras import UNUSABLE, Camera
from position3d_ros.ros.node.inputs.sources import Source
from position3d_ros.ros.node.refusal import ANSWERED, STATUS_NAMES, Status
from position3d_ros.ros.node.work_queue import STEADY
from position3d_ros.srv import GroundObject, ListObjects

_PERIOD = 1.0  # s
_RECENT = 30.0  # s for which a fault of the node's own keeps it at ERROR


class Diagnostics:
    """`state` gives the lifecycle state, the device, and what is wrong with the device that was wanted."""

    def __init__(self, node: Node, source: Callable[[], Source], state: Callable[[], tuple[str, str, str]]) -> None:
        self._node, self._source, self._state = node, source, state
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._latencies: deque[float] = deque(maxlen=20)
        self._requests, self._last_error, self._faulted = 0, "", -float("inf")
        node.create_timer(_PERIOD, self._publish, clock=STEADY)

    def record(self, response: GroundObject.Response | ListObjects.Response) -> None:
        self._requests += 1
        if response.status in ANSWERED:
            self._latencies.append(seconds(response.elapsed))
        else:
            self.record_error(
                f"{STATUS_NAMES[response.status]}: {response.message}", response.status == Status.INTERNAL_ERROR
            )

    def record_error(self, message: str, fault: bool = True) -> None:
        self._last_error, self._faulted = message, time.monotonic() if fault else self._faulted

    def _publish(self) -> None:
        source, (state, device, note) = self._source(), self._state()
        cameras = [self._camera(camera) for camera in source.cameras]
        level, message = (DiagnosticStatus.OK, "ready") if state == "active" else (DiagnosticStatus.WARN, state)
        if note:
            level, message = DiagnosticStatus.WARN, f"{message}; {note}"
        if time.monotonic() - self._faulted < _RECENT:
            level, message = DiagnosticStatus.ERROR, self._last_error
        details = {"state": state, "device": device, "requests": self._requests, "last error": self._last_error}
        details["latency (s)"] = f"{median(self._latencies):.3f}" if self._latencies else ""
        statuses = [self._status("grounding", level, message, details | source.details()), *cameras]
        self._publisher.publish(
            DiagnosticArray(header=Header(stamp=self._node.get_clock().now().to_msg()), status=statuses)
        )

    def _camera(self, camera: Camera) -> DiagnosticStatus:
        try:
            level, message = (
                DiagnosticStatus.OK,
                "a latched map" if camera.current(check_points=False).latched else "live",
            )
        except UNUSABLE as error:
            level, message = DiagnosticStatus.ERROR, str(error)
        details = {
            "cloud rate (Hz)": f"{camera.rate():.1f}",
            "cloud age (s)": f"{camera.stamp_age(camera.newest):.2f}" if camera.newest else "",
            "reliability": "reliable" if camera.subscriptions[0].reliable else "best effort",
        }
        return self._status(camera.topic, level, message, details)

    def _status(self, part: str, level: bytes, message: str, details: dict) -> DiagnosticStatus:
        name, values = (
            self._node.get_fully_qualified_name(),
            [KeyValue(key=k, value=str(v)) for k, v in details.items()],
        )
        return DiagnosticStatus(
            level=level, name=f"{name.lstrip('/')}: {part}", message=message, hardware_id=name, values=values
        )
