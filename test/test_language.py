"""Sentences as people say them, on a detector's boxes, where no picture can be at fault."""

import pytest
from support import known_failure

from position3d_ros import Status

RED, BLUE, WHITE, GREY, BROWN = (200, 30, 30), (30, 60, 190), (235, 235, 230), (120, 120, 125), (120, 75, 42)
MUG, CAN = (0.1, 0.08, 0.1), (0.06, 0.06, 0.12)
TABLE = [
    ("mug", (-0.35, 0, 0.05), MUG, RED),
    ("kettle", (-0.12, 0, 0.1), (0.2, 0.16, 0.2), GREY),
    ("mug", (0.1, 0, 0.05), MUG, BLUE),
    ("bowl", (0.3, 0, 0.03), (0.16, 0.16, 0.06), WHITE),
    ("mug", (0.5, 0, 0.07), (0.14, 0.12, 0.14), WHITE),
    ("laptop", (0.1, 0.4, 0.01), (0.32, 0.22, 0.02), GREY),
    ("knife", (0, -0.25, 0.01), (0.22, 0.03, 0.02), GREY),
    ("can", (-0.4, 0.35, 0.06), CAN, RED),
    ("can", (-0.28, 0.35, 0.06), CAN, RED),
]
TRAY = [*TABLE, ("tray", (0.2, 0, -0.01), (0.38, 0.25, 0.02), GREY)]
NIGHTSTAND, CHAIR = (0.45, 0.45, 0.55), (0.5, 0.5, 0.9)
ROOM = [
    ("bed", (0, 1.5, 0.3), (1.6, 2, 0.6), WHITE),
    ("nightstand", (-1.1, 2.25, 0.28), NIGHTSTAND, BROWN),
    ("nightstand", (1.1, 2.25, 0.28), NIGHTSTAND, BROWN),
    ("sink", (0, -2.25, 0.85), (0.6, 0.5, 0.2), WHITE),
    ("trash can", (-0.7, -2.3, 0.2), (0.3, 0.3, 0.4), GREY),
    ("trash can", (0.7, -2.3, 0.2), (0.3, 0.3, 0.4), GREY),
    ("door", (-2.5, -0.5, 1), (0.08, 0.9, 2), WHITE),
    ("window", (2.5, 0, 1.5), (0.1, 1.4, 1.1), WHITE),
    ("desk", (2.15, 0, 0.38), (0.7, 1.4, 0.75), BROWN),
    ("chair", (1.6, 0, 0.45), CHAIR, GREY),
    ("chair", (-2.2, 2.2, 0.45), CHAIR, GREY),
    ("lamp", (1.1, 2.25, 0.75), (0.25, 0.25, 0.4), WHITE),
]
DOUBTFUL_PRONOUN = "There are three mugs. I want the one next to the kettle, on its left."


@pytest.fixture(scope="module")
def scenes(grounder):
    return {id(things): grounder.encode_objects(*zip(*things, strict=True)) for things in (TABLE, TRAY, ROOM)}


@pytest.mark.parametrize(
    ("things", "text", "ids"),
    [
        (TABLE, "could you hand me the blue mug, please?", [2]),
        (TABLE, "There are three mugs. I want the one that stands left of the kettle.", [0]),
        pytest.param(TABLE, DOUBTFUL_PRONOUN, [0], marks=known_failure("it finds no mug for 'on its left'")),
        (TABLE, "the mug between the kettle and the bowl", [2]),
        (TABLE, "the mug right of the kettle and left of the bowl", [2]),
        (TABLE, "the second mug from the right", [2]),
        (TABLE, "the mug that is not next to the bowl", [0]),
        (TABLE, "the biggest mug", [4]),
        (TABLE, "the two cans", [7, 8]),
        (TABLE, "all three mugs", [0, 2, 4]),
        (TABLE, "I need something to cut with", [6]),
        (TABLE, "the mug lfet of the ketle", [0]),
        (TABLE, "seen from the other side, the leftmost mug", [4]),
        (TRAY, "the mug on the tray", [2]),
        (TABLE, "the kettle on the table", [1]),
        (ROOM, "facing the bed, the nightstand on the left", [1]),
        (ROOM, "facing the sink, the trash can on the left", [5]),
        (ROOM, "with your back to the sink, the trash can on the left", [4]),
        (ROOM, "the trash can to the right of the sink", [4]),
        (ROOM, "the chair in the corner", [10]),
        (ROOM, "This is a nightstand. There is a lamp on it.", [2]),
        (ROOM, "the nightstand without a lamp on it", [1]),
        (ROOM, "the chair farthest from the door", [9]),
        (ROOM, "the chair at the desk under the window", [9]),
    ],
)
def test_finds_what_is_meant(grounder, scenes, things, text, ids):
    assert sorted(found.id for found in grounder.ground(scenes[id(things)], text).objects) == ids


@pytest.mark.parametrize(
    ("things", "text", "status"),
    [
        (TABLE, "the mug on the laptop", Status.NOT_FOUND),
        (TABLE, "the knife behind the laptop", Status.NOT_FOUND),
        (TABLE, "the mug next to the banana", Status.NOT_FOUND),
        (TABLE, "don't touch the kettle", Status.NOT_FOUND),
        (TABLE, "the red can", Status.AMBIGUOUS),
        (TABLE, "the three cans", Status.AMBIGUOUS),
        (TABLE, "both mugs", Status.AMBIGUOUS),
        (ROOM, "the lamp on the desk", Status.NOT_FOUND),
        (ROOM, "the lamp above the sink", Status.NOT_FOUND),
        (ROOM, "the lamp on the bed", Status.NOT_FOUND),
        (ROOM, "the lamp on the floor", Status.NOT_FOUND),
        (TRAY, "the kettle on the tray", Status.NOT_FOUND),
        (ROOM, "the nightstand next to the bed", Status.AMBIGUOUS),
    ],
)
def test_does_not_guess(grounder, scenes, things, text, status):
    assert grounder.ground(scenes[id(things)], text).status is status


def test_a_false_place_is_never_found(grounder, scenes):
    assert grounder.ground(scenes[id(ROOM)], "the lamp on the floor").status is not Status.FOUND


def test_a_doubtful_pronoun_never_finds_the_other_mug(grounder, scenes):
    assert [found.id for found in grounder.ground(scenes[id(TABLE)], DOUBTFUL_PRONOUN).objects] in ([], [0])
