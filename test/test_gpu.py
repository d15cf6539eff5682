"""The GPU path beside the CPU's. None of this needs a download, unless the real encoders are here already."""

import os
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from support import iou, needs_gpu
from torch.nn import functional as F

from position3d_ros import Grounder, ModelError, Watch
from position3d_ros.calibration import Calibration
from position3d_ros.cli import doctor
from position3d_ros.cli.main import main
from position3d_ros.data.generator.generate import make_scene
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.encoders.pretrained import ENCODERS, SIGLIP, UNPINNED_FILE
from position3d_ros.evaluation.random_models import unselective_run, untrained_run, use_random_encoders
from position3d_ros.geometry.voxels import overlap
from position3d_ros.models import device_check
from position3d_ros.models.check_scene import check_cloud
from position3d_ros.models.loading import PAPERS
from position3d_ros.models.position3d.network import Position3D
from position3d_ros.models.runs import write_run
from position3d_ros.models.voxel.model import NETWORK_FILE
from position3d_ros.nn.checkpoints import save_network
from position3d_ros.nn.cuda_graphs import CudaGraph, capture_failure
from position3d_ros.nn.sparse.layers import BACKEND_VARIABLE
from position3d_ros.training.papers.recipes import settings

SENTENCES = ["the red mug", "the mug left of the bowl", "the bottle", "the banana nearest the ball"]
TIE = 0.9  # a candidate with this share of the best score is tied with the best
simulated_only = pytest.mark.skipif("simulated_gpu" not in sys.modules, reason="it would spoil a real GPU's state")


def has_real_encoders():
    return all(encoder.local_folder() for encoder in ENCODERS) and not (SIGLIP.folder() / UNPINNED_FILE).exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU")
def test_all_this_on_a_simulated_gpu():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "simulated_gpu", __file__]
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    run = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    skipped = 1 if has_real_encoders() else 2  # this test, and the one that needs real encoders
    assert run.returncode == 0 and f" passed, {skipped} skipped" in run.stdout, run.stdout[-5000:]


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if not all(encoder.local_folder() for encoder in ENCODERS):
            for encoder in ENCODERS:
                patch.setenv(encoder.variable, "")
            use_random_encoders(tmp_path_factory.mktemp("encoders"), ["a photo of a", *SENTENCES])
        yield


_loaded = []


@pytest.fixture
def grounders(encoders, tmp_path_factory):
    """The CPU's keeps to floats, so that the two differ only by the device."""
    if not _loaded:
        run = "position3d-open" if has_real_encoders() else unselective_run(tmp_path_factory.mktemp("open") / "run")
        cpu = Grounder(run, "cpu")
        nouns = cpu.model.encoders.image.given_phrases
        cpu.model.encoders.image = ImageTextEncoder(cpu.device, exact=True)
        if (SIGLIP.folder() / UNPINNED_FILE).exists():  # a random encoder would not arrive at the shipped embeddings
            cpu.model.encoders.image.given_phrases = nouns
        _loaded.extend([cpu, Grounder(run, "cuda:0")])
    return _loaded


def recorded(graphed):
    return any(graphed.recordings.values())


def shared_points(first, second):
    """The share of points that are in the same token, whatever its number."""
    counts = overlap(first.point_tokens + 1, second.point_tokens + 1, first.token_count + 1, second.token_count + 1)
    return min(counts.max(0).sum(), counts.max(1).sum()) / counts.sum()


@needs_gpu
def test_a_replay_takes_new_inputs_and_leaves_old_outputs_alone():
    calls = []
    graphed = CudaGraph(lambda x, pair: calls.append(1) or [x * pair[0] + pair[1]])
    inputs = [torch.full((size,), float(i)).to("cuda:0") for i, size in enumerate([3, 3, 3, 2, 3, 3])]
    outputs = [graphed(x, (x[:1].expand_as(x), x + 1)) for x in inputs]
    assert [output.tolist() for (output,) in outputs] == [(x * x + x + 1).tolist() for x in inputs]
    assert len(calls) == 4  # each shape's first time, and for one of them a warm-up and the recording


@simulated_only
@pytest.mark.parametrize(
    "wait", [lambda x: x * float(x.sum()), lambda x: x[x > 0], lambda x: x + torch.ones(2).to(x), torch.Tensor.cpu]
)
def test_what_cuda_would_refuse_to_capture_runs_eagerly_and_spoils_nothing(wait, caplog):
    earlier, graphed, x = CudaGraph(torch.neg), CudaGraph(wait), torch.ones(2).to("cuda:0")
    earlier(x), earlier(x)
    for scale in (1, 2, 3):
        assert graphed(scale * x).tolist() == wait(scale * x).tolist()
    assert "waits for the device" in capture_failure() and caplog.messages == [capture_failure()]
    assert earlier(2 * x).tolist() == [-2, -2]
    state = sys.modules["simulated_gpu"].Graph
    assert state.stream is None and not state.pools and not state.generator_is_capturing


