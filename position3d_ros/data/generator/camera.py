"""A simulated RGB-D camera: ray casting, lighting, and the faults of real depth sensors."""

from dataclasses import dataclass

import numpy as np
import open3d as o3d
from numpy.random import Generator
from scipy import ndimage

from position3d_ros.data.generator.world import Body
from position3d_ros.geometry.camera import look_at, pixel_rays
from position3d_ros.geometry.neighbours import dot, unit
from position3d_ros.geometry.voxels import group_members

UP = np.array([0.0, 0.0, 1.0])
_MAX_DEPTH = 5.0  # m
_BASELINE = 0.06  # m, between the sensor's projector and its camera


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture, in the camera's optical frame."""

    xyz: np.ndarray  # [H, W, 3]; NaN where there is no depth
    rgb: np.ndarray  # [H, W, 3]
    instance: np.ndarray  # [H, W], the body's index, or -1
    eye: np.ndarray  # [3], in the world
    axes: np.ndarray  # [3, 3]; the rows are the optical axes in the world


class Studio:
    """Bodies under one lamp, ready to be photographed."""

    def __init__(self, bodies: list[Body], lamp: np.ndarray, ambient: float, exposure: np.ndarray) -> None:
        self.bodies, self.lamp, self.ambient, self.exposure = bodies, lamp, ambient, exposure
        self.scene = o3d.t.geometry.RaycastingScene(nthreads=1)
        for body in bodies:
            mesh = body.placed()
            self.scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))

    def photograph(
        self, rng: Generator, eye: np.ndarray, aim: np.ndarray, fov: float, width: int, noise: float, smear: float = 0
    ) -> Frame:
        """`fov` is the horizontal field of view in radians; `noise` runs from 0 (none) to about 2 (a poor sensor).

        `smear` runs from 0 to 1, for a stereo camera that bridges the gaps between things and registers colour badly.
        """
        height, focal = width * 3 // 4, width / 2 / np.tan(fov / 2)
        rays = pixel_rays(np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]), height, width)
        axes = look_at(aim - eye, UP)
        directions = rays.reshape(-1, 3) @ axes.astype(np.float32)
        hits = self.scene.cast_rays(_rays(eye, directions), nthreads=1)
        depth = hits["t_hit"].numpy()
        seen = depth < _MAX_DEPTH
        depth = np.where(seen, depth, _MAX_DEPTH)
        instance = np.where(seen, hits["geometry_ids"].numpy().astype(np.int64), -1)
        normals = hits["primitive_normals"].numpy()
        facing = -dot(normals, unit(directions))
        normals = normals * np.sign(facing)[:, None]
        points = eye.astype(np.float32) + directions * depth[:, None] + 0.001 * normals
        rgb = self._colours(rng, points, normals, unit(directions), instance, (height, width))

        # The projector sits beside the lens, and cannot reach all that the lens sees.
        seen &= ~self._hidden(points, eye + axes[0] * _BASELINE * rng.uniform(-1, 1) * min(noise, 1))
        seen &= np.abs(facing) > rng.uniform(0.05, 0.25) * min(noise, 1)
        depth, seen, instance = (values.reshape(height, width) for values in (depth, seen, instance))
        if noise > 0:
            depth, seen, instance = _spoil_depth(rng, depth, seen, instance, noise, smear)
            rgb = ndimage.shift(
                rgb,
                (*rng.normal(0, width * (0.002 * min(noise, 1) + 0.005 * smear), 2).round(), 0),
                order=0,
                mode="nearest",
            )
        xyz = np.where(seen[..., None], rays * depth[..., None], np.nan).astype(np.float32)
        return Frame(xyz, rgb, instance.astype(np.int16), eye, axes)

    def _hidden(self, points: np.ndarray, source: np.ndarray) -> np.ndarray:
        return self.scene.test_occlusions(_rays(points, source - points), tfar=1.0, nthreads=1).numpy()

    def _colours(
        self,
        rng: Generator,
        points: np.ndarray,
        normals: np.ndarray,
        directions: np.ndarray,
        instance: np.ndarray,
        shape: tuple[int, int],
    ) -> np.ndarray:
        albedo = np.full_like(points, 60)
        for body, members in zip(self.bodies, group_members(instance, len(self.bodies)), strict=True):
            albedo[members] = body.paint.at(((points[members] - body.position) @ body.rotation).astype(np.float32))
        to_lamp = unit(self.lamp.astype(np.float32) - points)
        lit = ndimage.gaussian_filter(1.0 - self._hidden(points, self.lamp).reshape(shape), shape[1] / 250).ravel()
        light = self.ambient * (0.85 + 0.15 * normals[:, 2]) + (1.1 - self.ambient) * lit * dot(normals, to_lamp).clip(
            0
        )
        gloss = rng.uniform(0, 70) * lit * dot(normals, unit(to_lamp - directions)).clip(0) ** 60
        rgb = (albedo * light[:, None] * self.exposure + gloss[:, None]).astype(np.float32).reshape(*shape, 3)
        rgb = ndimage.gaussian_filter(rgb, (0.55, 0.55, 0)) + rng.standard_normal(rgb.shape, np.float32) * rng.uniform(
            0, 4
        )
        return rgb.clip(0, 255).astype(np.uint8)


