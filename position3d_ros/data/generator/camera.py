"""The simulated RGB-D camera casts rays, lights what they hit, and adds the faults of real depth sensors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import open3d as o3d
from numpy.random import Generator
from scipy import ndimage

from position3d_ros.data.generator.world import Body
from position3d_ros.geometry.camera import look_at, pixel_rays
from position3d_ros.geometry.neighbours import dot, unit
from position3d_ros.geometry.poses import pose_of
from position3d_ros.geometry.voxels import group_members

UP = np.array([0.0, 0.0, 1.0])
_MAX_DEPTH = 5.0  # m
_BASELINE = 0.06  # m, between the sensor's projector and its camera


@dataclass(frozen=True, eq=False)
class Frame:
    """A frame is one RGB-D image, in the camera's optical frame."""

    xyz: np.ndarray  # [H, W, 3]; NaN where there is no depth
    rgb: np.ndarray  # [H, W, 3]
    instance: np.ndarray  # [H, W], the body's index, or -1
    eye: np.ndarray  # [3], in the world
    axes: np.ndarray  # [3, 3]; the rows are the optical axes in the world

    @property
    def pose(self) -> np.ndarray:
        return pose_of(self.axes.T, self.eye)


class Hits(NamedTuple):
    """These are the places where rays end."""

    depth: np.ndarray  # [N], in lengths of the ray's direction; infinite where it meets nothing
    instance: np.ndarray  # [N], or -1
    part: np.ndarray  # [N], of the body's mesh
    normals: np.ndarray  # [N, 3], facing the ray

    def select(self, rays: np.ndarray) -> "Hits":
        return Hits(*(values[rays] for values in self))


class Renderer:
    """This renders bodies under one lamp, by ray casting."""

    def __init__(self, bodies: list[Body], lamp: np.ndarray, ambient: float, exposure: np.ndarray) -> None:
        self.bodies, self.lamp, self.ambient, self.exposure = bodies, lamp, ambient, exposure
        self._solids, self._glass = (_RayCaster(bodies, clear) for clear in (False, True))

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Rays pass through glass."""
        return self._solids.cast(origins, directions)

    def albedo(self, points: np.ndarray, hits: Hits) -> np.ndarray:
        albedo = np.full_like(points, 60)
        for body, members in zip(self.bodies, group_members(hits.instance, len(self.bodies)), strict=True):
            own = ((points[members] - body.position) @ body.rotation).astype(np.float32)
            albedo[members] = body.paint.at(own, hits.part[members])
        return albedo

    def light(self, points: np.ndarray, normals: np.ndarray, lit: np.ndarray | None = None) -> np.ndarray:
        """`lit` is how much of the lamp each point sees."""
        lit = ~self._solids.hides(points, self.lamp) if lit is None else lit
        direct = dot(normals, unit(self.lamp.astype(np.float32) - points)).clip(0)
        return self.ambient * (0.85 + 0.15 * normals[:, 2]) + (1.1 - self.ambient) * lit * direct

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
        hits = self.cast(eye, directions)
        seen = hits.depth < _MAX_DEPTH
        depth, instance = np.where(seen, hits.depth, _MAX_DEPTH), np.where(seen, hits.instance, -1)
        points = eye.astype(np.float32) + directions * depth[:, None] + 0.001 * hits.normals
        rgb = self._colours(rng, points, unit(directions), hits, (height, width))

        # The projector sits beside the lens, and cannot reach all that the lens sees.
        seen &= ~self._solids.hides(points, eye + axes[0] * _BASELINE * rng.uniform(-1, 1) * min(noise, 1))
        seen &= -dot(hits.normals, unit(directions)) > rng.uniform(0.05, 0.25) * min(noise, 1)
        if len(self._glass.owners):
            self._add_glass(rng, self._glass.cast(eye, directions), unit(directions), depth, seen, instance, rgb)
        rgb = ndimage.gaussian_filter(rgb, (0.55, 0.55, 0))
        rgb = (rgb + rng.standard_normal(rgb.shape, np.float32) * rng.uniform(0, 4)).clip(0, 255).astype(np.uint8)
        depth, seen, instance = (values.reshape(height, width) for values in (depth, seen, instance))
        if noise > 0:
            depth, seen, instance = _add_depth_noise(rng, depth, seen, instance, noise, smear)
            rgb = ndimage.shift(
                rgb,
                (*rng.normal(0, width * (0.002 * min(noise, 1) + 0.005 * smear), 2).round(), 0),
                order=0,
                mode="nearest",
            )
        xyz = np.where(seen[..., None], rays * depth[..., None], np.nan).astype(np.float32)
        return Frame(xyz, rgb, instance.astype(np.int16), eye, axes)

    def _colours(
        self, rng: Generator, points: np.ndarray, directions: np.ndarray, hits: Hits, shape: tuple[int, int]
    ) -> np.ndarray:
        hidden = self._solids.hides(points, self.lamp).reshape(shape)
        lit = ndimage.gaussian_filter(1 - hidden.astype(np.float32), shape[1] / 250).ravel()
        halfway = unit(unit(self.lamp.astype(np.float32) - points) - directions)
        gloss = rng.uniform(0, 110) * lit * dot(hits.normals, halfway).clip(0.7) ** 60
        # Little light gets into the gaps between things.
        nearness = 1 / hits.depth.reshape(shape).clip(0.1, _MAX_DEPTH)
        sunken = (ndimage.uniform_filter(nearness, shape[1] // 25 | 1) / nearness - 1).clip(0, 0.03).ravel()
        light = self.light(points, hits.normals, lit) * (1 - rng.uniform(0, 10) * sunken)
        rgb = self.albedo(points, hits) * light[:, None] * self.exposure + gloss[:, None]
        return rgb.astype(np.float32).reshape(*shape, 3)

    def _add_glass(
        self,
        rng: Generator,
        glass: Hits,
        directions: np.ndarray,
        depth: np.ndarray,
        seen: np.ndarray,
        instance: np.ndarray,
        rgb: np.ndarray,
    ) -> None:
        """In patches, glass gives no depth, or roughly its own, or that of what is behind it."""
        at = np.flatnonzero(glass.depth < depth)
        rim = (1 + dot(glass.normals[at], directions[at]))[:, None] ** 2
        pixels = rgb.reshape(-1, 3)
        pixels[at] += (0.15 + 0.5 * rim) * (rng.uniform(90, 250) - pixels[at])
        luck = (
            _smooth_noise(rng, rgb.shape[:2], 0.04).ravel()[at]
            + rng.normal(0, 0.7, len(self.bodies))[glass.instance[at]]
        )
        seen[at] = np.abs(luck) > 0.6
        at = at[luck > 0.6]
        depth[at] = glass.depth[at] + rng.uniform(0, 0.6) * (depth[at] - glass.depth[at]).clip(0, 0.1)
        instance[at] = glass.instance[at]


class _RayCaster:
    """This casts rays at either the `clear` bodies or the opaque ones."""

    def __init__(self, bodies: list[Body], clear: bool) -> None:
        self.owners = np.flatnonzero([body.clear == clear for body in bodies])
        self._scene = o3d.t.geometry.RaycastingScene(nthreads=1)
        meshes = [bodies[owner].placed() for owner in self.owners]
        for mesh in meshes:
            self._scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces[:, :3].astype(np.uint32))
        self._parts = np.concatenate([[0], *(mesh.faces[:, 3] for mesh in meshes)])
        self._starts = np.cumsum([1, *(len(mesh.faces) for mesh in meshes)])

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        found = self._scene.cast_rays(_rays(origins, directions), nthreads=1)
        depth, normals = found["t_hit"].numpy(), found["primitive_normals"].numpy()
        met = np.isfinite(depth)
        mesh, face = (np.where(met, found[key].numpy(), 0) for key in ("geometry_ids", "primitive_ids"))
        normals = normals * -np.sign(dot(normals, directions))[:, None]
        return Hits(depth, np.where(met, self.owners[mesh], -1), self._parts[self._starts[mesh] + face], normals)

    def hides(self, points: np.ndarray, source: np.ndarray) -> np.ndarray:
        return self._scene.test_occlusions(_rays(points, source - points), tfar=1.0, nthreads=1).numpy()


def _rays(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return np.hstack([np.broadcast_to(origins, directions.shape), directions], dtype=np.float32)


def _smooth_noise(rng: Generator, shape: tuple[int, ...], period: float) -> np.ndarray:
    """Smooth noise of about unit size; `period` is a share of the picture's width."""
    step = max(1.0, period * shape[1])
    noise = rng.standard_normal((int(shape[0] / step) + 2, int(shape[1] / step) + 2), np.float32)
    for axis, length in enumerate(shape):
        cell, part = np.divmod(np.arange(length) / step, 1)
        part = np.expand_dims(part.astype(np.float32), 1 - axis)
        noise = noise.take(cell.astype(int), axis) * (1 - part) + noise.take(cell.astype(int) + 1, axis) * part
    return 1.4 * noise


