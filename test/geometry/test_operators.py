"""Each fast operator beside a naive twin."""

import numpy as np
import pytest
import torch
from hypothesis import given
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from support import DEVICES, random_rotation, rngs

from position3d_ros.geometry.boxes import BOX_EDGES, Box, upright_box, yaw_rotation
from position3d_ros.geometry.camera import fit_camera, pixel_grid, pixel_rays
from position3d_ros.geometry.neighbours import nearest, normals
from position3d_ros.geometry.operators import in_torch
from position3d_ros.geometry.planes import largest_plane
from position3d_ros.geometry.sampling import farthest_points, nearest_mask
from position3d_ros.geometry.splatting import project, splat
from position3d_ros.geometry.voxels import group_mean, group_members, overlap, voxelise


@given(rngs)
def test_voxels_are_the_cells_of_a_grid(rng):
    xyz = rng.uniform(-1, 1, (200, 3))
    index, sizes = voxelise(xyz, 0.25)
    cells = np.floor(xyz / 0.25)
    assert np.array_equal(index[:, None] == index, (cells[:, None] == cells).all(-1))
    assert np.all(sizes == 0.25)


@given(rngs)
def test_voxels_grow_with_range_and_ignore_order(rng):
    xyz = rng.normal(size=(300, 3)) * 10.0 ** rng.uniform(-1, 6, (300, 1))
    index, sizes = voxelise(xyz, 0.004, 0.005)
    assert np.allclose(sizes[index], np.maximum(0.004, 0.005 * np.linalg.norm(xyz, axis=1)), rtol=0.13)
    order = rng.permutation(300)
    assert np.array_equal(voxelise(xyz[order], 0.004, 0.005)[0], index[order])


@given(rngs)
def test_groups(rng):
    values, first, second = rng.normal(size=(60, 2)), rng.integers(-1, 5, 60), rng.integers(0, 4, 60)
    assert [list(m) for m in group_members(first, 6)] == [[i for i in range(60) if first[i] == g] for g in range(6)]
    assert overlap(first, second, 5, 4).tolist() == [
        [np.sum((first == a) & (second == b)) for b in range(4)] for a in range(5)
    ]
    assert np.allclose(
        group_mean(values, second, 5), [values[second == g].mean(0) if g in second else [0, 0] for g in range(5)]
    )


@given(rngs)
def test_neighbours_and_normals(rng):
    xyz = rng.normal(size=(40, 3)) * [1, 1, 0.05] @ random_rotation(rng) + 3
    _, index = nearest(xyz, 12)
    assert np.array_equal(index, np.argsort(np.linalg.norm(xyz[:, None] - xyz, axis=-1))[:, 1:13])
    found = normals(xyz, np.ascontiguousarray(index))
    for i, normal in enumerate(found):
        assert abs(normal @ np.linalg.eigh(np.cov(xyz[[i, *index[i]]].T))[1][:, 0]) > 0.9999
        assert normal @ xyz[i] <= 0


def awkward_cloud(rng):
    """A surface, a clump, a lattice, a line, one point many times over, and strays; far from the origin."""
    parts = [
        rng.uniform(0, 1, (rng.integers(600), 3)) * [1, 1, 0.003] @ random_rotation(rng),
        rng.normal(0, 0.001, (rng.integers(200), 3)),
        np.mgrid[:5, :5, :4].reshape(3, -1).T[: rng.integers(100)] / 16,
        rng.uniform(0, 1, (rng.integers(60), 1)) * [1, 0, 0],
        np.ones((rng.integers(1, 80), 3)),
        rng.normal(0, 30, (rng.integers(1, 5), 3)),
    ]
    return rng.permutation(np.vstack(parts)) + rng.choice([0, 1000])


def assert_nearest(xyz, distances, indices, count):
    apart = cdist(xyz, xyz) + np.diag(np.full(len(xyz), np.inf))
    assert np.allclose(distances, np.sort(apart)[:, : min(count, len(xyz) - 1)], rtol=1e-4, atol=1e-5)
    assert np.allclose(np.take_along_axis(apart, indices, 1), distances, rtol=1e-4, atol=1e-5)
    assert (np.diff(np.sort(indices)) > 0).all()


@given(rngs)
def test_neighbours_are_exact_whatever_the_density(rng):
    xyz, count = awkward_cloud(rng)[: rng.choice([2, 9, 2000, 2000])], int(rng.choice([1, 4, 16, 40]))
    assert_nearest(xyz, *nearest(xyz, count), count)


@pytest.mark.parametrize("device", DEVICES)
@given(rngs)
def test_the_operators_in_torch_agree_with_the_compiled_ones(device, rng):
    twin, xyz = in_torch(torch.device(device)), awkward_cloud(rng)[: rng.choice([2, 9, 2000, 2000])]
    count = int(rng.choice([1, 4, 16, 40]))
    assert_nearest(xyz, *map(twin.get, twin.nearest(twin.put(xyz), count)), count)

    xyz = (rng.normal(size=(300, 3)) * [1, 1, 0.05] @ random_rotation(rng) + 3).astype("f4")
    grid, neighbours = (0.1, rng.choice([0, 0.05])), nearest(xyz, 12)[1]
    index, sizes = voxelise(xyz, *grid)
    found = [twin.get(values) for values in twin.voxelise(twin.put(xyz), *grid)]
    assert np.array_equal(found[0], index) and np.allclose(found[1], sizes)
    means = twin.group_mean(twin.put(xyz), twin.put(index), len(sizes) + 1)
    assert np.allclose(twin.get(means), group_mean(xyz, index, len(sizes) + 1))
    directions = twin.normals(twin.put(xyz.astype(float)), twin.put(neighbours))
    assert np.allclose(twin.get(directions), normals(xyz.astype(float), neighbours), atol=1e-6)

    points, values = rng.uniform(-2, 22, (2, rng.choice([0, 200]), 3)).astype("f4")
    settings = 20, 16, rng.uniform(0.3, 3), 5.0
    picture, covered = map(twin.get, twin.splat(twin.put(points), twin.put(values), *settings))
    expected = splat(points, values, *settings)
    assert np.array_equal(covered, expected[1]) and np.allclose(picture, expected[0], atol=1e-3)