@pytest.fixture(scope="module")
def small_run(text_encoder, tmp_path_factory):
    """An untrained Position3D that loads at once."""
    folder, config = tmp_path_factory.mktemp("small"), settings("position3d", "small", {}, {})[0]
    (folder / text_encoder.name).symlink_to(text_encoder)
    torch.manual_seed(0)
    save_network(folder / NETWORK_FILE, PAPERS["position3d"][0](config, folder), config)
    write_run(folder, {"model": "position3d"}, Calibration())
    return folder


def spoil(monkeypatch, change):
    """Pass Position3D's confidences on a GPU through `change`."""
    answers = Position3D.padded_answers

    def spoilt(*arguments):
        ((masks, confidence),) = answers(*arguments)
        return [(masks, change(confidence) if confidence.is_cuda else confidence)]

    monkeypatch.setattr(Position3D, "padded_answers", spoilt)


def no_kernel(_):
    raise RuntimeError("CUDA error: no kernel image is available\nfor execution on the device")


def test_a_start_on_the_cpu_checks_nothing(small_run, monkeypatch):
    monkeypatch.delattr(device_check, "answer_on_cpu")
    assert Grounder(small_run, "cpu").device_note == ""


@needs_gpu
def test_a_sound_gpu_serves_from_graphs_and_the_cpus_copy_is_freed_first(small_run, monkeypatch):
    load, loaded = device_check.load_model, []

    def watched(*arguments):
        assert not any(model() for model in loaded)
        loaded.append(weakref.ref(model := load(*arguments)))
        return model

    monkeypatch.setattr(device_check, "load_model", watched)
    grounder = Grounder(small_run)
    assert (str(grounder.device), grounder.device_note, len(loaded)) == ("cuda:0", "", 2)
    assert recorded(grounder.model._graph)


@simulated_only
@pytest.mark.parametrize(
    ("change", "cause"),
    [(no_kernel, "no kernel image"), (lambda x: x + 1, "differ from"), (lambda x: x * torch.nan, "not finite")],
)
def test_a_gpu_that_fails_or_disagrees_is_left_by_auto_and_refused_by_cuda(
    small_run, change, cause, monkeypatch, caplog
):
    spoil(monkeypatch, change)
    with pytest.raises(ModelError, match=f"^cuda:0 failed its start-up check: .*{cause}.*cpu or auto$"):
        Grounder(small_run, "cuda")
    grounder = Grounder(small_run)
    assert grounder.device.type == "cpu" and caplog.messages == [grounder.device_note]
    assert grounder.device_note.startswith("serving from the CPU") and cause in grounder.device_note
    grounder.warm_up()


@simulated_only
def test_a_graph_that_replays_wrongly_is_caught_and_doctor_says_so(small_run, monkeypatch, capsys):
    error, replay = torch.zeros(1).to("cuda:0"), torch.cuda.CUDAGraph.replay
    spoil(monkeypatch, lambda confidence: confidence + error)
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (error.fill_(1), replay(graph)))
    monkeypatch.setattr(doctor, "_ros", lambda _: ())
    assert main(["doctor", "--model", str(small_run)]) == 0
    assert "answers on cpu, without a network\nwarn  device: serving from the CPU, since" in capsys.readouterr().out


@simulated_only
@pytest.mark.parametrize("at_start", [True, False])
def test_a_gpu_whose_capture_fails_serves_eagerly(small_run, at_start, monkeypatch):
    grounder = None if at_start else Grounder(small_run, "cuda")
    spoil(monkeypatch, lambda confidence: confidence + 0 * float(confidence.sum()))
    grounder = grounder or Grounder(small_run, "cuda")
    assert bool(grounder.device_note) == at_start
    scene = grounder.encode(check_cloud())
    first, second = (grounder.predict(scene, "the ball " * 10).confidence for _ in range(2))
    assert np.array_equal(first, second)
    assert grounder.device.type == "cuda" and grounder.device_note.startswith("cuda:0 runs eagerly")


@needs_gpu
def test_the_check_records_the_graphs_of_a_sentence(grounders):
    gpu = grounders[1].model
    assert recorded(gpu.reader._read) and recorded(gpu.decoder._read) and recorded(gpu.decoder._decode)