def _add_depth_noise(
    rng: Generator, depth: np.ndarray, seen: np.ndarray, instance: np.ndarray, noise: float, smear: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape, pixel = depth.shape, depth.shape[1] / 640
    # Ragged edges. The labels follow the depth, since they say which surface a point lies on.
    ragged = (rng.uniform(0.2, 1.5) * noise + smear) * pixel
    rows, columns = (
        np.rint(grid + ragged * _smooth_noise(rng, shape, 0.008 + 0.015 * smear)).astype(int).clip(0, size - 1)
        for grid, size in zip(np.indices(shape), shape, strict=True)
    )
    depth, seen, instance = depth[rows, columns], seen[rows, columns], instance[rows, columns]
    # Smoothing rounds off creases, and strings flying pixels across the smaller steps.
    blur = (rng.uniform(0.8, 3.2) * noise + 1.5 * smear) * pixel
    smooth = ndimage.gaussian_filter(depth * seen, blur) / np.maximum(ndimage.gaussian_filter(seen * 1.0, blur), 1e-6)
    near = np.abs(smooth - depth) < rng.choice([0.004, 0.01, 0.03]) + 0.15 * smear
    depth = np.where(near, smooth, depth)
    if rng.random() < 0.4:
        seen = seen & (near | (_smooth_noise(rng, shape, 0.01) > 0))
    error = (
        rng.uniform(0.2, 1.2) * _smooth_noise(rng, shape, 0.005)
        + (rng.uniform(0.1, 1.6) + 2 * smear) * _smooth_noise(rng, shape, rng.uniform(0.012, 0.035))
        + rng.uniform(0, 3) * _smooth_noise(rng, shape, 0.2)
    )
    depth = (depth + 0.001 * noise * error * depth.clip(0, 2.5) ** 1.7).clip(0.05)
    if rng.random() < 0.5:
        step = rng.uniform(0.001, 0.0035)  # of disparity, 1/m
        depth = 1 / (np.rint(1 / depth / step) * step)
    # Holes: specks anywhere, and large ones in a few dark or shiny things.
    poor = (rng.random(instance.max() + 2) < 0.07)[instance]
    seen = seen & (
        _smooth_noise(rng, shape, rng.uniform(0.01, 0.04)) < np.where(poor, rng.uniform(0, 1.2), rng.uniform(2, 4))
    )
    return depth, seen, instance
