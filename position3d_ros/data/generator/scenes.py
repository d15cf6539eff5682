"""One seed gives one labelled tabletop scene: a single view, or several fused into voxels."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.dataset import Instance
from position3d_ros.data.generator.assets import Asset
from position3d_ros.data.generator.camera import UP, Frame, Renderer
from position3d_ros.data.generator.world import Body, make_world
from position3d_ros.geometry.voxels import group_mean, voxelise

_WIDTH = 400  # pixels
_MIN_POINTS = 100
_SMEARED_SHARE = 0.25
_FUSED_SHARE = 0.3
_FUSED_RANGE = 2.5  # m


def make_cloud(rng: Generator, assets: tuple[Asset, ...]) -> tuple[PointCloud, np.ndarray, list[Instance]]:
    """Return a cloud with its true up and viewpoint, each point's instance, and what the instances are."""
    bodies, reach, style = make_world(rng, assets)
    lamp = rng.uniform([-2, -2.5, 1.3], [2, 0.3, 2.8])
    renderer = Renderer(bodies, lamp, rng.uniform(0.45, 0.9), rng.uniform(0.7, 1.2) * rng.normal(1, 0.035, 3))
    fov = np.radians(rng.uniform(42, 72))
    distance = float(np.clip((reach + 0.08) / np.tan(fov / 2) * rng.uniform(0.95, 2.1), 0.55, 1.7))
    elevation = rng.uniform(50, 88) if style == "bin" or rng.random() < 0.15 else rng.uniform(18, 55)
    elevation = rng.uniform(5, 30) if style == "shelf" else elevation
    aim, noise = rng.normal([0, 0, 0.05], [0.05, 0.05, 0.02]), rng.uniform(0.2, 1.7)
    sensor = rng.spawn(1)[0]
    smear = sensor.uniform(0.3, 1) * (sensor.random() < _SMEARED_SHARE)

    def view(azimuth: float, width: int) -> Frame:
        across, up = np.radians([azimuth, elevation])
        eye = aim + distance * np.array([np.sin(across) * np.cos(up), -np.cos(across) * np.cos(up), np.sin(up)])
        return renderer.photograph(rng, eye, aim, fov, width, noise, smear)

    instances = instances_of(bodies)
    first = view(rng.normal(0, 12), _WIDTH)
    if np.sum(first.xyz[..., 2] < _FUSED_RANGE) < _MIN_POINTS:  # the camera ended up in a wall
        return make_cloud(rng, assets)
    if rng.random() > _FUSED_SHARE:
        return PointCloud(first.xyz, first.rgb, first.axes @ UP, (0, 0, 0)), first.instance, instances
    around = 30 if style == "shelf" else rng.choice([60, 120])
    others = [view(rng.uniform(-around, around), _WIDTH * 3 // 4) for _ in range(rng.choice([0, 0, 1, 2, 3]))]
    return *fuse(rng, [first, *others], [0.004, 0.005, 0.005, 0.007, 0.01]), instances


def instances_of(bodies: list[Body]) -> list[Instance]:
    return [Instance(b.name, b.role, b.colour, b.pose, b.rests_on, b.inside) for b in bodies]


def fuse(rng: Generator, frames: list[Frame], voxel_sizes: list[float]) -> tuple[PointCloud, np.ndarray]:
    """Average slightly misaligned frames into voxels of one of the sizes, in a frame of any orientation."""
    seen = [frame.xyz[..., 2] < _FUSED_RANGE for frame in frames]
    rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    world = [f.xyz[s] @ f.axes + f.eye + rng.normal(0, 0.001, 3) for f, s in zip(frames, seen, strict=True)]
    xyz = np.concatenate(world) @ rotation.T
    rgb = np.concatenate([frame.rgb[s] for frame, s in zip(frames, seen, strict=True)])
    voxel, sizes = voxelise(xyz, rng.choice(voxel_sizes))
    instance = np.empty(len(sizes), np.int16)
    instance[voxel] = np.concatenate([frame.instance[s] for frame, s in zip(frames, seen, strict=True)])
    cloud = PointCloud(
        group_mean(xyz, voxel, len(sizes)).astype(np.float32),
        group_mean(rgb, voxel, len(sizes)).round().astype(np.uint8),
        up=rotation @ UP,
        viewpoint=rotation @ frames[0].eye,
    )
    return cloud, instance
