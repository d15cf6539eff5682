import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest

from position3d_ros import DataError
from position3d_ros.data import dataset
from position3d_ros.data.dataset import Instance
from position3d_ros.data.generator.camera import Renderer
from position3d_ros.data.generator.generate import generate, make_scene
from position3d_ros.data.generator.language.relations import NO, YES, SpatialFacts
from position3d_ros.data.generator.language.sentences import Speaker
from position3d_ros.data.generator.paint import Paint
from position3d_ros.data.generator.shapes import cuboid
from position3d_ros.data.generator.world import Body
from position3d_ros.geometry.boxes import Box
from position3d_ros.segmentation.layout import Layout

# Three mugs in a row, a bowl behind the middle one, and an apple on a book in front of it.
THINGS = [
    (Instance("table", "support"), (0, 1, -0.52), (1.5, 1.2, 0.04)),
    (Instance("mug", "object", "red", rests_on=0), (-0.3, 1, -0.45), (0.1, 0.08, 0.1)),
    (Instance("mug", "object", "blue", rests_on=0), (0, 1, -0.45), (0.1, 0.08, 0.1)),
    (Instance("mug", "object", "blue", rests_on=0), (0.3, 1, -0.45), (0.1, 0.08, 0.1)),
    (Instance("bowl", "object", "green", rests_on=0), (0, 1.2, -0.47), (0.16, 0.16, 0.06)),
    (Instance("book", "object", "white", rests_on=0), (0, 0.75, -0.48), (0.2, 0.15, 0.04)),
    (Instance("apple", "object", "red", rests_on=5), (0, 0.75, -0.42), (0.08, 0.08, 0.08)),
]
INSTANCES = [instance for instance, _, _ in THINGS]
FACTS = SpatialFacts(
    Layout.of(
        [Box(np.array(c), np.array(s), np.eye(3)) for _, c, s in THINGS], np.zeros((7, 11)), np.eye(3)[[1] + [0] * 6]
    ),
    INSTANCES,
)


def spoken(accents=None, count=5000):
    speaker = Speaker(random.Random(0), INSTANCES, FACTS, list(range(7)), accents)
    return [sentence for sentence in (speaker.say() for _ in range(count)) if sentence]


@pytest.mark.parametrize(
    ("relation", "thing", "anchor"),
    [("left", 1, 2), ("right", 3, 4), ("behind", 4, 2), ("front", 5, 2), ("on", 6, 5), ("under", 5, 6)],
)
def test_relations_hold_one_way(relation, thing, anchor):
    assert (FACTS.verdicts[relation][thing, anchor], FACTS.verdicts[relation][anchor, thing]) == (YES, NO)


def test_ranks_and_ties():
    ranks = [
        FACTS.ranked([1, 2, 3], *how)
        for how in [("left",), ("right",), ("left", 2), ("middle",), ("tall",), ("left", 4)]
    ]
    assert ranks == [1, 3, 2, 2, None, None]
    assert FACTS.between(1, 3)[[2, 1]].tolist() == [YES, NO]


def test_sentences_of_every_kind_mean_what_they_say():
    sentences = spoken()
    assert {s.kind for s in sentences} == {
        "name",
        "attribute",
        "relation",
        "superlative",
        "ordinal",
        "negation",
        "plural",
        "absent",
        "ambiguous",
        "description",
    }
    for sentence in sentences:
        assert (sentence.kind == "absent") == (not sentence.targets)
        assert (len(sentence.targets) > 1) == (sentence.kind in ("plural", "ambiguous"))
        named = {i for phrase in sentence.phrases if phrase.role == "target" for i in phrase.fits}
        assert sentence.answerable == (sentence.kind not in ("absent", "ambiguous"))
        assert not named or named >= set(sentence.targets)
    meanings = {
        "the leftmost mug": (1,),
        "the rightmost mug": (3,),
        "second mug from the left": (2,),
        "mug that is not blue": (1,),
    }
    checked = [
        (s.targets, targets)
        for s in sentences
        for words, targets in meanings.items()
        if words in s.text and [p.role for p in s.phrases] == ["target"] and not s.several
    ]
    assert len(checked) > 5
    assert all(found == expected for found, expected in checked)


