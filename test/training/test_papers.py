"""Both papers' networks, from a data set to an answer."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from support import DEVICES
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from position3d_ros import CloudError, Grounder, ModelError, PointCloud, TextError
from position3d_ros.cli.main import main
from position3d_ros.data.dataset import read_index, read_scene
from position3d_ros.models.loading import PAPERS
from position3d_ros.models.voxel import inputs
from position3d_ros.nn.checkpoints import read_tensors
from position3d_ros.training.loop import Machines
from position3d_ros.training.papers.batches import Batches
from position3d_ros.training.papers.recipes import settings
from position3d_ros.training.papers.train import paper_terms
from position3d_ros.training.runs import Job
from position3d_ros.training.train import train

ABLATIONS = {
    "position3d": [
        *("local_context=false spatial_interaction=false", "local_context=false", "spatial_interaction=false"),
        *("deformable=false", "relation_in_queries=false", "relation_in_decoder=false"),
        *("decoder_neighbours=all,8,4", "proxy_neighbours=3"),
    ],
    "refmask3d": [
        *("fusion=none", "fusion=points", "background=false", "groups=5", "group_size=3", "object_cluster=false"),
        *(
            "queries=fps",
            "queries=top-k",
            "gaussian=false",
            "gumbel=false",
            "fusion=none queries=fps object_cluster=false",
        ),
    ],
}


def build(model, data, text_encoder, changes="", preset="small"):
    config, recipe = settings(model, preset, {}, dict(change.split("=") for change in changes.split()))
    torch.manual_seed(0)
    network = PAPERS[model][0](config, text_encoder.parent)
    return network, Batches(data, read_index(data)["train"], network.text.split, config, recipe, True)


@pytest.fixture(scope="module", params=PAPERS)
def run(request, plain, text_encoder, tmp_path_factory):
    """Trained with an encoder that is gone by the time of serving, and moved."""
    folder = tmp_path_factory.mktemp("runs")
    encoder = shutil.copytree(text_encoder, folder / "encoder")
    changes = {"text_encoder": str(encoder), "text_layers": "1", "tune_text": str(request.param == "refmask3d")}
    changes |= {"queries": "8"} if request.param == "position3d" else {}
    train(Job(request.param, plain, folder / "run", max_steps=40), Machines("cpu"), "small", changes)
    shutil.rmtree(encoder)
    return (folder / "run").rename(folder / "moved")


@pytest.fixture(scope="module")
def served(run):
    return Grounder(run, "cpu")


def test_a_run_learns_and_says_what_it_is(run):
    events = EventAccumulator(str(run / "tensorboard" / "network")).Reload()
    first, last = events.Scalars("train/loss")
    assert (first.step, last.step) == (20, 40)
    assert last.value < 0.9 * first.value
    described = json.loads((run / "run.json").read_text())
    assert described["settings"]["width"] == 64
    stored = any(key.startswith("text.") for key in read_tensors(run / "network.safetensors")[0])
    assert stored == described["settings"]["tune_text"]


def test_a_run_alone_serves_and_its_answers_repeat(served, plain):
    cloud = read_scene(plain, "scene000000").cloud
    first, again = (served.predict(served.encode(cloud), "the red mug") for _ in range(2))
    assert np.array_equal(first.masks, again.masks)
    scene = served.encode(cloud)
    assert not np.allclose(first.confidence, served.predict(scene, "the box left of the can").confidence)
    assert first.masks.shape[1] == scene.token_count == scene.point_tokens.max() + 1
    maps = first.explain()
    assert len(maps) > 1
    assert all(m.heat.shape == (scene.token_count,) and 0 <= m.heat.min() < m.heat.max() <= 1 for m in maps)
    assert all(m.centre is None or np.linalg.norm(m.centre - cloud.xyz.mean(0)) < 1 for m in maps)


def test_a_second_sentence_reruns_only_what_depends_on_it(served, tabletop):
    """Every module that runs for a sentence gets another input for another sentence."""
    scene, seen = served.encode(tabletop.cloud), []
    # These read learned constants, not the scene.
    constant = ("text.", "primitives.query", "cluster.")
    hooks = [
        module.register_forward_pre_hook(lambda _, given, name=name: seen.append((name, given[0].numpy().tobytes())))
        for name, module in served.model.network.named_modules()
        if hasattr(module, "weight") and not name.startswith(constant)
    ]
    served.predict(scene, "the red mug")
    served.predict(scene, "a ball left of the blue box")
    for hook in hooks:
        hook.remove()
    assert len(seen) > 100
    assert [name for (name, _), count in Counter(seen).items() if count > 1] == []


def test_any_cloud_gets_an_answer(served, tabletop, generated):
    xyz = tabletop.cloud.xyz[::4, ::4].copy()
    xyz[0, 0] = 5e6
    speck = np.random.default_rng(0).random((40, 3)) * 0.019 + 1
    for cloud in (PointCloud(xyz), PointCloud(speck), read_scene(generated, "scene000001").cloud):
        result = served.ground(served.encode(cloud), "the mug [SEP] ☕")
        assert result.mask.shape == cloud.shape
        assert all(np.isfinite(found.box.center).all() for found in result.objects + result.alternatives)


def test_refusals(served, plain, monkeypatch):
    cloud = read_scene(plain, "scene000000").cloud
    with pytest.raises(TextError, match="too long"):
        served.ground(served.encode(cloud), "a." * 400)
    with pytest.raises(ModelError, match="only position3d-open"):
        served.encode_objects(["mug"], [[0, 0, 0]], [[1, 1, 1]])
    monkeypatch.setattr(inputs, "MAX_VOXELS", 100)
    with pytest.raises(CloudError, match="over the limit of 100"):
        served.encode(cloud)


def test_the_commands_take_a_run(run, plain, tmp_path, capsys):
    read_scene(plain, "scene000000").cloud.write(tmp_path / "a.ply")
    assert (
        main(
            ["ground", str(tmp_path / "a.ply"), "the $mug$", "--model", str(run), "--explain", str(tmp_path / "a.png")]
        )
        == 0
    )
    assert Image.open(tmp_path / "a.png").width > 1000
    capsys.readouterr()
    assert main(["evaluate", str(plain), "--model", str(run), "--protocol", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["groups"]["overall"]["sentences"] == 96


@pytest.mark.parametrize(("model", "changes"), [(model, row) for model, rows in ABLATIONS.items() for row in rows])
def test_each_ablation_trains_another_model(model, changes, plain, text_encoder):
    losses = []
    for own in ("", changes):
        network, batches = build(model, plain, text_encoder, f"scenes=1 sentences=2 {own}")
        losses.append(sum(paper_terms(network.train(), batches(0)).values()))
    losses[1].backward()
    assert losses[0] != losses[1]
    assert all(p.grad.isfinite().all() for p in network.backbone.parameters())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", PAPERS)
def test_the_published_sizes_take_a_step_in_mixed_precision(model, device, plain, text_encoder, tmp_path):
    changes = {"text_encoder": str(text_encoder), "scenes": "1", "sentences": "2", "accumulate": "1"}
    machines = Machines(device, precision="bf16-mixed" if device == "cpu" else None)
    train(Job(model, plain, tmp_path, max_steps=1), machines, None, changes)
    grounder = Grounder(tmp_path, device)
    prediction = grounder.predict(grounder.encode(read_scene(plain, "scene000000").cloud), "the mug")
    assert np.isfinite(prediction.confidence).all()


@pytest.mark.parametrize("model", PAPERS)
def test_a_sentence_is_answered_alike_alone_and_in_a_batch(model, plain, text_encoder):
    network, batches = build(model, plain, text_encoder, "sentences=3")
    batch, words = batches(0), network.eval().read(batches(0).pieces)[0]
    together = network.answers(network.decode(network.encode(batch.scenes), batch.counts, words, batch.pieces.valid))
    alone = network.answers(network.decode(network.encode(batch.scenes[1:]), [1], words[-1:], batch.pieces.valid[-1:]))
    torch.testing.assert_close(
        alone[0].confidence.sort().values, together[-1].confidence.sort().values, atol=1e-4, rtol=0
    )


def test_no_answer_has_a_batchs_padding(plain, text_encoder):
    network, batches = build("position3d", plain, text_encoder, "scenes=4 sentences=1 voxel_size=0.03")
    batch = batches(0)
    words, sizes = network.eval().read(batch.pieces)[0], [len(scene.positions) for scene in batch.scenes]
    answers = network.answers(network.decode(network.encode(batch.scenes), batch.counts, words, batch.pieces.valid))
    assert len(set(sizes)) > 1
    assert [answer.masks.shape for answer in answers] == [(min(size, network.config.queries), size) for size in sizes]


@pytest.mark.parametrize("model", PAPERS)
def test_none_one_or_many_targets(model, generated, text_encoder):
    network, batches = build(model, generated, text_encoder, "scenes=3 sentences=12 voxel_size=0.05")
    batch = batches(0)
    assert {0, 1, 2} <= set(batch.truth.present.sum(1).clamp(max=2).tolist())
    for truth in (
        batch.truth,
        batch.truth._replace(owner=0 * batch.truth.owner - 1, present=batch.truth.present & False),
    ):
        assert all(term.isfinite() for term in paper_terms(network.train(), batch._replace(truth=truth)).values())


def test_the_defaults_are_the_papers():
    config, recipe = settings("position3d", "paper", {"name": "scanrefer"}, {})
    assert (config.proxies, config.queries, config.decoder_neighbours) == (256, 128, (128, 64, 32, 16))
    assert (recipe.rate, recipe.power, recipe.epochs, recipe.scenes * recipe.sentences) == (1e-4, 4, 50, 16)
    config, recipe = settings("position3d", "paper", {"name": "multi3drefer"}, {})
    assert (config.decoder_neighbours, recipe.epochs) == (("all", 128, 64, 32), 70)
    config, recipe = settings("refmask3d", "paper", {"image_encoder": "clip", "image_width": 8}, {})
    assert (config.primitives, config.objects, config.repeats, config.image_width) == (100, 10, 3, 0)
    assert (recipe.rate, recipe.decay, recipe.scenes * recipe.sentences * recipe.accumulate) == (4e-5, "cosine", 16)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"widht": "8"}, "did you mean width"),
        ({"width": "-8"}, "width=-8: .*greater than 0"),
        ({"width": "100"}, "multiple of heads"),
        ({"decoder_neighbours": "all,some"}, "decoder_neighbours=some"),
        ({"deformable": "maybe"}, "boolean"),
        ({"image_width": "3"}, "position3d prepare"),
    ],
)
def test_a_bad_option_is_named(changes, cause):
    with pytest.raises(ModelError, match=cause):
        settings("position3d", "paper", {}, changes)
