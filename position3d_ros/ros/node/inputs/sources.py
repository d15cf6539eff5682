"""A source supplies the cloud that a request is answered on: one camera's newest, or a map fused from all."""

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
from position3d_ros.ros.node.inputs.received import ReceivedCloud
from position3d_ros.ros.node.inputs.transforms import Transforms
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal, Status

PendingCloud = Callable[[], ReceivedCloud | None]  # gives the cloud once it is there; it may raise a Refusal
_TRAJECTORY_STEP, _TRAJECTORY_POSES = (
    40_000_000,
    25,
)  # ns between the poses that show how a camera has moved, and how many


class Source(Protocol):
    cameras: list[Camera]
    epoch: int  # it grows whenever all earlier clouds are dropped

    def request_cloud(self, not_before: float, since: float) -> PendingCloud | None:
        """Ask for the newest cloud as of now. Return None while none is stamped late enough; raise if none is usable.

        `since` is when the request began, on the steady clock.
        """
        ...

    def advance(self) -> None: ...

    def start_over(self) -> None: ...

    def details(self) -> dict[str, object]: ...


class SingleCamera:
    def __init__(self, camera: Camera, epoch: int) -> None:
        self.cameras, self.epoch = [camera], epoch

    def request_cloud(self, not_before: float, since: float) -> PendingCloud | None:
        (camera,) = self.cameras
        if camera.must_wait(not_before, since):
            return None
        received = camera.current()
        if received.latched:
            received = replace(received, note=f"from a latched map that is {camera.stamp_age(received):.1f} s old")
        return lambda: received

    def advance(self) -> None:
        """There is nothing to do between requests."""

    def start_over(self) -> None:
        self.epoch += 1

    def details(self) -> dict[str, object]:
        return {}


@dataclass(eq=False)
class _CameraFeed:
    """This records how far one camera's frames have been fused. Frames are identified by their arrival times."""

    camera: Camera
    held: ReceivedCloud | None = None  # while it waits for its transforms
    tried: float = -np.inf
    fused: float = -np.inf
    wanted: float = -np.inf  # a request waits for this one, or a later one
    failure: Refusal | None = None  # of the last that was tried
    stamp: int = 0  # ns, likewise


