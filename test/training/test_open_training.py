import shutil
from dataclasses import replace

import pytest
import torch
from support import DEVICES

from position3d_ros import Grounder, ModelError
from position3d_ros.cli.main import main
from position3d_ros.data.dataset import read_scene
from position3d_ros.data.generator.language import vocabulary
from position3d_ros.models.open.model import ROOMS_FILE, SHIPPED_FOLDER
from position3d_ros.nn.checkpoints import read_tensors
from position3d_ros.segmentation.grouping import GroupingConfig
from position3d_ros.training.loop import Machines, fit
from position3d_ros.training.open.graphs import cache_graph
from position3d_ros.training.open.grouping import ENSEMBLE, grouping_task
from position3d_ros.training.runs import Job
from position3d_ros.training.schedule import Schedule
from position3d_ros.training.train import train


@pytest.mark.parametrize("device", DEVICES)
def test_a_short_run_can_be_served(device, tabletop, tmp_path, monkeypatch):
    assert main(["generate", str(tmp_path / "data"), "--scenes", "2", "--rooms", "1", "--seed", "3"]) == 0
    monkeypatch.setattr(vocabulary, "NOUNS", vocabulary.NOUNS[:25])
    monkeypatch.setattr(vocabulary, "MASS_NOUNS", vocabulary.MASS_NOUNS[:5])
    options = ["--max-steps", "2", "--precision", "bf16-mixed", "--device", device]
    assert main(["train", "--data", str(tmp_path / "data"), "--out", str(tmp_path / "run"), *options]) == 0
    for path in SHIPPED_FOLDER.glob("*.safetensors"):
        assert (tmp_path / "run" / path.name).read_bytes() != path.read_bytes()
    grounder = Grounder(tmp_path / "run", device)
    result = grounder.ground(grounder.encode(tabletop.cloud), "the mug left of the bowl")
    assert 0 < (result.objects + result.alternatives)[0].score < 1


def test_without_rooms_the_shipped_room_network_stays(generated, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "position3d_ros.training.open.train.write_reference",
        lambda path, _: shutil.copy(SHIPPED_FOLDER / path.name, path),
    )
    train(Job("position3d-open", generated, tmp_path, 1), Machines("cpu"))
    assert (tmp_path / ROOMS_FILE).read_bytes() == (SHIPPED_FOLDER / ROOMS_FILE).read_bytes()


def test_the_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in SHIPPED_FOLDER.iterdir()) < 20e6


def test_training_leaves_other_folders_alone(generated, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ModelError, match="not empty"):
        train(Job("position3d-open", generated, tmp_path))


def test_a_stopped_run_ends_where_an_unbroken_one_does(generated, tmp_path):
    cache_graph(read_scene(generated, "scene000000"), tmp_path)
    seen = []

    def run(name, stop_at=None):
        task = grouping_task(
            tmp_path, ["scene000000"], ["scene000000"], ENSEMBLE[1]._replace(config=GroupingConfig(16, 8, 2), batch=1)
        )

        def terms(batch):
            if len(seen) == stop_at:
                raise InterruptedError
            found = task.terms(batch)
            seen.extend([sum(found.values()).item()] * task.network.training)
            return found

        seen.clear()
        fit(replace(task, terms=terms), Schedule(30, 1e-2, validate_every=8), Machines("cpu"), tmp_path / name)
        return read_tensors(tmp_path / name)[0]

    unbroken = run("unbroken.safetensors")
    assert seen[-1] < 0.7 * seen[0]
    with pytest.raises(InterruptedError):
        run("stopped.safetensors", stop_at=20)
    torch.testing.assert_close(run("stopped.safetensors"), unbroken)
    assert len(seen) == 30 - 16