@needs_gpu
def test_the_check_records_the_image_encoders_graph_and_notices_a_wrong_encoder(grounders, monkeypatch):
    if not has_real_encoders():
        pytest.skip("random encoders find any number of phrases, and tell no picture from another")
    cpu, gpu = (grounder.model for grounder in grounders)
    assert recorded(gpu.encoders.image._read_whole)
    images = gpu.encoders.image.images
    monkeypatch.setattr(gpu.encoders.image, "images", lambda *arguments: images(*arguments).roll(1, 1))
    with pytest.raises(ModelError, match="differ from the CPU's"):
        device_check.check(gpu, device_check.answer_on_cpu(cpu))


@needs_gpu
def test_the_text_encoders_agree(grounders):
    cpu, gpu = (grounder.model for grounder in grounders)
    for phrase in ("mug", "red bowl", "banana"):
        for encode in (lambda model: model.encoders.image.phrases, lambda model: model.encoders.text):
            assert F.cosine_similarity(encode(cpu)([phrase]), encode(gpu)([phrase]).cpu()) > 0.999


@needs_gpu
@pytest.mark.parametrize("form", ["photograph", "no colour"])
def test_a_tabletop_gets_the_same_answers(grounders, form):
    cloud = generated_tabletop(width=240).cloud
    cloud = cloud if form == "photograph" else cloud.select(cloud.valid()).replaced(rgb=None)
    cpu, gpu = grounders
    scenes = [grounder.encode(cloud) for grounder in grounders]
    assert shared_points(*scenes) > 0.99
    for text in SENTENCES:
        expected, result = cpu.ground(scenes[0], text), gpu.ground(scenes[1], text)
        wanted, best = ((found.objects + found.alternatives)[0] for found in (expected, result))
        assert best.score == pytest.approx(wanted.score, abs=0.05)
        # Where nothing is found, rounding may reorder candidates that are tied. The GPU's best must be one of those.
        tied = [wanted] if expected.objects else [c for c in expected.alternatives if c.score >= TIE * wanted.score]
        assert max(iou(result.mask_of([best]), expected.mask_of([candidate])) for candidate in tied) > 0.97, text
    assert recorded(gpu.model.decoder._read) and recorded(gpu.model.decoder._decode)
    assert [len(layer.heat) for layer in gpu.predict(scenes[1], text).explain()] == [scenes[1].token_count] * 3


@needs_gpu
@pytest.mark.parametrize("count", [1, 5, 45])
def test_padding_changes_no_score(grounders, count):
    rng = np.random.default_rng(count)
    boxes = rng.choice(["mug", "bowl", "ball"], count).tolist(), *rng.uniform(0.05, [[[0.8]], [[0.2]]], (2, count, 3))
    scenes = [grounder.encode_objects(*boxes) for grounder in grounders]
    for text in SENTENCES:
        expected, found = (grounder.predict(scene, text) for grounder, scene in zip(grounders, scenes, strict=True))
        assert found.masks.shape == expected.masks.shape
        assert np.allclose(np.sort(found.confidence), np.sort(expected.confidence), atol=0.03)


@needs_gpu
def test_a_room_gets_the_same_segments(grounders):
    room = make_scene(0, 0, "room").cloud
    assert shared_points(*(grounder.segment(room) for grounder in grounders)) > 0.95


@needs_gpu
@pytest.mark.parametrize("model", ["position3d", "refmask3d"])
def test_the_papers_models_agree(model, tmp_path, monkeypatch):
    monkeypatch.setenv(BACKEND_VARIABLE, "torch")
    run, cloud = untrained_run(model, tmp_path, SENTENCES), generated_tabletop(width=120).cloud
    cpu, gpu = (Grounder(run, device) for device in ("cpu", "cuda:0"))
    watch = Watch(gpu)
    watch.see(cloud, 0.0)
    scene = cpu.encode(cloud)
    assert shared_points(scene, watch.scene) > 0.99
    for text in SENTENCES[:3]:
        expected, found = cpu.predict(scene, text), gpu.predict(watch.scene, text)
        assert found.masks.shape[1] == watch.scene.token_count and np.isfinite(found.masks).all()
        best = [np.sort(prediction.confidence)[-5:] for prediction in (expected, found)]
        assert np.allclose(*best, rtol=0.05)
    assert all(len(layer.heat) == watch.scene.token_count for layer in found.explain())
    assert watch.ground(text).alternatives
    assert recorded(gpu.model._graph if model == "position3d" else watch.scene.encoding.answer)
