from dataclasses import replace

import pytest
import torch

from position3d_ros import Grounder, ModelError
from position3d_ros.cli.main import main
from position3d_ros.data.generator import vocabulary
from position3d_ros.nn.checkpoints import read_tensors
from position3d_ros.scene.grouping import GroupingConfig
from position3d_ros.training.graphs import cache_graph
from position3d_ros.training.grouping import grouping_lesson
from position3d_ros.training.loop import Machines, fit
from position3d_ros.training.runs import Job
from position3d_ros.training.schedule import Schedule
from position3d_ros.training.train import train


def test_a_short_run_can_be_served(generated, tabletop, tmp_path, monkeypatch):
    monkeypatch.setattr(vocabulary, "NOUNS", vocabulary.NOUNS[:25])
    monkeypatch.setattr(vocabulary, "MASS_NOUNS", vocabulary.MASS_NOUNS[:5])
    assert (
        main(
            ["train", "--data", str(generated), "--out", str(tmp_path), "--max-steps", "3", "--precision", "bf16-mixed"]
        )
        == 0
    )
    grounder = Grounder(tmp_path, "cpu")
    result = grounder.ground(grounder.encode(tabletop.cloud), "the mug left of the bowl")
    assert 0 < (result.objects + result.alternatives)[0].score < 1


def test_training_leaves_other_folders_alone(generated, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ModelError, match="not empty"):
        train(Job("position3d-open", generated, tmp_path))


def test_a_stopped_run_ends_where_an_unbroken_one_does(generated, tmp_path):
    cache_graph(generated, "scene000000", tmp_path)
    seen = []

    def run(name, stop_at=None):
        lesson = grouping_lesson(tmp_path, ["scene000000"], ["scene000000"], GroupingConfig(16, 8, 2))

        def terms(batch):
            if len(seen) == stop_at:
                raise InterruptedError
            found = lesson.terms(batch)
            seen.extend([sum(found.values()).item()] * lesson.network.training)
            return found

        seen.clear()
        fit(replace(lesson, terms=terms), Schedule(30, 1e-2, validate_every=8), Machines("cpu"), tmp_path / name)
        return read_tensors(tmp_path / name)[0]

    unbroken = run("unbroken.safetensors")
    assert seen[-1] < 0.7 * seen[0]
    with pytest.raises(InterruptedError):
        run("stopped.safetensors", stop_at=20)
    torch.testing.assert_close(run("stopped.safetensors"), unbroken)
    assert len(seen) == 30 - 16
