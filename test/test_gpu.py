"""The GPU path beside the CPU's. None of this needs a download, unless the real encoders are here already."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import iou, needs_gpu
from torch.nn import functional as F

from position3d_ros import Grounder, Watch
from position3d_ros.data.generator.generate import make_scene
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.evaluation.stand_ins import untrained_run, use_random_encoders
from position3d_ros.geometry.voxels import overlap
from position3d_ros.nn.image_encoder import ImageTextEncoder
from position3d_ros.nn.pretrained import MINILM, SIGLIP
from position3d_ros.nn.replay import Replayed
from position3d_ros.nn.sparse.layers import BACKEND_VARIABLE

SENTENCES = ["the red mug", "the mug left of the bowl", "the bottle", "the banana nearest the ball"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU")
def test_all_this_on_a_simulated_gpu():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "simulated_gpu", __file__]
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    run = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert run.returncode == 0 and " passed, 1 skipped" in run.stdout, run.stdout[-5000:]


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if not (SIGLIP.local_folder() and MINILM.local_folder()):
            for encoder in (SIGLIP, MINILM):
                patch.setenv(encoder.variable, "")
            use_random_encoders(tmp_path_factory.mktemp("encoders"), ["a photo of a", *SENTENCES])
        yield


_loaded = []


@pytest.fixture
def grounders(encoders):
    """The CPU's keeps to floats, so that the two differ only by the device."""
    if not _loaded:
        cpu = Grounder(device="cpu")
        cpu.model.image_encoder = ImageTextEncoder(cpu.device, exact=True)
        _loaded.extend([cpu, Grounder(device="cuda:0")])
    return _loaded


def recorded(replayed):
    return any(replayed.recordings.values())


def shared_points(first, second):
    """The share of points that are in the same token, whatever its number."""
    counts = overlap(first.point_tokens + 1, second.point_tokens + 1, first.token_count + 1, second.token_count + 1)
    return min(counts.max(0).sum(), counts.max(1).sum()) / counts.sum()


@needs_gpu
def test_a_replay_takes_new_inputs_and_leaves_old_outputs_alone():
    calls = []
    replayed = Replayed(lambda x, pair: calls.append(1) or [x * pair[0] + pair[1]])
    inputs = [torch.full((size,), float(i)).to("cuda:0") for i, size in enumerate([3, 3, 3, 2, 3, 3])]
    outputs = [replayed(x, (x[:1].expand_as(x), x + 1)) for x in inputs]
    assert [output.tolist() for (output,) in outputs] == [(x * x + x + 1).tolist() for x in inputs]
    assert len(calls) == 4  # each shape's first time, and for one of them a warm-up and the recording


@pytest.mark.skipif("simulated_gpu" not in sys.modules, reason="a failed recording may spoil a real GPU's state")
@pytest.mark.parametrize(
    "wait", [lambda x: x * float(x.sum()), lambda x: x[x > 0], lambda x: x + torch.ones(2).to(x), torch.Tensor.cpu]
)
def test_the_simulation_refuses_what_cuda_would(wait):
    replayed, x = Replayed(wait), torch.ones(2).to("cuda:0")
    replayed(x)
    with pytest.raises(RuntimeError, match="waits for the device"):
        replayed(x)


@needs_gpu
def test_the_text_encoders_agree(grounders):
    cpu, gpu = (grounder.model for grounder in grounders)
    for phrase in ("mug", "red bowl", "banana"):
        for encode in (lambda model: model.image_encoder.phrases, lambda model: model.text_encoder):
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
        assert not expected.objects or iou(result.mask_of([best]), expected.mask_of([wanted])) > 0.97
    assert recorded(gpu.model._read) and recorded(gpu.model._decode)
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
    assert shared_points(*(grounder.outline(room) for grounder in grounders)) > 0.95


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
    assert recorded(gpu.model._replayed if model == "position3d" else watch.scene.encoding.answer)
