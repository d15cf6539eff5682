"""Descriptions are tested with the shipped weights, mostly on boxes, whose layout a test can set."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from position3d_ros import Status
from position3d_ros.dialogue.descriptions import MAX_TRIALS, Describer
from position3d_ros.models.result import Result, describe

RED, BLUE = (200, 30, 35), (35, 75, 190)


def boxes(grounder, labels, places, sizes=0.08, colours=None):
    sizes = np.broadcast_to(np.reshape(sizes, (-1, 1)), (len(labels), 3))
    return grounder.encode_objects(labels, places, sizes, colours, viewpoint=(0, -1, 0.6))


def in_a_row(count):
    return [[x, 0, 0] for x in 0.2 * (np.arange(count) - (count - 1) / 2)]


def thing(scene, *tokens):
    return describe(scene, 1.0, np.array(tokens))


def descriptions(grounder, scene, name, count):
    describer = Describer(scene, grounder.model.inventory(scene), partial(grounder.ground, scene))
    texts = [describer.describe(thing(scene, i), name) for i in range(count)]
    for i, text in enumerate(texts):
        assert [found.id for found in grounder.ground(scene, text).objects] == [i]
    return texts


def trials(scene, inventory, name, token=0):
    """Return what is proposed when nothing is ever found."""
    asked = []

    def ground(text):
        asked.append(text)
        return Result(Status.NOT_FOUND, [], [], "", (0,))

    assert Describer(scene, inventory, ground).describe(thing(scene, token), name) == ""
    return asked


@pytest.mark.parametrize(
    ("places", "colours", "words"),
    [
        (in_a_row(2), [RED, BLUE], ["red", "blue"]),
        (in_a_row(2), [RED, RED], ["left", "right"]),
        (in_a_row(3), [RED, RED, BLUE], ["left", "middle", "right"]),
        ([[0, 0, 0], [0.01, 0.3, 0]], None, ["nearest", "farthest"]),
        ([[0, 0, 0], [0, 0, 0.08]], None, ["bottom", "top"]),
    ],
)
def test_rivals_are_told_apart_in_the_same_way(grounder, places, colours, words):
    scene = boxes(grounder, ["can"] * len(words), places, colours=colours)
    assert descriptions(grounder, scene, "can", len(words)) == [f"the {word} can" for word in words]


def test_a_long_row_is_counted(grounder):
    texts = descriptions(grounder, boxes(grounder, ["can"] * 4, in_a_row(4)), "can", 4)
    assert texts[:3] == ["the leftmost can", "the second can from the left", "the second can from the right"]


def test_a_thing_amid_its_kind_is_placed_by_a_neighbour(grounder):
    scene = boxes(grounder, ["mug"] * 4 + ["bowl"], [*in_a_row(4), [-0.1, 0.11, 0]])
    assert descriptions(grounder, scene, "mug", 2)[1] == "the mug nearest the bowl"


def test_in_a_room_a_landmark_comes_before_a_side(grounder):
    places = [[-2, 1, 0.4], [2, 1, 0.4], [-2, 2, 0.4], [2, 2, 0.4], [0, -2, 0.4]]
    scene = grounder.encode_objects(["chair", "chair", "piano", "desk", "bed"], places, np.full((5, 3), 0.8))
    assert descriptions(grounder, scene, "chair", 2) == ["the chair nearest the piano", "the chair nearest the desk"]


@pytest.mark.parametrize("name", ["", "thing", "red ones", "something to drink from", "mugs", "the mug", "elephant"])
def test_any_name_gives_a_singular_noun_that_fits(grounder, name):
    scene = boxes(grounder, ["mug", "mug", "power_drill"], in_a_row(3))
    assert descriptions(grounder, scene, name, 3) == ["the left mug", "the right mug", "the power drill"]


@pytest.mark.parametrize(
    ("name", "label", "first"),
    [
        ("cups", "paper cup", "cup"),
        ("boxes", "cardboard box", "box"),
        ("knives", "kitchen knife", "knife"),
        ("scissors", "scissors", "scissors"),
    ],
)
def test_the_users_word_is_kept(grounder, name, label, first):
    scene = boxes(grounder, [label] * 2, in_a_row(2))
    assert trials(scene, grounder.model.inventory(scene), name)[0] == f"the left {first}"


def test_few_phrases_are_tried_and_the_label_is_the_last_resort(grounder):
    places = [[-0.2, 0, 0], [0.2, 0.3, 0.3], [-0.3, 0, 0]]
    scene = boxes(grounder, ["coffee mug", "coffee mug", "bowl"], places, [0.05, 0.1, 0.1], [RED, BLUE, RED])
    asked = trials(scene, grounder.model.inventory(scene), "mug")
    assert len(set(asked)) == len(asked) == MAX_TRIALS and asked[-1] == "the red coffee mug"


def test_things_that_nothing_tells_apart_get_no_description(grounder):
    scene = boxes(grounder, ["can"] * 2, np.zeros((2, 3)))
    result = grounder.ground(scene, "the can")
    assert [found.description for found in result.alternatives] == ["", ""]


def test_without_an_inventory_only_places_are_tried(grounder):
    scene = boxes(grounder, ["can"] * 2, in_a_row(2))
    assert Describer(scene, None, partial(grounder.ground, scene)).describe(thing(scene, 1), "cans") == "the right can"
    assert len(trials(scene, None, "")) <= MAX_TRIALS


def test_an_answer_counts_by_its_main_token(grounder, scene):
    least, *_, second, largest = np.argsort(scene.masks.sizes).tolist()

    def accepts(*tokens):
        answer = Result(Status.FOUND, [replace(thing(scene, *tokens), id=99)], [], "", (0,))
        return bool(Describer(scene, None, lambda _: answer).describe(thing(scene, second), "mug"))

    assert accepts(second) and accepts(second, least)
    assert not accepts(least) and not accepts(second, largest)


def test_every_description_on_a_tabletop_grounds_back(grounder, scene):
    result = grounder.ground(scene, "the mug")
    assert {found.description for found in result.alternatives[:2]} == {"the red mug", "the white mug"}
    for found in grounder.list_objects(scene):
        assert [own.id for own in grounder.ground(scene, found.description).objects] == [found.id]
