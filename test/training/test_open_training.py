import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import DEVICES

from position3d_ros import Grounder, ModelError
from position3d_ros.cli.main import main
from position3d_ros.data.dataset import read_scene
from position3d_ros.data.generator.generate import make_scene
from position3d_ros.data.generator.language import vocabulary
from position3d_ros.models.open.network import OpenConfig, OpenNetwork
from position3d_ros.models.runs import SHIPPED_FOLDER, read_run
from position3d_ros.nn.checkpoints import load_weights, read_provenance, read_tensors
from position3d_ros.segmentation.grouping import GroupingConfig, GroupingNetwork
from position3d_ros.segmentation.rooms.network import RoomConfig, RoomNetwork
from position3d_ros.segmentation.rooms.segmenter import RoomSegmenterConfig
from position3d_ros.segmentation.tabletop.segmenter import TabletopSegmenterConfig
from position3d_ros.training.loop import Machines, fit
from position3d_ros.training.open.graphs import cache_graph
from position3d_ros.training.open.grouping import ENSEMBLE, grouping_task
from position3d_ros.training.open.segmented_scenes import segment_scene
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
    origin = read_provenance(tmp_path / "run" / "decoder.safetensors")
    assert (origin["seed"], origin["data"]["seed"], origin["data"]["scenes"]["train"]) == (0, 3, 3)
    assert bool(origin["commit"]) or not (SHIPPED_FOLDER.parents[2] / ".git").exists()
    grounder = Grounder(tmp_path / "run", device)
    result = grounder.ground(grounder.encode(tabletop.cloud), "the mug left of the bowl")
    assert 0 < (result.objects + result.alternatives)[0].score < 1


def test_without_rooms_the_shipped_room_network_stays_and_a_version_1_run_goes_on(generated, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "position3d_ros.training.open.train.write_reference",
        lambda path, _: shutil.copy(SHIPPED_FOLDER / path.name, path),
    )
    train(Job("position3d-open", generated, tmp_path, 1), Machines("cpu"))
    assert (tmp_path / RoomSegmenterConfig.checkpoint).read_bytes() == (
        SHIPPED_FOLDER / RoomSegmenterConfig.checkpoint
    ).read_bytes()

    today = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(
        json.dumps({name: today[name] for name in ("model", "data", "settings")} | {"version": 1})
    )
    (tmp_path / "calibration.json").unlink()
    train(Job("position3d-open", generated, tmp_path, 2), Machines("cpu"))
    assert json.loads((tmp_path / "run.json").read_text())["version"] == 2
    assert json.loads((tmp_path / "calibration.json").read_text())["status"]["found"] == 0.6
    assert read_tensors(tmp_path / "decoder.state")[1]["step"] == 2


@pytest.mark.parametrize("device", DEVICES)
def test_one_network_goes_on_from_another_runs_weights_and_the_rest_is_kept(device, generated, tmp_path, capsys):
    def run(out, *options):
        common = ["--data", str(generated), "--max-steps", "1", "--device", device, "--precision", "32-true"]
        return main(["train", "--out", str(tmp_path / out), *common, *options])

    name, only = "grouping-2.safetensors", ["--only", "grouping-2"]
    assert run("first", "--start-from", "position3d-open", *only) == 0
    for path in SHIPPED_FOLDER.glob("*.safetensors"):
        assert ((tmp_path / "first" / path.name).read_bytes() == path.read_bytes()) == (path.name != name)
    assert read_run(tmp_path / "first")["parts"] == read_run(SHIPPED_FOLDER)["parts"]
    # Adam's first step moves a weight by the rate.
    before, after = (read_tensors(folder / name)[0] for folder in (SHIPPED_FOLDER, tmp_path / "first"))
    moved = torch.cat([(after[key] - before[key].float()).abs().flatten() for key in before])
    assert moved.median().item() == pytest.approx(
        {"cpu": 0.08, "cuda": 0.4}[device[:4]] * ENSEMBLE[1].schedule.rate, rel=0.05
    )

    calibration = tmp_path / "first" / "calibration.json"
    values = json.loads(calibration.read_text())
    values["status"]["found"] = 0.77
    calibration.write_text(json.dumps(values))
    assert run("second", "--start-from", str(tmp_path / "first"), *only) == 0
    assert json.loads((tmp_path / "second" / "calibration.json").read_text()) == values
    start = read_provenance(tmp_path / "second" / name)["start_from"]
    assert start["data"]["seed"] == 77
    assert start["sha256"] == hashlib.sha256((tmp_path / "first" / name).read_bytes()).hexdigest()
    assert start["start_from"]["sha256"] == hashlib.sha256((SHIPPED_FOLDER / name).read_bytes()).hexdigest()

    assert run("second", "--start-from", str(tmp_path / "first"), *only, "--max-steps", "2") == 0
    assert read_tensors(tmp_path / "second" / "grouping-2.state")[1]["step"] == 2
    for options in (["--start-from", "position3d-open", *only], only, ["--start-from", str(tmp_path / "first")]):
        assert run("second", *options) == 1 and "repeat its settings" in capsys.readouterr().err
    assert run("first", "--start-from", str(tmp_path / "first")) == 1 and "from itself" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--start-from", "nowhere"], "cannot start from 'nowhere'"),
        (["--only", "tagger"], "unknown network 'tagger'"),
        (["--only", "rooms"], "holds no rooms"),
        (["--model", "refmask3d", "--only", "decoder"], "are for position3d-open"),
    ],
)
def test_a_start_or_a_network_that_is_not_there_is_refused(options, message, generated, tmp_path, capsys):
    assert main(["train", "--data", str(generated), "--out", str(tmp_path / "run"), *options]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_each_shipped_network_can_be_started_from_but_not_by_another_design():
    networks = {"rooms": RoomNetwork(RoomConfig()), "decoder": OpenNetwork(OpenConfig())}
    for name, network in (networks | {"grouping-1": GroupingNetwork(ENSEMBLE[0].config)}).items():
        path = SHIPPED_FOLDER / f"{name}.safetensors"
        load_weights(path, network, network.config)
        torch.testing.assert_close(dict(network.state_dict()), read_tensors(path)[0], check_dtype=False, atol=0, rtol=0)
    with pytest.raises(ModelError, match=r"it has cell=0\.045, and not 0\.02"):
        load_weights(SHIPPED_FOLDER / "rooms.safetensors", networks["rooms"], RoomConfig(cell=0.02))


@pytest.mark.parametrize("style", [(), ("room",)], ids=["tabletop", "room"])
def test_the_decoder_trains_on_served_candidates_whose_boxes_fit_the_true_ones(grounder, style):
    segmented = segment_scene(make_scene(77, 1, *style), grounder.model.pool, np.random.default_rng(1))
    iou = segmented.shared / (segmented.shared.sum(1, keepdims=True) + segmented.totals - segmented.shared)
    candidates, things = np.nonzero(iou > 0.9)
    assert len(things) >= 3
    errors = np.abs(segmented.boxes[candidates, :6] - segmented.true_boxes[things, :6])
    assert np.median(errors) < (0.03 if style else 0.003)


def test_the_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in SHIPPED_FOLDER.iterdir()) < 20e6


def test_training_leaves_other_folders_alone(generated, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ModelError, match="not empty"):
        train(Job("position3d-open", generated, tmp_path))


def test_a_stopped_run_ends_where_an_unbroken_one_does(generated, tmp_path):
    cache_graph(read_scene(generated, "scene000000"), tmp_path, TabletopSegmenterConfig(), RoomSegmenterConfig())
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
