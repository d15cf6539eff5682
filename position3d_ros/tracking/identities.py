"""Data association says which object of a new scene is which of the last.

In doubt an object gets a new id: a lost object is better than its twin.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.geometry.visibility import GONE
from position3d_ros.tracking.registration import LARGE, ObjectSample, align, hues_of, is_misplaced, is_obscured

_ALIKE = 0.8  # the overlap of two things' shares of the colour terms
_SAME_SIZE, _SIMILAR_SIZE = 1.5, 2.5  # ratios of diagonals: of a thing that has moved, and of one that is partly hidden
_OVERLAP = 0.75  # the share of points that lie on the other's in a thing that has stayed
_NUDGE = 0.6  # of a thing's width; its centre seems to move by this much when it is seen from elsewhere
_REACH, _SPEED, _MAX_SLIDE = 0.15, 0.5, 0.5  # m, m/s and m: how far a thing may slide between two scenes
_CLEARLY = 2.5  # times farther, for a rival to be ruled out
_LEFT, _GONE = 0.1, 0.4  # shares of a thing's points where the camera now sees something else
_PATIENCE = 1.5  # s that a thing keeps its id while its place looks empty, since a hand that moves it may merge with it
_SETTLED = 2.0  # s without a change, after which what covers a thing is no longer passing by
_MAX_REMEMBERED = 500
_NUMBERS = count(1)  # one for the process, so that a model that is loaded again gives no id twice

LazyFrame = Callable[[], PosedFrame | None]  # the camera's frame, if the cloud has one


@dataclass(eq=False)
class _Track:
    thing: ObjectSample  # as it was when nothing obscured it
    stamp: float  # when it was last in a scene
    born: int  # the number of the scene that it first came in
    clear: int  # and of the last that showed it plainly
    present: bool = True
    gone: bool = False  # its place has been seen without it
    replaced: bool = False  # a thing of its colours and of another shape stands in its place
    hidden: ObjectSample | None = None  # what shows of it, if that would give a wrong centroid


class _Pair(NamedTuple):
    id: int
    new: int
    distance: float
    still: bool
    aligned: ObjectSample | None  # the known thing where the new one is; None if their shapes were not compared


class Tracker:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget everything. No id is ever given twice."""
        self._tracks: dict[int, _Track] = {}
        self._before: LazyFrame = lambda: None
        self._scenes, self._changed = 0, 0.0

    def new_id(self) -> int:
        return next(_NUMBERS)

    def remembers(self, id: int) -> bool:
        return id in self._tracks

    def is_gone(self, id: int) -> bool:
        return id not in self._tracks or self._tracks[id].gone or self._tracks[id].replaced

    def is_hidden(self, id: int) -> bool:
        """Whether so much of a thing in the scene is covered that it seems to be elsewhere."""
        return id in self._tracks and self._tracks[id].hidden is not None

    def accept(self, id: int) -> None:
        """If what covers the thing has come to stay, take what shows of it for the whole from now on."""
        track = self._tracks.get(id)
        if track and track.hidden and track.stamp - self._changed >= _SETTLED:
            track.thing, track.hidden = track.hidden, None

    def refresh(self, stamp: float) -> None:
        """The last scene still holds."""
        for id, track in list(self._tracks.items()):
            if track.present:
                track.stamp = stamp
            elif track.gone and stamp - track.stamp > _PATIENCE:
                del self._tracks[id]

    def update(self, things: list[ObjectSample], view: LazyFrame, stamp: float) -> list[int]:
        """The ids of a new scene's things. Its `view` is first called when there are two scenes to compare."""
        view, before = cache(view), self._before()
        frame = view() if self._tracks else None
        for track in self._tracks.values():
            if before and track.present and track.thing.view is None:
                track.thing = track.thing.seen_in(before)
            track.replaced = False
        left = cache(lambda id: self._tracks[id].thing.share_missing_from(frame) if frame else 0.0)
        came = cache(lambda new: before is not None and things[new].share_missing_from(before) > _LEFT)
        pairs = self._pairs(things, frame, stamp, lambda id, new: left(id) > _LEFT and came(new))
        # A scrap that showed of a thing while it was hidden has no claim to it once it is seen again.
        hidden_since = {
            pair.new: track.clear
            for pair in pairs
            if pair.still and not (track := self._tracks[pair.id]).present and not track.gone
        }
        pairs = [pair for pair in pairs if self._tracks[pair.id].born <= hidden_since.get(pair.new, self._scenes)]
        recent = [pair for pair in pairs if self._tracks[pair.id].present]
        ids = _assign(recent, lambda id: left(id) > _GONE)
        # What has been missing comes back only where no thing of the last scene could have gone.
        taken = {pair.new for pair in recent if pair.new in ids or pair.id not in ids.values()}
        ids |= _assign([pair for pair in pairs if pair.new not in taken and not self._tracks[pair.id].present], left)

        self._scenes, self._changed = self._scenes + 1, stamp
        for id in self._tracks.keys() - ids.values():
            self._tracks[id].present, self._tracks[id].hidden = False, None
            self._tracks[id].gone |= left(id) > _GONE
        for pair in pairs:
            if ids.get(pair.new) == pair.id:
                self._tracks[pair.id] = self._followed(pair, things[pair.new], frame, stamp)
        for new in sorted(set(range(len(things))) - ids.keys()):
            ids[new] = self.new_id()
            self._tracks[ids[new]] = _Track(things[new], stamp, self._scenes, self._scenes)
        self._tracks = dict(sorted(self._tracks.items(), key=lambda entry: -entry[1].stamp)[:_MAX_REMEMBERED])
        self._before = view
        self.refresh(stamp)
        return [ids[new] for new in range(len(things))]

    def _followed(self, pair: _Pair, new: ObjectSample, frame: PosedFrame | None, stamp: float) -> _Track:
        """An obscured thing is remembered as it was, or a slow hand would wear it away a little in each scene."""
        was, aligned = self._tracks[pair.id], pair.aligned
        if not (frame and aligned and is_obscured(aligned, new, frame)):
            seen = new.seen_in(frame) if frame else new
            return _Track(was.thing if pair.still and not seen.view else seen, stamp, was.born, self._scenes)
        if is_misplaced(aligned, new):
            return _Track(aligned, stamp, was.born, was.clear, hidden=new)
        return _Track(aligned, stamp, was.born, self._scenes)

    def _pairs(
        self, things: list[ObjectSample], frame: PosedFrame | None, stamp: float, slid: Callable[[int, int], bool]
    ) -> list[_Pair]:
        """Each known thing with each new one that it may be, the nearest first."""
        if not self._tracks or not things:
            return []
        ids, track = list(self._tracks), list(self._tracks.values())
        old, new = (np.array([thing.extent for thing in side]) for side in ([k.thing for k in track], things))
        alike = np.array([k.thing.hues for k in track]) @ np.array([thing.hues for thing in things]).T > _ALIKE
        distances, ratios = cdist(old[:, :3], new[:, :3]), np.exp(np.abs(np.log(old[:, 4:] / new[:, 4])))
        pairs = []
        for i, j in np.argwhere(alike & (ratios < _SIMILAR_SIZE) & (distances < _MAX_SLIDE)).tolist():
            was, distance, shares, aligned = track[i], distances[i, j], [0.0], None
            if distance < max(old[i, 4], new[j, 4]) / 2:
                shares = [was.thing.lies_on(things[j]).mean(), things[j].lies_on(was.thing).mean()]
            elapsed = stamp - was.stamp
            reach = _REACH + _SPEED * elapsed if was.present else _REACH * (was.gone and elapsed < _PATIENCE)
            near = max(shares) > _OVERLAP or distance < _NUDGE * max(old[i, 3], new[j, 3])
            if not (near or (ratios[i, j] < _SAME_SIZE and distance < reach and slid(ids[i], j))):
                continue
            if frame and old[i, 4] < LARGE and not (aligned := align(was.thing, things[j], frame, near)):
                was.replaced |= near and _is_of_one_colour_with(things[j], was.thing)
                continue
            pairs.append(_Pair(ids[i], j, distance, min(shares) > _OVERLAP, aligned))
        return sorted(pairs, key=lambda pair: pair.distance)


