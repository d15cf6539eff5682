"""A crop source gives a crop of any candidate of one scene. It uses a real picture wherever there is one."""

from functools import cached_property

import numpy as np
from PIL import Image

from position3d_ros.appearance.crops import Crop, CropConfig, cut_crop, render_crop
from position3d_ros.appearance.keyframes import Keyframes
from position3d_ros.geometry.neighbours import dot, unit
from position3d_ros.geometry.operators import Operators
from position3d_ros.segmentation.candidates import Candidates

_MAX_RENDERED = 600_000  # points; more add nothing to a 224-pixel crop
_MAX_RENDERED_OWN = 60_000  # a candidate with more is rendered from its voxels

_UP = np.array([0.0, 0.0, 1.0])


class CropSource:
    """It takes the photograph, or else a keyframe. Without either, it renders the points from the viewpoint."""

    def __init__(self, candidates: Candidates, config: CropConfig, operators: Operators) -> None:
        assert candidates.view and candidates.surface
        self._candidates, self._config, self._operators = candidates, config, operators
        self._view, self._surface = candidates.view, candidates.surface
        self._cloud, self._viewpoint, self._valid = candidates.view
        self._keyframes = Keyframes(self._viewpoint.frames, config)
        self._up = unit(candidates.frame.axes[2] + 0.1 * candidates.frame.axes[1])

    def crop(self, candidate: int) -> Crop:
        members, solid = self._candidates.masks[candidate], self._candidates.is_object[candidate]
        if self._photograph is not None:
            photograph, pixels = self._photograph
            return cut_crop(photograph, members if pixels is None else pixels[members], solid, self._config)
        if crop := self._keyframes.crop(self._cloud, members, solid):
            return crop
        voxels = self.voxels_of(candidate)
        if self._cloud.rgb is not None and 10 < np.sum(own := voxels[self._points[2]]) < _MAX_RENDERED_OWN:
            return render_crop(self._operators, *self._points[:2], own, self._up, solid, self._config)
        return render_crop(self._operators, *self._voxels, voxels, self._up, solid, self._config)

    def voxels_of(self, candidate: int) -> np.ndarray:
        """Which of the surface's voxels [V] hold the candidate's points."""
        voxels = np.zeros(len(self._surface.xyz), bool)
        voxels[self._point_voxel[self._candidates.masks[candidate]]] = True
        return voxels

    @cached_property
    def _point_voxel(self) -> np.ndarray:
        return self._view.per_point(self._surface.point_voxel)

    @cached_property
    def _photograph(self) -> tuple[Image.Image, np.ndarray | None] | None:
        return self._view.photograph()

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points to render, relative to the viewpoint, with their colours and their voxels."""
        count = len(self._valid)
        chosen = (
            np.arange(count) if count <= _MAX_RENDERED else np.random.default_rng(0).integers(count, size=_MAX_RENDERED)
        )
        points = self._cloud.select(self._valid[chosen])
        return self._viewpoint.relative(points.xyz), points.rgb_or_black(), self._surface.point_voxel[chosen]

    @cached_property
    def _voxels(self) -> tuple[np.ndarray, np.ndarray]:
        voxels, colours = (self._surface.xyz * self._surface.scale).astype(np.float32), self._surface.rgb
        if self._cloud.rgb is None:  # shade the surface like a plaster cast
            light = dot(self._surface.normals, unit(0.6 * self._up - unit(voxels))).clip(0)
            colours = np.repeat(70 + 170 * light[:, None], 3, axis=1)
        return voxels, colours


class RoomCropSource(CropSource):
    """A room has no one viewpoint, so it renders each candidate from a little above the side that it faces."""

    def crop(self, candidate: int) -> Crop:
        if crop := self._keyframes.crop(self._cloud, self._candidates.masks[candidate], False):
            return crop
        surface, voxels = self._surface, self.voxels_of(candidate)
        own = surface.xyz.compress(voxels, 0)
        centre, size = (own.min(0) + own.max(0)) / 2, float(np.linalg.norm(np.ptp(own, axis=0)))
        flat, facing = np.abs(surface.normals[voxels, 2]).mean(), self._candidates.layout.facings[candidate]
        eye = centre + max(1.4 * size, 0.9) * unit(np.append(-facing, 0.15 + 1.1 * flat))
        # Voxels are numbered along x, so a search finds the slab that holds those around it.
        reach = np.array([-1, 1]) * (size + 0.3 + surface.size[0])
        first, last = np.searchsorted(surface.xyz[:, 0], centre[0] + reach)
        x, y, z = size + 0.3 > np.abs(surface.xyz[first:last] - centre).T
        around = first + np.flatnonzero(x & y & z)
        xyz, rgb = (surface.xyz.take(around, 0) - eye).astype(np.float32), surface.rgb.take(around, 0)
        return render_crop(self._operators, xyz, rgb, voxels[around], _UP, False, self._config)


class PictureCropSource(RoomCropSource):
    """A room's voxels are too coarse for its small things, so it crops the pictures that those were found in."""

    def __init__(self, candidates: Candidates, config: CropConfig, operators: Operators) -> None:
        super().__init__(candidates, config, operators)
        self._keyframes = Keyframes([view.frame for view in candidates.pictures if view.frame], config)
