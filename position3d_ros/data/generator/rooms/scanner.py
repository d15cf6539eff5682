"""A room is scanned as by a handheld RGB-D camera with fusion, which leaves it partial, rounded, warped and blurred."""

import numpy as np
from numpy.random import Generator

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.dataset import Instance
from position3d_ros.data.generator.assets import Asset
from position3d_ros.data.generator.camera import UP, Hits, Renderer
from position3d_ros.data.generator.rooms.builders import PANE
from position3d_ros.data.generator.rooms.plan import Plan
from position3d_ros.data.generator.scenes import instances_of
from position3d_ros.geometry.boxes import yaw_rotation
from position3d_ros.geometry.neighbours import dot, nearest, unit
from position3d_ros.geometry.voxels import voxelise

_VOXEL_SIZE = 0.024  # m, between the points of the densest scan
_MAX_RANGE = 4.5  # m
_RAYS = 4500  # for each square metre of floor, walls included
_MIN_POINTS = 5000
_BARE_SHARE = 0.05  # of maps, from which the floor and the walls were removed


def make_room_cloud(rng: Generator, assets: tuple[Asset, ...]) -> tuple[PointCloud, np.ndarray, list[Instance]]:
    """Return a cloud with z up and no viewpoint, each point's instance, and what the instances are."""
    plan = Plan(rng, assets)
    lamp = np.append(rng.uniform(0.25, 0.75, 2) * plan.size[:2], plan.size[2] - 0.3)
    renderer = Renderer(plan.bodies, lamp, rng.uniform(0.5, 0.9), rng.uniform(0.75, 1.2) * rng.normal(1, 0.03, 3))
    dense = rng.random() < 0.2
    origins, directions = _sweeps(
        rng, plan, int(_RAYS * (1 + dense) * (plan.size[:2].prod() + 4 * plan.size[:2].sum()))
    )
    hits = renderer.cast(origins, directions)
    xyz = origins + directions * hits.depth.clip(0, _MAX_RANGE)[:, None]
    glazed = np.array([body.name in ("window", "mirror") for body in plan.bodies])[hits.instance] & (hits.part == PANE)
    structure = np.array([body.role != "object" for body in plan.bodies])[hits.instance]
    patchiness = _smooth_noise(rng, xyz, rng.uniform(0.4, 1.2))[:, 0]
    dark = (rng.random(len(plan.bodies)) < 0.08)[hits.instance]
    seen = (
        (hits.depth > 0.35)
        & (hits.depth < _MAX_RANGE)
        & (np.abs(dot(hits.normals, directions)) > 0.15)
        & (patchiness < np.where(glazed, rng.uniform(-2, 0.5), np.where(dark, 0.6, rng.uniform(1.6, 3))))
        & (xyz[:, 2] + 0.15 * patchiness < rng.choice([rng.uniform(1.7, 2.6), 9], p=[0.8, 0.2]))
        & ~(structure & (rng.random() < _BARE_SHARE))
    )
    kept = np.flatnonzero(seen)
    if len(kept) < _MIN_POINTS:
        return make_room_cloud(rng, assets)
    voxel, sizes = voxelise(xyz[kept], _VOXEL_SIZE)
    chosen = np.empty(len(sizes), np.int64)
    chosen[voxel] = kept
    hits, xyz = hits.select(chosen), xyz[chosen]
    xyz, rgb, crowding = _fused(rng, *_roughened(rng, renderer, xyz, hits))
    # A simplified mesh keeps fewer points where it is flat. Lone points never make it into the mesh.
    share = 1 if dense else rng.uniform(0.25, 0.9) * np.where(structure[chosen], rng.uniform(0.5, 1), 1)
    kept = np.flatnonzero((rng.random(len(xyz)) < share) & (crowding < 3.5 * _VOXEL_SIZE))
    xyz = xyz[kept] @ yaw_rotation(rng.uniform(0, 2 * np.pi)).T
    cloud = PointCloud(xyz.astype(np.float32), rgb[kept].clip(0, 255).astype(np.uint8), up=UP)
    return cloud, hits.instance[kept].astype(np.int16), instances_of(plan.bodies)


