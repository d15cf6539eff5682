"""Choosing where the views of a workspace's segments come from: a real picture wherever there is one."""

from functools import cached_property

import numpy as np
from PIL import Image

from position3d_ros.appearance.crops import Crop, cut_crop, render_crop, restore_photograph
from position3d_ros.appearance.keyframes import Keyframes
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import Viewpoint
from position3d_ros.geometry.camera import pixel_grid
from position3d_ros.geometry.neighbours import dot, unit
from position3d_ros.segmentation.surface import Surface

_MAX_RENDERED = 600_000  # points; more add nothing to a 224-pixel view
_MAX_RENDERED_OWN = 60_000  # a segment with more is rendered from its voxels

Rendered = tuple[np.ndarray, np.ndarray, np.ndarray]  # points relative to the viewer, their colours and segments


class CropSource:
    """`valid` are the flat indices of the points that `surface` was made of."""

    def __init__(
        self,
        cloud: PointCloud,
        viewer: Viewpoint,
        valid: np.ndarray,
        surface: Surface,
        voxel_segment: np.ndarray,
        up: np.ndarray,
    ) -> None:
        self._cloud, self._viewer, self._valid, self._up = cloud, viewer, valid, up
        self._surface, self._voxel_segment, self._keyframes = surface, voxel_segment, Keyframes(viewer.frames)

    def view(self, segment: int, members: np.ndarray, solid: bool) -> Crop:
        """Of the segment with the points at the flat indices `members`."""
        if self._photograph is not None:
            photograph, pixels = self._photograph
            return cut_crop(photograph, members if pixels is None else pixels[members], solid)
        if view := self._keyframes.view(self._cloud, members, solid):
            return view
        fine = self._cloud.rgb is not None and 10 < np.sum(self._fine[2] == segment) < _MAX_RENDERED_OWN
        points, colours, segments = self._fine if fine else self._coarse
        return render_crop(self._surface.operators, points, colours, segments == segment, self._up, solid)

    @cached_property
    def _photograph(self) -> tuple[Image.Image, np.ndarray | None] | None:
        """The camera's picture, and each point's flat pixel if that is not its own index."""
        if self._cloud.rgb is None:
            return None
        if self._viewer.has_picture:
            return Image.fromarray(self._cloud.rgb), None
        if self._viewer.frames:
            return None
        points = self._cloud.select(self._valid)
        grid = pixel_grid(self._viewer.relative(points.xyz))  # a camera's frame, less its pixels without depth
        if grid is None:
            return None
        photograph, pixels = restore_photograph(*grid, points.rgb_or_black()), np.zeros(len(self._cloud), np.int64)
        pixels[self._valid] = grid[0] * photograph.width + grid[1]
        return photograph, pixels

    @cached_property
    def _fine(self) -> Rendered:
        count = len(self._valid)
        chosen = (
            np.arange(count) if count <= _MAX_RENDERED else np.random.default_rng(0).integers(count, size=_MAX_RENDERED)
        )
        points, segments = (
            self._cloud.select(self._valid[chosen]),
            self._voxel_segment[self._surface.point_voxel[chosen]],
        )
        return self._viewer.relative(points.xyz), points.rgb_or_black(), segments

    @cached_property
    def _coarse(self) -> Rendered:
        voxels, colours = (self._surface.xyz * self._surface.scale).astype(np.float32), self._surface.rgb
        if self._cloud.rgb is None:  # shade the surface like a plaster cast
            light = dot(self._surface.normals, unit(0.6 * self._up - unit(voxels))).clip(0)
            colours = np.repeat(70 + 170 * light[:, None], 3, axis=1)
        return voxels, colours, self._voxel_segment
