"""A Watch answers sentences about a stream of clouds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from position3d_ros.cloud.bounds import Bounds
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.fusion.voxel_map import MAX_OBJECT_AGE, FusedMap, checked_observer
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import CloudError, StaleError
from position3d_ros.geometry.masks import Masks
from position3d_ros.geometry.poses import moved
from position3d_ros.geometry.voxels import group_members
from position3d_ros.grounder import Grounder, warm_up_cloud
from position3d_ros.models.context import Referent
from position3d_ros.models.result import GroundedObject, Result, describe
from position3d_ros.models.scene import Scene
from position3d_ros.tracking.change import Snapshot, unchanged_embeddings
from position3d_ros.tracking.identities import Tracker
from position3d_ros.tracking.patching import patched
from position3d_ros.tracking.pins import Pin
from position3d_ros.tracking.registration import LARGE, SAMPLES, ObjectSample
from position3d_ros.tracking.signature import Difference

_SAME_PART = 0.03  # m; a part that keeps its distance from the rest, to within this, has moved with it
_MAX_ASSEMBLIES, _MAX_PINS = 100, 100
_SAME_OBJECT = 0.5  # an IoU
_SAME_EXTENT, _WHOLE_PART = 0.7, 0.8  # the IoU of an answer with the things that it holds this share of


@dataclass(eq=False)
class _KeptScene:
    scene: Scene
    cloud: PointCloud
    snapshot: Snapshot
    levelled: Snapshot  # of the cloud in which up was last found, so that slow drift adds up and is seen
    instances: np.ndarray  # [N], flat; -1 where there is none
    things: dict[int, ObjectSample] = field(default_factory=dict)  # by id, in the order of their labels
    labels: dict[int, int] = field(default_factory=dict)  # by id
    sizes: dict[int, int] = field(default_factory=dict)  # in points, by label
    strays: dict[int, int] = field(default_factory=dict)  # the ids of objects that are no thing, by their own
    pinned: dict[int, GroundedObject | None] = field(default_factory=dict)  # by id, once a pin has been looked for

    @cached_property
    def own_tokens(self) -> set[int]:
        """These are the tokens that the things are made of. Other segmenters add more, which overlap them."""
        return set(np.flatnonzero(np.bincount(self.scene.point_tokens + 1)[1:]).tolist())


class Watch:
    """Keeps a scene for as long as nothing in it changes, and gives each object an id that follows it.

    max_object_age: the seconds that an object of a fused map may have been out of view.
    observer: a position and a direction [2, 3] in the frame that stands still, from which "left" is seen.
    """

    def __init__(
        self, grounder: Grounder, max_object_age: float = MAX_OBJECT_AGE, observer: ArrayLike | None = None
    ) -> None:
        self.grounder, self.max_object_age, self.observer = grounder, max_object_age, checked_observer(observer)
        self._tracker = Tracker()
        self.reset()

    def reset(self) -> None:
        """Forget the scene and all its objects."""
        self._kept: _KeptScene | None = None
        self._map: FusedMap | None = None
        self._stamp, self._bounds = 0.0, Bounds()
        self._assemblies: dict[int, dict[int, float]] = {}  # by id: the ids of its other parts, and their distances
        self._pins: dict[int, Pin] = {}  # by id, the newest last
        self._tracker.reset()

    def warm_up(self) -> None:
        """Compile and load what the first real clouds and sentence would otherwise wait for."""
        for shift in (0.0, 0.05):
            self.see(warm_up_cloud(shift), 0.0)
        self.ground("the can")
        self.reset()

    @property
    def scene(self) -> Scene:
        """Indices in answers are into its cloud, which may be an earlier one that shows the same."""
        return self._current.scene

    @property
    def _current(self) -> _KeptScene:
        if self._kept is None:
            raise CloudError("no cloud has been seen yet")
        return self._kept

    def see(
        self, seen: PointCloud | FusedMap, stamp: float, pose: np.ndarray | None = None, bounds: Bounds | None = None
    ) -> bool:
        """Take in the newest cloud or map, and say whether anything has changed.

        stamp: seconds. pose: 4x4, from the cloud's frame to one that stands still, if the camera moves.
        bounds: in the cloud's frame.
        """
        kept, self._kept = self._kept, None  # if this cloud is refused, the last must not answer for it
        self._stamp, self._bounds, pose = stamp, bounds or Bounds(), np.eye(4) if pose is None else pose
        self._map = seen if isinstance(seen, FusedMap) else None
        cloud = seen.cloud if isinstance(seen, FusedMap) else self._bounds.crop(seen)
        if self.observer is not None:
            cloud = cloud.replaced(observer=(self.observer - [pose[:3, 3], np.zeros(3)]) @ pose[:3, :3])
        frames = self._map.frames if self._map else []
        if kept is None:
            self._kept = self._identify(self.grounder.segment(cloud, frames), cloud, frames, pose)
            return True
        change = kept.snapshot.compare(snapshot := Snapshot(cloud, kept.scene.frame.sensor, pose))
        if not (change.scene_changed or change.camera_moved):
            self._tracker.refresh(stamp)
            self._kept = kept
            return False
        scene, keeps_up = kept.scene, not change.scene_changed
        if change.scene_changed:
            if change.difference and not change.camera_moved:
                cloud = _patched(kept, cloud, change.difference)
            keeps_up = bool(change.difference) and cloud.up is None and kept.levelled.is_mostly_like(snapshot)
            scene = self.grounder.segment(cloud.replaced(up=scene.up) if keeps_up else cloud, frames)
        new = self._identify(scene, cloud if change.scene_changed else kept.cloud, frames, pose)
        if change.scene_changed:
            new.scene = replace(scene, embeddings=unchanged_embeddings(kept.scene, kept.snapshot, scene, new.snapshot))
        new.levelled, self._kept = kept.levelled if keeps_up else new.snapshot, new
        return True

    def prepare(self) -> None:
        """Do now what the next sentence would otherwise wait for: find what the scene's things look like."""
        self._current.scene = self.grounder.complete(self.scene)

    def ground(self, text: str, after: Result | None = None) -> Result:
        """As `Grounder.ground`. Raises StaleError if the answer rests on something that has long been out of view."""
        self.prepare()
        return self.grounder.answer(self.scene, text, after, self)[0]

    def list_objects(self, labels: Sequence[str] | None = None) -> list[GroundedObject]:
        """As `Grounder.list_objects`, with ids that last."""
        self.prepare()
        return self.grounder.list_objects(self.scene, labels, self)

    def locate(self, referent: Referent) -> np.ndarray | None:
        """Return the tokens that an object of an earlier answer has now, or None if it is not in view."""
        found = self.find(referent.id) if referent.lasting else None
        if found is None or found.tokens:
            return None if found is None else np.array(found.tokens)
        masks = self.scene.masks
        shared = masks.shared_with(Masks.from_indices([found.indices], len(masks.labels)))[:, 0]
        ious = shared / (masks.sizes + len(found.indices) - shared)
        return ious.argmax(keepdims=True) if ious.max() > _SAME_OBJECT else None

    def name(self, result: Result) -> Result:
        """Give the objects of an answer on this scene their lasting ids."""
        objects, alternatives, anchors = self._named([result.objects, result.alternatives], result.anchors)
        for role, group in (
            ("the object", objects),
            ("a thing that the sentence places it by", anchors * bool(objects)),
        ):
            age = max((self._stamp - (found.last_seen or 0.0) for found in group), default=0.0)
            if age > self.max_object_age:
                since = f"was last seen {age:.1f} s ago" if np.isfinite(age) else "is no longer in the map"
                raise StaleError(f"{role} {since} (the limit is {self.max_object_age:g} s); look at it again")
        for found in objects:
            self._tracker.accept(found.id)
        return replace(result, objects=objects, alternatives=alternatives, anchors=anchors)

    def find(self, id: int) -> GroundedObject | None:
        """The object with this id as it is now, with a score of 1; None if it is hidden or not in the scene."""
        kept = self._current
        if pinned := self._pinned(id):
            return self._vouched(replace(pinned, score=1.0), id)
        if id not in kept.things or self._tracker.is_hidden(id):
            return None
        parts = self._assemblies.get(id, {})
        ids = [
            id,
            *(part for part in parts.keys() & kept.things if abs(self._apart(id, part) - parts[part]) < _SAME_PART),
        ]
        tokens = np.unique(kept.scene.point_tokens[np.isin(kept.instances, [kept.labels[part] for part in ids])])
        return self._vouched(describe(kept.scene, 1.0, tokens[tokens >= 0]), id) if tokens.max() >= 0 else None

    def remembers(self, id: int) -> bool:
        """Whether the object is in the scene, or may only be hidden or out of view."""
        return self._tracker.remembers(id) or bool(self._kept and self._pinned(id))

    def is_gone(self, id: int) -> bool:
        """Whether the object's place has been seen without it, and it has not been found elsewhere."""
        return self._tracker.is_gone(id) and id not in self._current.strays.values() and not self._pinned(id)

    def _identify(self, scene: Scene, cloud: PointCloud, frames: list[PosedFrame], pose: np.ndarray) -> _KeptScene:
        instances, sensor = self.grounder.instances(scene), scene.frame.sensor
        members = {i: own for i, own in enumerate(group_members(instances, instances.max() + 1)) if len(own)}
        samples = (cloud.select(own[:: 1 + len(own) // SAMPLES]) for own in members.values())
        axes = scene.axes @ pose[:3, :3].T
        things = [
            ObjectSample(moved(points.xyz.astype(float), pose), points.rgb_or_black(), axes) for points in samples
        ]
        view = partial(_view, frames[-1:], cloud.replaced(viewpoint=sensor), pose)
        ids = self._tracker.update(things, view, self._stamp)
        by_id, labels = dict(zip(ids, things, strict=True)), dict(zip(ids, members, strict=True))
        snapshot = Snapshot(cloud, sensor, pose, scene.point_tokens)
        return _KeptScene(
            scene, cloud, snapshot, snapshot, instances, by_id, labels, {i: len(own) for i, own in members.items()}
        )

    def _named(self, groups: list[list[GroundedObject]], anchors: list[GroundedObject]) -> list[list[GroundedObject]]:
        """The groups and then the anchors, with lasting ids. No two candidates share one."""
        kept = self._current
        used: set[int] = set()
        ids = {label: id for id, label in kept.labels.items()}

        def with_id(found: GroundedObject, candidate: bool) -> GroundedObject:
            found = replace(found, parent=found.parent and with_id(found.parent, False))
            labels, counts = np.unique(kept.instances[found.indices], return_counts=True)
            main, sizes = ids.get(labels[counts.argmax()]), np.array([kept.sizes.get(own, np.inf) for own in labels])
            held = counts == sizes  # a mask that only spills over onto a thing does not make that a part
            if added := any(token not in kept.own_tokens for token in found.tokens):
                held = counts > _WHOLE_PART * sizes
                shared = counts[held].sum()
                same = held[counts.argmax()] and shared > _SAME_EXTENT * (counts.sum() + sizes[held].sum() - shared)
                main = main if same else None
            if main is None or (candidate and main in used):
                if found.id not in kept.strays:
                    kept.strays[found.id] = (added and self._pinned_as(found, used)) or self._tracker.new_id()
                main = kept.strays[found.id]
            elif candidate:
                parts = [ids[label] for label in labels[held]]
                self._assemblies.pop(main, None)
                self._assemblies[main] = {part: self._apart(main, part) for part in parts if part != main}
            if candidate:
                self._pins.pop(main, None)
                if added:
                    self._pins[main], kept.pinned[main] = Pin.of(found, kept.cloud, kept.snapshot.pose), found
            used.add(main)
            return self._vouched(found, main)

        named = [[with_id(found, True) for found in group] for group in groups]
        self._assemblies = dict(list(self._assemblies.items())[-_MAX_ASSEMBLIES:])
        self._pins = dict(list(self._pins.items())[-_MAX_PINS:])
        return [*named, [with_id(found, False) for found in anchors]]

    def _pinned(self, id: int) -> GroundedObject | None:
        kept = self._current
        if id in self._pins and id not in kept.pinned:
            kept.pinned[id] = self._pins[id].find_in(kept.cloud, kept.snapshot.pose)
        return kept.pinned[id] if id in self._pins else None

    def _pinned_as(self, found: GroundedObject, used: set[int]) -> int | None:
        """The id under which these points were pinned in an earlier scene."""
        for id in self._pins.keys() - used - self._current.things.keys():
            if pinned := self._pinned(id):
                shared = len(np.intersect1d(pinned.indices, found.indices, assume_unique=True))
                if shared > _SAME_OBJECT * (len(pinned.indices) + len(found.indices) - shared):
                    return id
        return None

    def _apart(self, first: int, second: int) -> float:
        things = self._current.things
        return float(np.linalg.norm(things[first].extent[:3] - things[second].extent[:3]))

    def _vouched(self, found: GroundedObject, id: int) -> GroundedObject:
        xyz = self._current.cloud.select(found.indices).xyz
        last_seen = self._map.last_seen(xyz) if self._map else self._stamp
        return replace(found, id=id, last_seen=last_seen, truncated=found.truncated or self._bounds.cuts(xyz))


def _patched(kept: _KeptScene, cloud: PointCloud, change: Difference) -> PointCloud:
    """A thing that has changed anywhere is taken anew as a whole, unless it is as large as a table."""
    lost, gained = (side.points[side.changed] for side in change)
    small = [kept.labels[id] for id, thing in kept.things.items() if thing.extent[4] < LARGE]
    touched = np.intersect1d(kept.instances[lost], small)
    lost = np.concatenate([lost, np.flatnonzero(np.isin(kept.instances, touched))])
    changes = np.concatenate([kept.cloud.select(lost).xyz, cloud.select(gained).xyz])
    return patched(kept.cloud, cloud, kept.scene.frame.sensor, changes)


def _view(frames: list[PosedFrame], cloud: PointCloud, pose: np.ndarray) -> PosedFrame | None:
    try:
        return replace(frames[0], pose=pose @ frames[0].pose) if frames else PosedFrame.from_cloud(cloud, pose)
    except CloudError:  # another program's map need not look like a camera's view
        return None
