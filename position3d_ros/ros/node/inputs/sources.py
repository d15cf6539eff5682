"""Where the cloud behind an answer comes from: one camera's newest, or the map that all of them feed."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
from std_msgs.msg import Header

from position3d_ros.cloud.bounds import Bounds
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.fusion.voxel_map import Fused, FusedMap, Fusion, FusionConfig
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.poses import moved
from position3d_ros.ros.node.inputs.cameras import UNUSABLE, Camera
from position3d_ros.ros.node.inputs.received import Received
from position3d_ros.ros.node.inputs.transforms import Transforms
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal, Status

Claim = Callable[[], Received | None]  # gives the cloud once it is there; it may raise a Refusal
_TRAIL_STEP, _TRAIL_POSES = 40_000_000, 25  # ns between the poses that show how a camera has moved, and how many


class Source(Protocol):
    cameras: list[Camera]
    epoch: int  # it grows whenever all that was seen before is void

    def claim(self, not_before: float, since: float) -> Claim | None:
        """For the newest cloud as of now. None while none is stamped late enough; raises if there is none to use.

        `since` is when the request began, on the steady clock.
        """
        ...

    def advance(self) -> None: ...

    def start_over(self) -> None: ...

    def facts(self) -> dict[str, object]: ...


class SingleCamera:
    def __init__(self, camera: Camera, epoch: int) -> None:
        self.cameras, self.epoch = [camera], epoch

    def claim(self, not_before: float, since: float) -> Claim | None:
        (camera,) = self.cameras
        if camera.lags(not_before, since):
            return None
        received = camera.current()
        if received.latched:
            received = replace(received, note=f"from a latched map that is {camera.stamp_age(received):.1f} s old")
        return lambda: received

    def advance(self) -> None:
        """There is nothing to do between requests."""

    def start_over(self) -> None:
        self.epoch += 1

    def facts(self) -> dict[str, object]:
        return {}


@dataclass(eq=False)
class _CameraFeed:
    """One camera's way into the map. Frames are known by their arrival times."""

    camera: Camera
    held: Received | None = None  # while it waits for its transforms
    tried: float = -np.inf
    fused: float = -np.inf
    wanted: float = -np.inf  # a request waits for this one, or a later one
    failure: Refusal | None = None  # of the last that was tried
    stamp: int = 0  # ns, likewise


