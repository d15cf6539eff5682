"""The grounding node wires its parts together and follows the ROS lifecycle.

Callbacks share a thread and never wait.
"""

import threading
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any

from lifecycle_msgs.srv import ChangeState
from rclpy.action import ActionServer
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_srvs.srv import Trigger

from position3d_ros.cloud.fusion.motion import TIME_JUMP
from position3d_ros.errors import Position3DError, first_line
from position3d_ros.ros.node.diagnostics import Diagnostics
from position3d_ros.ros.node.idle_encoder import IdleEncoder
from position3d_ros.ros.node.inputs.cameras import open_cameras
from position3d_ros.ros.node.inputs.received import ReceivedCloud
from position3d_ros.ros.node.inputs.sources import FusedCameras, SingleCamera, Source
from position3d_ros.ros.node.inputs.transforms import Transforms
from position3d_ros.ros.node.outputs.object_frame import ObjectFrameMonitor
from position3d_ros.ros.node.outputs.topics import Outputs
from position3d_ros.ros.node.parameters import Parameters, Settings
from position3d_ros.ros.node.refusal import Refusal, Status
from position3d_ros.ros.node.requests import Requests
from position3d_ros.ros.node.track_action import TrackActionServer
from position3d_ros.ros.node.work_queue import STEADY, WorkQueue

if TYPE_CHECKING:
    from position3d_ros.ros.node.answering import Answerer

_PERIOD = 0.2  # s, between looks at the publishers' QoS and at the clock
# A change to these parameters needs another model, other subscriptions, or a new look at the scene.
_MODEL = {"model", "device"}
_INPUT = {"cloud_topics", "depth_topics", "color_topics", "fuse"}
_SCENE = {"world_frame", "viewpoint_frame", "workspace", "workspace_frame", "robot_volumes", "robot_padding"}
_SCENE |= {"depth_scale", "cloud_scale", *vars(Parameters().fusion)}
_SUCCESS = TransitionCallbackReturn.SUCCESS