def _sweeps(rng: Generator, plan: Plan, rays: int) -> tuple[np.ndarray, np.ndarray]:
    """The origins and directions of the rays of someone who walks about and points the camera at the furniture."""
    spots = rng.uniform([0.3, 0.3, 1.1], [*plan.size[:2] - 0.3, 1.8], (200, 3))
    standing = plan.is_free(spots * [1, 1, 0] + [-0.15, -0.15, 0.1], spots + 0.15)
    spots = spots[np.argsort(~standing, kind="stable")[: max(min(standing.sum(), rng.integers(6, 40)), 1)]]
    views = int(rng.uniform(3, 7) * plan.size[:2].sum()) + 12
    eyes = spots[rng.integers(len(spots), size=views)]
    aims = plan.taken[rng.integers(len(plan.taken), size=views)].mean(1) if len(plan.taken) else plan.size / 2
    ahead = unit(aims + rng.normal(0, 0.4, (views, 3)) - eyes)
    right = unit(np.cross(ahead, UP))
    # A far view needs more rays for the same density.
    weight = np.linalg.norm(aims - eyes, axis=1).clip(1, 3.5) ** 2
    view = np.repeat(np.arange(views), (rays * weight / weight.sum()).astype(int))
    u, v = rng.uniform(-1, 1, (2, len(view), 1)).astype(np.float32)
    origins, ahead, right, down = (x.astype(np.float32)[view] for x in (eyes, ahead, right, np.cross(ahead, right)))
    return origins, unit(ahead + 0.65 * u * right + 0.5 * v * down)


def _smooth_noise(rng: Generator, xyz: np.ndarray, period: float, channels: int = 1) -> np.ndarray:
    """Smooth noise [N, channels] of about unit size."""
    waves = np.sin(xyz @ rng.normal(0, 4 / period, (3, 8)).astype(np.float32) + rng.uniform(0, 7, 8).astype(np.float32))
    return waves @ (rng.choice([-0.5, 0.5], (8, channels))).astype(np.float32)


def _roughened(rng: Generator, renderer: Renderer, xyz: np.ndarray, hits: Hits) -> tuple[np.ndarray, np.ndarray]:
    """The points and their colours. Real things are less smooth and less even in colour than their models."""
    lifted, count = xyz + 0.003 * hits.normals, len(renderer.bodies)
    outward = unit(hits.normals + unit(rng.standard_normal(xyz.shape, np.float32)))
    openness = 1 - rng.uniform(0.1, 0.5) * (renderer.cast(lifted, outward).depth < 0.35)
    light = renderer.light(lifted, hits.normals) * openness
    rgb = (renderer.albedo(xyz, hits) + rng.uniform(0, 30)) * light[:, None] * renderer.exposure
    plain = np.array([body.role != "object" for body in renderer.bodies])
    mottling, dents = (rng.exponential(np.array([[9], [0.003]]), (2, count)) * np.where(plain, 0.5, 1))[
        :, hits.instance, None
    ]
    noise = _smooth_noise(rng, xyz, rng.uniform(0.1, 0.3), 5)
    return xyz + dents * noise[:, 4:] * hits.normals, rgb + mottling * (noise[:, :1] + 0.3 * noise[:, 1:4])


def _fused(rng: Generator, xyz: np.ndarray, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points and their colours after fusion, and each one's distance to its neighbours."""
    distances, neighbours = nearest(xyz, 6)
    neighbours = np.where(distances < 4 * _VOXEL_SIZE, neighbours, np.arange(len(xyz))[:, None])

    def blurred(values: np.ndarray, share: float) -> np.ndarray:
        return values + share * (sum(values.take(column, 0) for column in neighbours.T) / 6 - values)

    rgb = blurred(rgb.astype(np.float32), 0.8)
    for _ in range(rng.integers(3)):  # poses are never exact, so colours bleed
        drift = _smooth_noise(rng, xyz, 1.5, 3)
        rgb = blurred(
            rgb[neighbours[np.arange(len(xyz)), dot(xyz[neighbours] - xyz[:, None], drift[:, None]).argmax(1)]], 0.5
        )
    rgb *= (
        1 + rng.uniform(0.04, 0.2) * _smooth_noise(rng, xyz, 1.6) + rng.uniform(0, 0.07) * _smooth_noise(rng, xyz, 0.3)
    )
    rgb *= np.array([1, 0.94, 0.84]) ** rng.uniform(-0.3, 1.8)  # lamplight
    rgb += rng.uniform(0, 0.5) * (rgb.mean(1, keepdims=True) - rgb)
    rough = rng.uniform(0.3, 1.5)
    xyz = blurred(xyz, rng.uniform(0.3, 0.9))
    for depth, period in ((0.012, 2.5), (0.005, 0.5), (0.003, 0.12)):
        xyz += rough * depth * _smooth_noise(rng, xyz, period, 3)
    return xyz, rgb, distances[:, 3]
