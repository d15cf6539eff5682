import shutil

import pytest
import torch

from position3d_ros import Grounder, ModelError
from position3d_ros.models.device_check import answer_on_cpu
from position3d_ros.models.runs import SHIPPED_FOLDER
from position3d_ros.nn import checkpoints


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(SHIPPED_FOLDER, tmp_path / "run")


def test_all_shipped_weights_stay_under_the_projects_limit():
    assert 0 < sum(path.stat().st_size for path in SHIPPED_FOLDER.parent.rglob("*.safetensors")) < 60e6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": "nonesuch"}, "position3d train"),
        ({"model": "position3d"}, "without weights: run `position3d train --model position3d "),
        ({"model": "refmask3d"}, "without weights: run `position3d train --model refmask3d "),
        ({"device": "tpu"}, "auto, cpu"),
        ({"device": "cuda:99"}, "not available"),
    ],
)
def test_unknown_models_and_devices(arguments, cause):
    with pytest.raises(ModelError, match=cause):
        Grounder(**arguments)


def test_a_pickle_is_never_opened(run):
    torch.save({"weight": torch.zeros(1)}, run / "grouping-1.safetensors")
    with pytest.raises(ModelError, match="cannot read the checkpoint"):
        Grounder(run)


def test_a_checkpoint_from_a_later_release_is_refused(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "VERSION", "99")
        checkpoints.write_tensors(run / "grouping-1.safetensors", {}, {})
    with pytest.raises(ModelError, match="version 99"):
        Grounder(run)


def test_each_sentence_of_the_gpu_check_finds_another_thing_without_inferred_padding(grounder, monkeypatch):
    monkeypatch.setattr(grounder.model.encoders.image, "padding", "it would not fit a random encoder")
    monkeypatch.setattr(grounder.model.encoders.image, "known_phrases", {})
    reference = answer_on_cpu(grounder.model)
    across = reference.cloud.xyz[..., 0].ravel()
    assert [across[scores > 0.9].mean() for scores in reference.scores] == pytest.approx([0, 0.12, -0.12], abs=0.02)