def _is_of_one_colour_with(new: ObjectSample, old: ObjectSample) -> bool:
    """Whether what the new thing has beyond the old has the old one's colours. A hand that holds it has others."""
    beyond = new.rgb[new.visibility(old.view) == GONE] if old.view else new.rgb
    return not len(beyond) or bool(hues_of(beyond) @ old.hues > _ALIKE)


def _assign(pairs: list[_Pair], vanished: Callable[[int], float]) -> dict[int, int]:
    """Ids by new thing: first for what has not moved, then wherever no rival comes close."""
    ids: dict[int, int] = {}

    def open_pairs() -> list[_Pair]:
        return [pair for pair in pairs if pair.new not in ids and pair.id not in ids.values()]

    for pair in pairs:
        if pair.still and pair in open_pairs():
            ids[pair.new] = pair.id
    moved = open_pairs()
    for pair in moved:
        rivals = [other for other in open_pairs() if (other.id == pair.id) != (other.new == pair.new)]
        if pair in open_pairs() and all(other.distance > _CLEARLY * pair.distance for other in rivals):
            ids[pair.new] = pair.id
    # A twin that has left its place, and is found nowhere else, may just as well be the one that is here now.
    doubted = {pair.new for pair in moved if pair.id not in ids.values() and vanished(pair.id)}
    return {new: id for new, id in ids.items() if new not in doubted}