def test_neighbours_on_several_threads_and_of_no_number():
    xyz = np.random.default_rng(0).normal(size=(30_000, 3))
    assert np.allclose(nearest(xyz, 5)[0], KDTree(xyz).query(xyz, 6)[0][:, 1:], atol=1e-6)
    with pytest.raises(ValueError, match="finite"):
        nearest(np.vstack([xyz, [np.nan, 0, 0]]), 5)


@given(rngs)
def test_farthest_points_and_nearest_mask(rng):
    xyz, real = rng.normal(size=(20, 3)), int(rng.integers(2, 20))
    distance = np.linalg.norm(xyz[:, None] - xyz, axis=-1)[:, :real]
    expected = [0]
    while len(expected) < min(6, real):
        expected.append(int(distance[expected].min(0).argmax()))
    batch, valid = torch.tensor(xyz)[None], (torch.arange(20) < real)[None]
    chosen = farthest_points(batch, valid, 6)[0].tolist()
    assert chosen[:real] == expected
    assert len(set(chosen)) == 6
    mask = nearest_mask(batch, batch, valid, 4)[0].numpy()
    assert [set(np.flatnonzero(row)) for row in mask] == [set(np.argsort(row)[:4]) for row in distance]


@given(rngs)
def test_upright_box_recovers_a_box(rng):
    true = Box(rng.normal(size=3), rng.uniform([0.2, 0.05, 0.05], [0.4, 0.15, 0.4]), yaw_rotation(rng.uniform(0, 6)))
    box = upright_box(true.corners())
    assert np.allclose(box.center, true.center, atol=1e-6)
    assert np.allclose(box.size, true.size, atol=0.01)
    assert abs(box.rotation[:, 0] @ true.rotation[:, 0]) > 0.999
    assert np.allclose(box.rotation[:, 2], [0, 0, 1])
    edges = np.linalg.norm(np.diff(true.corners()[BOX_EDGES], axis=1), axis=-1)
    assert np.allclose(np.sort(edges.ravel()), np.repeat(np.sort(true.size), 4))


@given(rngs)
def test_camera_is_recovered_from_a_moved_grid(rng):
    rays = pixel_rays(np.array([[60.0, 0, 32], [0, 60, 24], [0, 0, 1]]), 48, 64)
    rotation, centre = random_rotation(rng), rng.normal(size=3)
    xyz = rays * rng.uniform(0.5, 2, (48, 64, 1)) @ rotation + centre
    found, axes = fit_camera(xyz, np.ones(48 * 64, bool))
    assert np.allclose(found, centre, atol=1e-3)
    assert np.allclose(axes, rotation, atol=1e-3)
    assert fit_camera(rng.permutation(xyz.reshape(-1, 3)).reshape(xyz.shape), np.ones(48 * 64, bool)) is None


@given(rngs)
def test_largest_plane_ignores_clutter(rng):
    rotation = random_rotation(rng)
    xyz = np.vstack([rng.normal(size=(300, 3)) * [1, 1, 0.002], rng.normal(size=(200, 3))]) @ rotation
    assert abs(largest_plane(xyz, 0.01)[1] @ rotation[2]) > 0.9999


def test_the_nearer_surface_hides_the_farther():
    x, y = np.mgrid[-0.5:0.5:0.01, -0.5:0.5:0.01].reshape(2, -1)
    front = np.column_stack([x, y, 1 + 0 * x])[x < 0]
    xyz = np.vstack([front, 2 * np.column_stack([x, y, 1 + 0 * x]), -front]).astype(np.float32)
    index, projected = project(xyz, np.eye(3), 40.0, 32, 32, 0.0)
    picture, covered = splat(projected, xyz[index, 2:], 32, 32, 0.4, 0.1)
    assert covered.all()
    assert np.allclose(picture[:, :15], 1)
    assert np.allclose(picture[:, 17:], 2)


@given(rngs)
def test_a_cameras_pixels_are_found_again_in_any_order(rng):
    width, focal = int(rng.choice([160, 640, 1280])), rng.uniform(0.6, 1.4)
    intrinsics = np.array([[focal * width, 0, 0.48 * width], [0, 1.01 * focal * width, 50], [0, 0, 1]])
    pixels = rng.permutation(120 * width)[: 80 * width]
    xyz = pixel_rays(intrinsics, 120, width).reshape(-1, 3)[pixels] * rng.uniform(0.3, 4, (len(pixels), 1)).astype("f4")
    assert np.array_equal(pixel_grid(xyz), np.divmod(pixels, width))
    assert pixel_grid(xyz + np.array([0.05, 0, 0], "f4")) is None
    assert pixel_grid(-xyz) is None