class FusedCameras:
    """Frames are fused on a thread of their own, so that mapping goes on while the model works. Each calls `wake`."""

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
        self._feeds = [_CameraFeed(camera) for camera in cameras]
        self._fusion: Fusion | None = None  # only the worker touches it, and the next
        self._viewpoints: dict[str, np.ndarray] = {}  # where each camera last was, in its cloud's frame
        self._running: tuple[_CameraFeed, ReceivedCloud, np.ndarray, int, Future] | None = None
        self._world: str | None = None
        self._map: ReceivedCloud | None = None
        self._size = (0, 0)

    def start_over(self) -> None:
        self.epoch, self._map, self._size = self.epoch + 1, None, (0, 0)
        for feed in self._feeds:
            feed.held, feed.failure, feed.tried, feed.fused, feed.stamp = None, None, -np.inf, -np.inf, 0

    def details(self) -> dict[str, object]:
        return {"voxels": self._size[0], "keyframes": self._size[1], "frames skipped in fast motion": self._skipped}

    def request_cloud(self, not_before: float, since: float) -> PendingCloud | None:
        """A camera that has fallen silent does not stop the others. What it alone saw just ages."""
        live, failures = {}, []
        for feed in self._feeds:
            try:
                live[feed] = feed.camera.current(check_points=False).arrival
            except UNUSABLE as error:
                failures.append(Refusal.of(error))
        if any(feed.camera.must_wait(not_before, since) for feed in live):
            return None
        if not live:
            if all(camera.must_wait(not_before, since) for camera in self.cameras):
                return None
            raise failures[0]
        for feed, arrival in live.items():
            feed.wanted = arrival
        self.advance()
        return partial(self._collect, live, time.monotonic(), failures)

    def _collect(self, wanted: dict[_CameraFeed, float], since: float, silent: list[Refusal]) -> ReceivedCloud | None:
        behind = [feed for feed, arrival in wanted.items() if feed.fused < arrival]
        for feed in behind:
            if feed.failure is None or feed.tried < wanted[feed]:
                return None
            moving = feed.failure.status == Status.STALE_CLOUD
            if moving and time.monotonic() - since < self._settings.now.max_cloud_age:
                return None
            if feed.failure.status != Status.NO_CLOUD or len(behind) == len(wanted):
                raise Refusal.of(feed.failure)
        missing = [*silent, *(feed.failure for feed in behind)]
        return self._map and replace(self._map, note=f"one camera is left out: {missing[0]}" if missing else "")

    def advance(self) -> None:
        if self._running and self._running[-1].done():
            (feed, received, pose, epoch, future), self._running = self._running, None
            if epoch == self.epoch:
                self._finish(feed, received, pose, future)
        for feed in sorted(self._feeds, key=lambda feed: feed.tried):
            if self._running is None:
                self._start(feed)

    def _start(self, feed: _CameraFeed) -> None:
        now, newest = self._settings.now, feed.camera.newest
        if newest is None or newest.arrival <= feed.tried:
            return
        if feed.tried >= feed.wanted and newest.arrival - feed.tried < 1 / now.update_rate:
            return
        received = feed.held = feed.held or newest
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
                feed.held, feed.tried, feed.failure = None, received.arrival, Refusal.of(refusal)
            return
        if world != self._world:
            self._world = world
            self.start_over()
        trajectory = self._trajectory(frame, world, feed.stamp, at)
        camera = str(self._feeds.index(feed))
        future = self._worker.submit(
            self._fuse, received, pose, trajectory, camera, bounds, now.max_points, None if self._map else now.fusion
        )
        feed.held, feed.stamp, self._running = None, at, (feed, received, pose, self.epoch, future)
        future.add_done_callback(lambda _: self._wake())

    def _trajectory(self, frame: str, world: str, since: int, until: int) -> list[tuple[np.ndarray, float]]:
        trajectory = []
        for at in reversed(range(until - _TRAJECTORY_STEP, since, -_TRAJECTORY_STEP)[:_TRAJECTORY_POSES]):
            try:
                trajectory.append((self._transforms.pose(frame, world, at), at / 1e9))
            except Refusal:
                continue
        return trajectory

    def _fuse(
        self,
        received: ReceivedCloud,
        pose: np.ndarray,
        trajectory: list[tuple[np.ndarray, float]],
        camera: str,
        bounds: Bounds,
        max_points: int,
        new_map_config: FusionConfig | None,
    ) -> tuple[Fused, FusedMap | None]:
        if new_map_config or self._fusion is None:
            self._fusion = Fusion(new_map_config, up=None)
            self._viewpoints.clear()
        cloud = received.decode(max_points)
        assert isinstance(cloud, PointCloud)
        # A view of one bare plane does not show where it was taken from.
        frame = PosedFrame.from_cloud(cloud.replaced(viewpoint=self._viewpoints.get(camera)), pose)
        self._viewpoints[camera] = moved(frame.pose[:3, 3], np.linalg.inv(pose))
        taken = Transforms.time_of(received) / 1e9 or received.stamp
        for earlier, stamp in [*trajectory, (pose, taken)]:
            self._fusion.move(earlier, stamp, camera)
        outcome = self._fusion.add(frame, taken, camera, bounds)
        return outcome, None if outcome is Fused.TOO_FAST else self._fusion.map()

    def _finish(self, feed: _CameraFeed, received: ReceivedCloud, pose: np.ndarray, future: Future) -> None:
        feed.tried = received.arrival
        if error := future.exception():
            feed.failure = Refusal.of(error)
            return
        outcome, fused = future.result()
        if fused is None:
            self._skipped += 1
            feed.failure = Refusal(
                Status.STALE_CLOUD,
                f"the camera on {feed.camera.topic} moves too fast to be fused; "
                "hold it still, or raise max_speed and max_turn_rate",
            )
            return
        stamps = [received.header.stamp] + ([self._map.header.stamp] if self._map and outcome is Fused.ADDED else [])
        header = Header(stamp=max(stamps, key=lambda stamp: (stamp.sec, stamp.nanosec)), frame_id=self._world)
        self.epoch += outcome is Fused.STARTED_OVER
        feed.fused, feed.failure, self._size = received.arrival, None, (len(fused.cloud), len(fused.frames))
        self._map = ReceivedCloud(header, received.arrival, False, lambda _: fused, camera=(received.header, pose))
