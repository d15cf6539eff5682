import numpy as np
import pytest
import torch

from position3d_ros import Grounder, ModelError
from position3d_ros.cli.main import main
from position3d_ros.data.generator import vocabulary
from position3d_ros.nn.checkpoints import read_tensors
from position3d_ros.scene.grouping import GroupingConfig, GroupingNetwork
from position3d_ros.training import loop
from position3d_ros.training.graphs import cache_graph, read_graph
from position3d_ros.training.grouping import grouping_losses
from position3d_ros.training.train import train


def test_a_short_run_can_be_served(generated, tabletop, tmp_path, monkeypatch):
    monkeypatch.setattr(vocabulary, "NOUNS", vocabulary.NOUNS[:25])
    monkeypatch.setattr(vocabulary, "MASS_NOUNS", vocabulary.MASS_NOUNS[:5])
    assert (
        main(
            [
                "train",
                "--model",
                "position3d-open",
                "--data",
                str(generated),
                "--out",
                str(tmp_path),
                "--max-steps",
                "3",
            ]
        )
        == 0
    )
    grounder = Grounder(tmp_path, "cpu")
    result = grounder.ground(grounder.encode(tabletop.cloud), "the mug left of the bowl")
    assert 0 < (result.objects + result.alternatives)[0].score < 1


def test_training_leaves_other_folders_alone(generated, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ModelError, match="not empty"):
        train("position3d-open", generated, tmp_path)


def test_a_stopped_run_ends_where_an_unbroken_one_does(generated, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 8)
    cache_graph(generated, "scene000000", tmp_path)
    scene, config, seen = read_graph(tmp_path, "scene000000"), GroupingConfig(16, 8, 2), []

    def fit(name, stop_at=None):
        torch.manual_seed(0)
        network = GroupingNetwork(config)

        def losses(step):
            if step == stop_at:
                raise KeyboardInterrupt
            torch.manual_seed(step)
            terms = grouping_losses(network, scene, np.random.default_rng(step))
            seen.append(sum(terms.values()).item())
            return terms

        loop.fit(network, config, losses, loop.Schedule(30, 1e-2), tmp_path / name)
        return read_tensors(tmp_path / name)[0]

    unbroken = fit("unbroken.safetensors")
    assert seen[-1] < 0.7 * seen[0]
    with pytest.raises(KeyboardInterrupt):
        fit("stopped.safetensors", stop_at=20)
    seen.clear()
    torch.testing.assert_close(fit("stopped.safetensors"), unbroken)
    assert len(seen) == 30 - 16
