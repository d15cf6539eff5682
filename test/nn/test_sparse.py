"""Sparse convolution against dense `conv3d`, and each back end against the other."""

from importlib.util import find_spec

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import needs_gpu
from torch.nn import functional as F

from position3d_ros import ModelError
from position3d_ros.nn.sparse import cpu_kernel
from position3d_ros.nn.sparse.grid import MAX_CELL, Grid
from position3d_ros.nn.sparse.layers import (
    BACKEND_VARIABLE,
    InverseConv,
    StridedConv,
    SubmanifoldConv,
    backend,
    has_cuda_spconv,
)
from position3d_ros.nn.sparse.res16unet import Res16UNet
from position3d_ros.nn.sparse.unet import SparseUNet

SIDE = 8
KINDS = ["submanifold 1", "submanifold 3", "submanifold 5", "strided", "inverse"]
needs_spconv = pytest.mark.skipif(not find_spec("spconv"), reason="needs spconv")
needs_cuda_spconv = pytest.mark.skipif(not has_cuda_spconv(), reason="needs a GPU build of spconv")


@pytest.fixture
def one_thread(monkeypatch):
    if find_spec("spconv") and not torch.cuda.is_available():  # its backward pass asks for a stream that it never uses
        monkeypatch.setattr("spconv.pytorch.ops.get_current_stream", lambda: 0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def random_grid(share=0.3, side=SIDE - 1, scenes=2, device="cpu"):
    occupied = torch.rand(scenes, side, side, side) < share
    occupied[:, 0, 0, 0] = True
    return Grid.of(occupied.nonzero().to(device))[0]


def densely(kind, features, weight, grid):
    source, target = (grid.coarser if kind == name else grid for name in ("inverse", "strided"))
    volume = features.new_zeros(len(grid.sizes), SIDE, SIDE, SIDE, features.shape[1])
    volume = volume.index_put(tuple(source.coordinates.T), features).movedim(4, 1)
    kernel = weight.movedim(4, 1)
    if kind == "inverse":
        result = F.conv_transpose3d(volume, kernel.transpose(0, 1), stride=2)
    else:
        result = F.conv3d(volume, kernel, stride=2) if kind == "strided" else F.conv3d(volume, kernel, padding="same")
    return result.movedim(1, 4)[tuple(target.coordinates.T)]


def check_against_dense(kind, grid, inputs, outputs, dtype=torch.float32):
    build = {"strided": StridedConv, "inverse": InverseConv}.get(kind)
    layer = build(inputs, outputs) if build else SubmanifoldConv(inputs, outputs, int(kind[-1]))
    layer.to(grid.keys.device, dtype)
    features = torch.randn(len(grid.coarser if kind == "inverse" else grid), inputs).to(layer.weight).requires_grad_()
    sparse, dense = layer(features, grid), densely(kind, features.double(), layer.weight.double(), grid).to(dtype)
    torch.testing.assert_close(sparse, dense, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(dense)
    gradients = (torch.autograd.grad(result, (features, layer.weight), direction) for result in (sparse, dense))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@given(
    st.sampled_from(KINDS), st.integers(0, 99), st.floats(0, 1), st.integers(1, 20), st.integers(1, 35), st.booleans()
)
def test_torch_matches_dense_with_gradients(kind, seed, share, inputs, outputs, compiled):
    torch.manual_seed(seed)
    check_against_dense(kind, random_grid(share), inputs, outputs, torch.float32 if compiled else torch.float64)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "device"),
    [
        pytest.param("spconv", "cpu", marks=needs_spconv),
        pytest.param("spconv", "cuda", marks=[needs_gpu, needs_cuda_spconv]),
        pytest.param("torch", "cuda", marks=needs_gpu),
    ],
)
def test_other_back_ends_match_dense_with_gradients(kind, name, device, one_thread, monkeypatch):
    monkeypatch.setenv(BACKEND_VARIABLE, name)
    torch.manual_seed(0)
    check_against_dense(kind, random_grid(device=device), 6, 16)


@needs_spconv
def test_the_back_ends_agree_on_a_u_net(one_thread, monkeypatch):
    torch.manual_seed(0)
    network, keys, results = SparseUNet(6, (8, 16, 24)), random_grid(0.1, 21).keys, []
    features, direction = torch.randn(len(keys), 6), torch.randn(len(keys), 8)
    for name in ("torch", "spconv"):
        monkeypatch.setenv(BACKEND_VARIABLE, name)
        output = network(features, Grid(keys))
        results.append((output, torch.autograd.grad(output, list(network.parameters()), direction)))
    torch.testing.assert_close(*results, atol=5e-3, rtol=1e-3)


@needs_spconv
def test_spconv_is_refused_where_it_would_be_wrong(monkeypatch):
    monkeypatch.setenv(BACKEND_VARIABLE, "spconv")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with pytest.raises(ModelError, match="more than one thread"):
        backend(torch.device("cpu"))


def test_threads_change_no_bit(monkeypatch):
    torch.manual_seed(0)
    table = random_grid(side=16).neighbours(3)
    features, kernel, results = torch.randn(table.shape[1], 20), torch.randn(27, 20, 20), []
    monkeypatch.setattr(cpu_kernel, "_WORK_PER_THREAD", 1)
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(
            (cpu_kernel.multiply(features, kernel, table), cpu_kernel.kernel_gradient(features, features, table))
        )
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_no_kernel_wraps_around_an_edge():
    grid = Grid.of(torch.tensor([[0, 0, 0, MAX_CELL], [0, 0, 1, 0], [0, MAX_CELL, MAX_CELL, MAX_CELL], [1, 0, 0, 0]]))[
        0
    ]
    assert (grid.neighbours(5) >= 0).sum(0).tolist() == [1] * 4


def test_a_repeated_grid_has_the_maps_of_its_copies():
    torch.manual_seed(0)
    repeated = random_grid(scenes=3).repeated([2, 1, 3])
    assert len(repeated.sizes) == 6
    for quick, searched in zip(repeated.levels(3), Grid(repeated.keys).levels(3), strict=True):
        for name in ("keys", "parent", "down", "up"):
            assert torch.equal(getattr(quick, name), getattr(searched, name))
        assert torch.equal(quick.neighbours(3), searched.neighbours(3))


def test_the_u_nets_have_their_published_sizes():
    with torch.device("meta"):
        networks = SparseUNet(), Res16UNet(3, 32, 5, (32, 64, 128, 256, 256, 128, 96, 96), (2, 3, 4, 6, 2, 2, 2, 2))
    assert [round(sum(p.numel() for p in network.parameters()) / 1e6) for network in networks] == [11, 38]
