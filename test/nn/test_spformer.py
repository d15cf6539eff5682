import os

import pytest
import torch

from position3d_ros import ModelError
from position3d_ros.nn.sparse.grid import Grid
from position3d_ros.nn.sparse.layers import SubmanifoldConv
from position3d_ros.nn.sparse.spformer import _kernel, load_spformer
from position3d_ros.nn.sparse.unet import SparseUNet

WIDTHS = (8, 16, 24)


def public_state(older):
    """Random weights, and those as spconv stores them."""
    torch.manual_seed(0)
    own = SparseUNet(6, WIDTHS).state_dict()
    stored = {"linear.weight": torch.zeros(3)}
    for key, value in own.items():
        if value.ndim == 5 and (older or value.shape[1] == 1):
            value = value.permute(1, 2, 3, 4, 0) if older else value.flatten(1).T.reshape(value.shape)
        stored[key] = value
    return own, stored


def test_the_names_are_the_public_ones():
    names = {key.rpartition(".")[0] for key in SparseUNet().state_dict()}
    assert names >= {
        *("input_conv.0", "output_layer.0", "unet.conv.0", "unet.conv.2", "unet.deconv.0", "unet.deconv.2"),
        *(f"unet.u.u.u.u.blocks.block1.conv_branch.{i}" for i in (0, 2, 3, 5)),
        "unet.u.blocks_tail.block0.i_branch.0",
    }


@pytest.mark.parametrize("older", [False, True])
def test_both_layouts_load_whole(older, tmp_path):
    own, stored = public_state(older)
    torch.save({"model": stored, "meta": {"epoch": 3}} if older else stored, tmp_path / "a.pth")
    network = SparseUNet(6, WIDTHS)
    report = load_spformer(network, tmp_path / "a.pth")
    torch.testing.assert_close(network.state_dict(), own)
    assert f"all {len(own)} tensors" in report
    assert "Left out: linear (1)" in report


def test_a_pointwise_kernel_is_read_as_spconv_applies_it():
    spconv = pytest.importorskip("spconv.pytorch", reason="needs spconv")
    theirs, ours, features = spconv.SubMConv3d(4, 6, 1, bias=False), SubmanifoldConv(4, 6, 1), torch.randn(1, 4)
    ours.weight.data, voxel = _kernel(theirs.weight.data, older=False), torch.zeros(1, 4, dtype=torch.int32)
    expected = theirs(spconv.SparseConvTensor(features, voxel, [2, 2, 2], 1)).features
    torch.testing.assert_close(ours(features, Grid.of(voxel)[0]), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: state.pop("unet.u.conv.2.weight"), "1 missing, such as unet.u.conv.2.weight"),
        (lambda state: state.update({"unet.extra": torch.zeros(1)}), "1 unexpected, such as unet.extra"),
        (lambda state: state.update({"output_layer.0.bias": torch.zeros(1)}), "1 of another shape"),
    ],
)
def test_a_partial_fit_is_refused_and_changes_nothing(change, cause, tmp_path):
    stored, network = public_state(False)[1], SparseUNet(6, WIDTHS)
    change(stored)
    torch.save(stored, tmp_path / "a.pth")
    before = network.input_conv[0].weight.clone()
    with pytest.raises(ModelError, match=cause):
        load_spformer(network, tmp_path / "a.pth")
    assert torch.equal(network.input_conv[0].weight, before)


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Marker()}, tmp_path / "a.pth")
    with pytest.raises(ModelError, match="not safe"):
        load_spformer(SparseUNet(6, WIDTHS), tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()