def test_phrases_cover_whole_words():
    for sentence in spoken(accents=["white"] * 7):
        for phrase in sentence.phrases:
            before, inside, after = (
                sentence.text[: phrase.start],
                sentence.text[phrase.start : phrase.end],
                sentence.text[phrase.end :],
            )
            assert inside == inside.strip() != ""
            assert not before[-1:].isalpha() and not after[:1].isalpha()


def test_a_scene_depends_on_its_seed_alone_and_survives_the_disk(generated):
    stored, again = dataset.read_scene(generated, "scene000001"), make_scene(77, 1)
    assert np.array_equal(stored.cloud.xyz, again.cloud.xyz, equal_nan=True)
    assert np.array_equal(stored.cloud.rgb, again.cloud.rgb)
    assert (stored.instances, stored.sentences) == (again.instances, again.sentences)
    assert stored.sentences
    assert not np.array_equal(make_scene(78, 1).cloud.xyz, again.cloud.xyz, equal_nan=True)


def test_generation_continues_but_never_overwrites(generated, tmp_path):
    with pytest.raises(DataError, match="nothing to generate"):
        generate(tmp_path / "none", 0, seed=1)
    folder = shutil.copytree(generated, tmp_path / "copy")
    (folder / "scene000001.json").unlink()
    untouched = (folder / "scene000000.npz").stat().st_mtime_ns
    generate(folder, 3, seed=77)
    assert len(dataset.scene_names(folder)) == 3
    assert (folder / "scene000000.npz").stat().st_mtime_ns == untouched
    with pytest.raises(DataError, match="other settings"):
        generate(folder, 3, seed=1)
    with pytest.raises(DataError, match="not empty"):
        generate(tmp_path, 3, seed=1)


def test_broken_and_later_data_sets_are_refused(generated, tmp_path):
    folder = shutil.copytree(generated, tmp_path / "copy")
    (folder / "scene000000.npz").write_bytes(b"PK")
    with pytest.raises(DataError, match="scene000000"):
        dataset.read_scene(folder, "scene000000")
    (folder / "dataset.json").write_text(json.dumps({"format": dataset.FORMAT, "version": 99}))
    with pytest.raises(DataError, match="version 99"):
        dataset.scene_names(folder)


@pytest.mark.parametrize("number", range(3))
def test_half_of_a_plain_scenes_sentences_have_a_look_alike(number):
    scene = make_scene(5, number, "plain")
    looks = [(instance.name, instance.colour) for instance in scene.instances]
    assert len(np.unique(scene.instance)) > 8
    assert [looks.count(looks[sentence.targets[0]]) for sentence in scene.sentences] == [2] * 12 + [1] * 12
    for sentence in scene.sentences:
        (target,) = (phrase for phrase in sentence.phrases if phrase.role == "target")
        assert sentence.text[target.start : target.end].endswith(looks[sentence.targets[0]][0])


def test_twins_are_one_shape_in_one_colour():
    scene = make_scene(5, 0, "twins")
    first, second = scene.instances[1:3]
    assert first == second
    assert [thing.name for thing in scene.instances].count(first.name) == 2
    assert [(s.targets, s.answerable, first.name in s.text) for s in scene.sentences] == [((1, 2), False, True)] * 2


def test_glass_gives_some_of_its_depth_and_lets_the_rest_through():
    rng = np.random.default_rng(0)
    wall = Body("wall", cuboid([3, 0.02, 3]).moved([0, 0.3, -1]), Paint(np.full(3, 90.0)), np.zeros(3), np.eye(3))
    pane = Body("pane", cuboid([0.5, 0.01, 0.4]), Paint(np.zeros(3)), np.zeros(3), np.eye(3))

    def seen(clear):
        renderer = Renderer([wall, replace(pane, clear=clear)], np.array([0, -2.0, 2]), 0.8, np.ones(3))
        frame = renderer.photograph(rng, np.array([0, -1, 0.2]), np.array([0, 0, 0.2]), 1.0, 200, noise=0)
        return np.where(np.isfinite(frame.xyz[..., 2]), frame.instance, -1)

    outline = seen(clear=False) == 1
    assert np.bincount(seen(clear=True)[outline] + 1).min() > 0.02 * outline.sum()