def _rays(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return np.hstack([np.broadcast_to(origins, directions.shape), directions], dtype=np.float32)


def _waves(rng: Generator, shape: tuple[int, ...], period: float) -> np.ndarray:
    """Smooth noise of about unit size; `period` is a share of the picture's width."""
    step = max(1.0, period * shape[1])
    noise = rng.standard_normal((int(shape[0] / step) + 2, int(shape[1] / step) + 2), np.float32)
    for axis, length in enumerate(shape):
        cell, part = np.divmod(np.arange(length) / step, 1)
        part = np.expand_dims(part.astype(np.float32), 1 - axis)
        noise = noise.take(cell.astype(int), axis) * (1 - part) + noise.take(cell.astype(int) + 1, axis) * part
    return 1.4 * noise


def _spoil_depth(
    rng: Generator, depth: np.ndarray, seen: np.ndarray, instance: np.ndarray, noise: float, smear: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape, pixel = depth.shape, depth.shape[1] / 640
    # Ragged edges. The labels follow the depth, since they say which surface a point lies on.
    ragged = (rng.uniform(0.2, 1.5) * noise + smear) * pixel
    rows, columns = (
        np.rint(grid + ragged * _waves(rng, shape, 0.008 + 0.015 * smear)).astype(int).clip(0, size - 1)
        for grid, size in zip(np.indices(shape), shape, strict=True)
    )
    depth, seen, instance = depth[rows, columns], seen[rows, columns], instance[rows, columns]
    # Smoothing rounds off creases, and strings flying pixels across the smaller steps.
    blur = (rng.uniform(0.8, 3.2) * noise + 1.5 * smear) * pixel
    smooth = ndimage.gaussian_filter(depth * seen, blur) / np.maximum(ndimage.gaussian_filter(seen * 1.0, blur), 1e-6)
    near = np.abs(smooth - depth) < rng.choice([0.004, 0.01, 0.03]) + 0.15 * smear
    depth = np.where(near, smooth, depth)
    if rng.random() < 0.4:
        seen = seen & (near | (_waves(rng, shape, 0.01) > 0))
    error = (
        rng.uniform(0.2, 1.2) * _waves(rng, shape, 0.005)
        + (rng.uniform(0.1, 1.6) + 2 * smear) * _waves(rng, shape, rng.uniform(0.012, 0.035))
        + rng.uniform(0, 3) * _waves(rng, shape, 0.2)
    )
    depth = (depth + 0.001 * noise * error * depth.clip(0, 2.5) ** 1.7).clip(0.05)
    if rng.random() < 0.5:
        step = rng.uniform(0.001, 0.0035)  # of disparity, 1/m
        depth = 1 / (np.rint(1 / depth / step) * step)
    # Holes: specks anywhere, and large ones in a few dark or shiny things.
    poor = (rng.random(instance.max() + 2) < 0.07)[instance]
    seen = seen & (_waves(rng, shape, rng.uniform(0.01, 0.04)) < np.where(poor, rng.uniform(0, 1.2), rng.uniform(2, 4)))
    return depth, seen, instance
