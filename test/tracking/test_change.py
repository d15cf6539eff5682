import numpy as np
import pytest

from position3d_ros import PointCloud
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.tracking.signature import VoxelSignature


def unchanged(tabletop, cloud):
    return (
        not VoxelSignature(tabletop.cloud, tabletop.viewpoint).compare(VoxelSignature(cloud, tabletop.viewpoint)).real
    )


def test_sensor_noise_is_no_change(tabletop):
    rng, cloud = np.random.default_rng(0), tabletop.cloud
    xyz = tabletop.viewpoint + (cloud.xyz - tabletop.viewpoint) * rng.normal(1, 0.0015, (*cloud.shape, 1))
    xyz[rng.random(cloud.shape) < 0.02] = np.nan
    rgb = (cloud.rgb + rng.normal(0, 4, cloud.rgb.shape)).clip(0, 255).astype(np.uint8)
    assert unchanged(tabletop, PointCloud(xyz, rgb))


@pytest.mark.parametrize("thing", ["yellow banana", "white mug", "orange ball"])
def test_a_thing_that_goes_slides_or_changes_colour_is_a_change(tabletop, thing):
    cloud, mask = tabletop.cloud, tabletop.masks[thing][..., None]
    assert not unchanged(tabletop, generated_tabletop(without=thing).cloud)
    assert not unchanged(tabletop, PointCloud(cloud.xyz + mask * [0, 0.015, 0], cloud.rgb))
    assert not unchanged(tabletop, PointCloud(cloud.xyz, np.where(mask, np.uint8([40, 60, 160]), cloud.rgb)))