class GroundingNode(LifecycleNode):
    """Only an external `configure` blocks, while the model loads. Setting `stop` ends that wait."""

    def __init__(self, stop: threading.Event | None = None, **options: Any) -> None:
        super().__init__("grounding_node", **options)
        self._stop, self._state, self._last_time = stop or threading.Event(), "unconfigured", 0
        self._loading: Future | None = None
        self._answerer: Answerer | None = None
        try:
            self._settings = settings = Settings(self, self._on_change)
        except Exception:
            self.destroy_node()
            raise
        self._transforms = Transforms(self, settings)
        self._queue = WorkQueue(self, settings, self._transforms, lambda: self._source)
        self._source = self._open_source(0)
        self._outputs = Outputs(self, settings)
        self.diagnostics = Diagnostics(self, lambda: self._source, self._describe)
        self._requests = Requests(self, settings, self._queue, self._outputs, self._model, self.diagnostics.record)
        self._tracking = TrackActionServer(
            self, settings, self._queue, self._requests, self._outputs.frame, self._model
        )
        self._idle_encoder = IdleEncoder(self, settings, self._queue, self._model)
        self._frame_monitor = ObjectFrameMonitor(self, settings, self._queue, self._outputs.frame, self._model)
        self._followed: list[ReceivedCloud] = []
        self.create_service(Trigger, "~/reset", self._reset)
        self.create_timer(_PERIOD, self._housekeeping, clock=STEADY)
        self._refuse_bad_transitions()
        self._starting = settings.now.autostart
        if self._starting:
            self._load()
        else:
            self._enter("unconfigured")
            self._advertise()

    def close(self) -> None:
        """Refuse all open requests, and any later one."""
        self._enter("shutting down")

    def destroy_node(self) -> None:
        """rclpy leaves these two alive, and with them the participant, whose shared memory would outlast the exit."""
        for action_server in [waitable for waitable in self.waitables if isinstance(waitable, ActionServer)]:
            action_server.destroy()
        self._state_machine.destroy_when_not_in_use()
        super().destroy_node()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        loading = self._loading or self._load()
        while not wait([loading], 0.1).done and not self._stop.is_set():
            pass
        error = loading.exception() if loading.done() else InterruptedError("the node is shutting down")
        if error:
            self._loading = None
            self.diagnostics.record_error(str(error))
            self.get_logger().error(f"cannot configure: {error}")
            return TransitionCallbackReturn.FAILURE
        self._answerer = loading.result()
        if self._answerer.device_note:
            self.get_logger().warning(self._answerer.device_note)
        return self._enter("inactive")

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.get_logger().info(f"ready on {self._describe()[1]}: call {self.resolve_service_name('ground_object')}")
        return self._enter("active")

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter("inactive")

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._unload()
        return self._enter("unconfigured")

    on_error = on_cleanup

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._starting = False
        self._unload()
        return self._enter("finalized")

    def _enter(self, state: str) -> TransitionCallbackReturn:
        self._state = state
        if state == "active":
            self._queue.open()
        else:
            self._queue.close(f"the node is {state}" + "; activate it first" * (state in ("unconfigured", "inactive")))
            self._tracking.wake()
            self._outputs.frame.stop()
        return _SUCCESS

    def _load(self) -> Future:
        def load() -> "Answerer":
            from position3d_ros.ros.node.answering import Answerer  # here, so that signals are heard while torch loads

            return Answerer(self._settings)

        self.get_logger().info(f"loading {self._settings.now.model}")
        self._loading = self._queue.worker.submit(load)
        return self._loading

    def _unload(self) -> None:
        if self._answerer:
            self._queue.worker.submit(self._answerer.close)
        self._answerer = self._loading = None
        self._start_over()

    def _model(self) -> "Answerer":
        if self._answerer is None:
            raise Refusal(Status.NOT_READY, f"the node is {self._state}")
        return self._answerer

    def _describe(self) -> tuple[str, str, str]:
        device = (self._answerer.device, self._answerer.device_note) if self._answerer else ("", "")
        return "loading" if self._starting else self._state, *device

    def _advertise(self) -> None:
        self._tracking.advertise()
        self._requests.advertise()

    def _housekeeping(self) -> None:
        for camera in self._source.cameras:
            camera.match_publishers()
        for received in self._followed:  # from the last period, so their transforms have had time to come
            self._transforms.follow(received)
        self._followed = [camera.newest for camera in self._source.cameras if camera.newest]
        before, self._last_time = self._last_time, self.get_clock().now().nanoseconds
        if self._last_time < before - TIME_JUMP * 1e9:
            for camera in self._source.cameras:
                camera.drop_future_cloud()
            self._on_cloud(time_jumped=True)
        self._queue.advance()
        if self._starting and self._loading and self._loading.done():
            self._start_up(self._loading)

    def _start_up(self, loading: Future) -> None:
        self._starting = False
        if error := loading.exception():
            raise Position3DError(str(error) if isinstance(error, Position3DError) else repr(error)) from error
        if self._state == "unconfigured":
            self.trigger_configure()
        if self._state == "inactive":
            self.trigger_activate()
        self._advertise()

    def _open_source(self, epoch: int) -> Source:
        cameras = open_cameras(self, self._settings, self._on_cloud)
        if self._settings.now.fuse:
            return FusedCameras(cameras, epoch, self._settings, self._transforms, self._queue.wake)
        return SingleCamera(cameras[0], epoch)

    def _on_cloud(self, time_jumped: bool) -> None:
        if time_jumped:
            self.get_logger().info("time jumped back, so the scene is dropped", throttle_duration_sec=5)
            self._transforms.forget()
            self._start_over()
        self._queue.advance()

    def _start_over(self) -> None:
        self._source.start_over()
        self._queue.restart()
        self._outputs.forget()

    def _reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._start_over()
        return Trigger.Response(success=True, message="the map, all ids and all conversations are forgotten")

    def _on_change(self, names: set[str]) -> None:
        if names & _MODEL and self._loading:
            raise Position3DError(
                f"{min(names & _MODEL)} cannot change while a model is loaded: deactivate and clean up first"
            )
        if names & _INPUT:
            for subscription in (
                subscription for camera in self._source.cameras for subscription in camera.subscriptions
            ):
                subscription.close()
            self._source = self._open_source(self._source.epoch)
        if names & (_INPUT | _SCENE):
            self._start_over()

    def _refuse_bad_transitions(self) -> None:
        """rclpy raises on a transition that the state does not allow, and leaves its client without a reply."""
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def checked(request: ChangeState.Request, response: ChangeState.Response) -> ChangeState.Response:
            try:
                return change_state(request, response)
            except RuntimeError as error:
                self.get_logger().warning(first_line(error))
                return ChangeState.Response(success=False)

        service.callback = checked
