"""Listings are tested on a generated tabletop with the shipped weights, and on boxes whose facts are set by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import iou

from position3d_ros.dialogue.listing import everyday_labels, list_objects, whole_things
from position3d_ros.encoders.labels import EMBEDDED_LABELS_FILE, vocabulary
from position3d_ros.geometry.masks import Masks
from position3d_ros.models.model import Inventory
from position3d_ros.nn.checkpoints import read_tensors


def row_of(grounder, count, size=0.1):
    return grounder.encode_objects(["box"] * count, [[i, 0, 0] for i in range(count)], np.full((count, 3), size))


def unlabelled(scene, points, **facts):
    """Turn boxes into a segmenter's candidates with so many points each."""
    masks = Masks.from_labels(np.repeat(np.arange(len(points)), points), len(points))
    return replace(scene.encoding.candidates, masks=masks, labels=None, **facts)


def matcher(count, **logits):
    return lambda phrases: np.array([logits.get(phrase, [-9.0] * count) for phrase in phrases])


def test_each_thing_on_the_table_is_listed_once_from_left_to_right(grounder, scene, tabletop):
    names = []
    for found in grounder.list_objects(scene):
        mask = np.isin(np.arange(len(tabletop.cloud)), found.indices).reshape(tabletop.cloud.shape)
        (name,) = [name for name, truth in tabletop.masks.items() if iou(mask, truth) > 0.7]
        assert found.label.replace("cup", "mug").endswith(name.split()[1]) and 0.1 < found.score <= 1
        names.append(name)
    assert names == ["red mug", "green bottle", "blue bowl", "yellow banana", "orange ball", "white mug"]


def test_the_callers_labels_leave_out_what_none_fits(grounder, scene):
    things = grounder.list_objects(scene, ["Banana", "mug", "elephant"])
    assert [found.label for found in things if found.score > 0.9] == ["mug", "Banana", "mug"]
    assert len(things) < 6 and grounder.list_objects(scene, ["elephant"]) == []


def test_boxes_keep_their_labels_and_their_order(grounder):
    scene = grounder.encode_objects(["power_drill", "sofa", "xq7"], np.eye(3)[::-1], np.full((3, 3), 0.1))
    listed = [(found.id, found.label, found.score) for found in grounder.list_objects(scene)]
    assert listed == [(0, "power_drill", 1), (1, "sofa", 1), (2, "xq7", 1)]
    assert [(found.id, found.label) for found in grounder.list_objects(scene, ["couch"])] == [(1, "couch")]


def test_pieces_are_joined_and_supports_parts_and_scraps_are_left_out(grounder):
    affinity = np.zeros((8, 8))
    for first, second, value in [(0, 1, 0.8), (0, 2, 0.6), (2, 3, 0.6), (0, 4, 0.9)]:
        affinity[first, second] = affinity[second, first] = value
    objectness = np.array([1, 1, 1, 1, 0, 0.6, 1, 1])
    candidates = unlabelled(
        row_of(grounder, 8),
        [80, 100, 70, 10, 900, 10, 10, 10],
        affinity=affinity,
        roles=np.column_stack([objectness, 1 - objectness, np.zeros(8)]),
        parents=np.array([-1] * 6 + [2, -1]),
    )
    assert [tokens.tolist() for tokens in whole_things(candidates)] == [[1, 0], [2, 3], [7]]


@pytest.mark.parametrize("labels", [None, ["mug"]])
def test_a_bare_table_has_no_objects(grounder, labels):
    scene = row_of(grounder, 1)
    candidates = unlabelled(scene, [100], roles=np.array([[0.0, 1, 0]]))
    assert list_objects(scene, Inventory(candidates, matcher(1), -1.5), labels) == []


@pytest.mark.parametrize(("size", "label"), [(0.1, "sponge"), (2.0, "mattress")])
def test_size_decides_between_things_that_look_alike(grounder, size, label):
    inventory = Inventory(unlabelled(row_of(grounder, 1, size), [100]), matcher(1, sponge=[3], mattress=[3]), -1.5)
    assert everyday_labels(inventory, [np.array([0])])[0][0] == label


@pytest.mark.parametrize(("kind", "count"), [("tabletop", 2), ("room", 1)])
def test_only_in_a_room_is_what_looks_like_nothing_a_scrap(grounder, kind, count):
    scene = row_of(grounder, 2)
    inventory = Inventory(unlabelled(scene, [100, 100], kind=kind), matcher(2, mug=[3, -9]), -1.5)
    things = list_objects(scene, inventory, None)
    assert len(things) == count and things[0].label == "mug"


def test_the_shipped_embeddings_are_those_of_the_vocabulary(grounder):
    (tensors, facts), (nouns, lengths) = read_tensors(EMBEDDED_LABELS_FILE), vocabulary()
    assert facts["nouns"] == nouns and len(nouns) > 1000 and (lengths[:, 0] < lengths[:, 1]).all()
    encoder = grounder.model.encoders.image
    with torch.inference_mode():
        fresh = encoder.read(encoder.words(input_ids=encoder.tokens(nouns[::500])).to(encoder.dtype))
    assert (fresh @ tensors["nouns"][::500].float().T).diagonal().min() > 0.98
    assert encoder.given_phrases.keys() >= set(nouns)


def test_the_reference_nouns_keep_their_own_embeddings(grounder):
    encoders = grounder.model.encoders
    assert torch.equal(encoders.image.phrases(encoders.nouns), encoders.noun_embeddings)


def test_the_small_encoder_embeds_a_phrase_once(grounder, monkeypatch):
    encoder, phrases = grounder.model.encoders.text, ["tall floor lamp", "bed", "tall floor lamp"]
    expected = encoder(phrases)
    torch.testing.assert_close(encoder.phrases(phrases), expected, atol=1e-5, rtol=0)
    monkeypatch.setattr(encoder, "embeddings", None)
    torch.testing.assert_close(encoder.phrases(phrases[:2]), expected[:2], atol=1e-5, rtol=0)