class FusedCameras:
    """Fuses on a thread of its own, so that a camera can look around while the model works. That calls `wake`."""

    def __init__(
        self, cameras: list[Camera], epoch: int, settings: Settings, transforms: Transforms, wake: Callable[[], None]
    ) -> None:
        self.cameras, self.epoch, self._settings, self._transforms, self._wake = (
            cameras,
            epoch,
            settings,
            transforms,
            wake,
        )
        self._worker, self._skipped = ThreadPoolExecutor(1, "fusion"), 0
        self._lanes = [_CameraFeed(camera) for camera in cameras]
        self._fusion: Fusion | None = None  # only the worker touches it, and the next
        self._lenses: dict[str, np.ndarray] = {}  # where each camera last was, in its cloud's frame
        self._running: tuple[_CameraFeed, Received, np.ndarray, int, Future] | None = None
        self._world: str | None = None
        self._map: Received | None = None
        self._size = (0, 0)

    def start_over(self) -> None:
        self.epoch, self._map, self._size = self.epoch + 1, None, (0, 0)
        for lane in self._lanes:
            lane.held, lane.failure, lane.tried, lane.fused, lane.stamp = None, None, -np.inf, -np.inf, 0

    def facts(self) -> dict[str, object]:
        return {"voxels": self._size[0], "keyframes": self._size[1], "frames skipped in fast motion": self._skipped}

    def claim(self, not_before: float, since: float) -> Claim | None:
        """A camera that has fallen silent does not stop the others. What it alone saw just ages."""
        live, failures = {}, []
        for lane in self._lanes:
            try:
                live[lane] = lane.camera.current(thorough=False).arrival
            except UNUSABLE as error:
                failures.append(Refusal.of(error))
        if any(lane.camera.lags(not_before, since) for lane in live):
            return None
        if not live:
            if all(camera.lags(not_before, since) for camera in self.cameras):
                return None
            raise failures[0]
        for lane, arrival in live.items():
            lane.wanted = arrival
        self.advance()
        return partial(self._collect, live, time.monotonic(), failures)

    def _collect(self, wanted: dict[_CameraFeed, float], since: float, silent: list[Refusal]) -> Received | None:
        behind = [lane for lane, arrival in wanted.items() if lane.fused < arrival]
        for lane in behind:
            if lane.failure is None or lane.tried < wanted[lane]:
                return None
            moving = lane.failure.status == Status.STALE_CLOUD
            if moving and time.monotonic() - since < self._settings.now.max_cloud_age:
                return None
            if lane.failure.status != Status.NO_CLOUD or len(behind) == len(wanted):
                raise Refusal.of(lane.failure)
        missing = [*silent, *(lane.failure for lane in behind)]
        return self._map and replace(self._map, note=f"one camera is left out: {missing[0]}" if missing else "")

    def advance(self) -> None:
        if self._running and self._running[-1].done():
            (lane, received, pose, epoch, work), self._running = self._running, None
            if epoch == self.epoch:
                self._take(lane, received, pose, work)
        for lane in sorted(self._lanes, key=lambda lane: lane.tried):
            if self._running is None:
                self._start(lane)

    def _start(self, lane: _CameraFeed) -> None:
        now, newest = self._settings.now, lane.camera.newest
        if newest is None or newest.arrival <= lane.tried:
            return
        if lane.tried >= lane.wanted and newest.arrival - lane.tried < 1 / now.update_rate:
            return
        received = lane.held = lane.held or newest
        first = next(camera.newest for camera in self.cameras if camera.newest)
        frame, at, world = (
            received.header.frame_id,
            Transforms.time_of(received),
            self._transforms.world_of(first.header.frame_id),
        )
        try:
            pose, bounds = self._transforms.pose_in(world, received), self._transforms.bounds(world, at)
        except Refusal as refusal:
            if time.monotonic() - received.arrival >= now.transform_wait:
                lane.held, lane.tried, lane.failure = None, received.arrival, Refusal.of(refusal)
            return
        if world != self._world:
            self._world = world
            self.start_over()
        trail = self._trail(frame, world, lane.stamp, at)
        camera = str(self._lanes.index(lane))
        work = self._worker.submit(
            self._fuse, received, pose, trail, camera, bounds, now.max_points, None if self._map else now.fusion
        )
        lane.held, lane.stamp, self._running = None, at, (lane, received, pose, self.epoch, work)
        work.add_done_callback(lambda _: self._wake())

    def _trail(self, frame: str, world: str, since: int, until: int) -> list[tuple[np.ndarray, float]]:
        trail = []
        for at in reversed(range(until - _TRAIL_STEP, since, -_TRAIL_STEP)[:_TRAIL_POSES]):
            try:
                trail.append((self._transforms.pose(frame, world, at), at / 1e9))
            except Refusal:
                continue
        return trail

    def _fuse(
        self,
        received: Received,
        pose: np.ndarray,
        trail: list[tuple[np.ndarray, float]],
        camera: str,
        bounds: Bounds,
        max_points: int,
        afresh: FusionConfig | None,
    ) -> tuple[Fused, FusedMap | None]:
        if afresh or self._fusion is None:
            self._fusion = Fusion(afresh, up=None)
            self._lenses.clear()
        cloud = received.decode(max_points)
        assert isinstance(cloud, PointCloud)
        # A view of one bare plane does not show where it was taken from.
        frame = PosedFrame.from_cloud(cloud.replaced(viewpoint=self._lenses.get(camera)), pose)
        self._lenses[camera] = moved(frame.pose[:3, 3], np.linalg.inv(pose))
        taken = Transforms.time_of(received) / 1e9 or received.stamp
        for earlier, stamp in [*trail, (pose, taken)]:
            self._fusion.move(earlier, stamp, camera)
        outcome = self._fusion.add(frame, taken, camera, bounds)
        return outcome, None if outcome is Fused.TOO_FAST else self._fusion.map()

    def _take(self, lane: _CameraFeed, received: Received, pose: np.ndarray, work: Future) -> None:
        lane.tried = received.arrival
        if error := work.exception():
            lane.failure = Refusal.of(error)
            return
        outcome, fused = work.result()
        if fused is None:
            self._skipped += 1
            lane.failure = Refusal(
                Status.STALE_CLOUD,
                f"the camera on {lane.camera.topic} moves too fast to be fused; "
                "hold it still, or raise max_speed and max_turn_rate",
            )
            return
        stamps = [received.header.stamp] + ([self._map.header.stamp] if self._map and outcome is Fused.ADDED else [])
        header = Header(stamp=max(stamps, key=lambda stamp: (stamp.sec, stamp.nanosec)), frame_id=self._world)
        self.epoch += outcome is Fused.STARTED_OVER
        lane.fused, lane.failure, self._size = received.arrival, None, (len(fused.cloud), len(fused.frames))
        self._map = Received(header, received.arrival, False, lambda _: fused, camera=(received.header, pose))
