"""Requests, destinations and replies, end to end with the shipped weights."""

import pickle

import numpy as np
import pytest
from support import iou

from position3d_ros import PointCloud, Status, TextError, Watch
from position3d_ros.data.samples import Tabletop
from position3d_ros.geometry.poses import moved

RED, BLUE, WHITE, GREY, GREEN = (200, 30, 30), (30, 60, 190), (235, 235, 230), (120, 120, 125), (40, 150, 60)
MUG, BOWL = (0.1, 0.08, 0.1), (0.2, 0.2, 0.07)
THINGS = [
    ("mug", (-0.4, 0, 0.05), MUG, RED),
    ("mug", (0.4, 0, 0.05), MUG, BLUE),
    ("drill", (0, -0.25, 0.1), (0.2, 0.06, 0.2), GREY),
    ("bowl", (-0.25, 0.3, 0.035), BOWL, GREEN),
    ("bowl", (0.25, 0.3, 0.035), BOWL, WHITE),
    ("lemon", (-0.15, 0, 0.025), (0.06, 0.05, 0.05), (240, 215, 40)),
    ("tray", (0.8, 0.1, 0.02), (0.3, 0.25, 0.04), GREY),
    ("apple", (0.75, 0.1, 0.045), (0.07, 0.07, 0.07), RED),
    ("sponge", (0.88, 0.12, 0.025), (0.08, 0.05, 0.03), GREEN),
]


@pytest.fixture(scope="module")
def boxes(grounder):
    return grounder.encode_objects(*zip(*THINGS, strict=True))


@pytest.fixture
def say(grounder, boxes):
    def in_turn(*texts, result=None):
        for text in texts:
            result = grounder.ground(boxes, text, after=result)
        return result

    return in_turn


def ids(result):
    return sorted(found.id for found in result.objects)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("the red mug is hot don't touch it", "warns"),
        ("grab the lemon no wait stop", "calls the request off"),
        ("all right", "does not ask"),
        ("a bit more to the right", "steers"),
        ("gib mir die Zitrone", "English"),
        ("pick it up", "no object has been chosen"),
        ("yes", "no question is open"),
        ("the drill next to the kettle", "nothing in view fits"),
    ],
)
def test_no_request_no_pick(say, text, why):
    result = say(text)
    assert (result.status, result.objects, result.destination) == (Status.NOT_FOUND, [], None)
    assert why in result.message


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("don't forget the drill", [2]),
        ("right, grab the drill", [2]),
        ("get the lemon no the drill", [2]),
        ("uh the the red no blue mug please", [1]),
        ("take the green bowl no wait the white one", [4]),
        ("take the lemon not the drill", [5]),
        ("don't take the drill take the lemon", [5]),
        ("any bowl but the green one", [4]),
        ("any mug except the red one", [1]),
        ("everything in the tray", [7, 8]),
        ("move the mug to the left", []),
    ],
)
def test_speech_as_it_comes(say, text, meant):
    assert ids(say(text)) == meant


@pytest.mark.parametrize("text", ["any mug", "one of the mugs"])
def test_any_one_will_do(say, text):
    assert ids(say(text)) in ([0], [1])


def test_a_destination_has_a_status_of_its_own(say):
    result = say("put the lemon in the green bowl")
    destination = result.destination
    assert (ids(result), destination.status, destination.object.id, destination.relation) == (
        [5],
        Status.FOUND,
        3,
        "in",
    )
    assert np.allclose(destination.position[:2], [-0.25, 0.3], atol=0.06)
    for text, status in (
        ("put the lemon in the bucket", Status.NOT_FOUND),
        ("put the lemon in the bowl", Status.AMBIGUOUS),
        ("put the drill in the red mug", Status.FULL),
    ):
        result = say(text)
        assert (result.status, result.destination.status, result.destination.position) == (Status.FOUND, status, None)
        assert status.name in result.message
    assert say("the lemon").destination is None


def test_the_question_offers_descriptions_that_ground_back(say):
    result = say("pass me the mug")
    assert (result.status, result.contenders) == (Status.AMBIGUOUS, 2)
    for found in result.alternatives[:2]:
        assert found.description in result.question
        assert ids(say(found.description)) == ids(say(found.description, result=result)) == [found.id]
    assert say("the drill").question == ""


@pytest.mark.parametrize(
    ("texts", "meant"),
    [
        (["the bowl", "the left one"], [3]),
        (["the bowl", "the right one"], [4]),
        (["the mug", "the red one"], [0]),
        (["the mug", "blue"], [1]),
        (["the mug", "the one next to the lemon"], [0]),
        (["the mug", "the green one"], []),
        (["the bowl", "the red one"], []),
        (["the left one"], []),
        (["the mug", "yes"], []),
        (["the mug", "no, the other one"], []),
        (["the mug", "actually get the drill"], [2]),
        (["the mug", "thanks", "the left one"], [0]),
        (["the mug", "the left one", "no, the other one"], [1]),
        (["the red mug", "no, the other one"], [1]),
        (["the red mug", "no the blue one"], [1]),
        (["the red mug", "no"], []),
        (["the red mug", "no", "yes"], [1]),
        (["the drill", "the other one"], []),
        (["the drill", "pick it up"], [2]),
        (["the drill", "never mind", "pick it up"], []),
        (["the drill", "the elephant", "pick it up"], []),
        (["the drill", "the mug", "pick it up"], []),
    ],
)
def test_replies(say, texts, meant):
    assert ids(say(*texts)) == meant


@pytest.mark.parametrize(
    ("texts", "meant", "place"),
    [
        (["the lemon", "put it in the green bowl"], 5, 3),
        (["put the mug next to the red mug"], 1, 0),
        (["put the mug in the white bowl", "the red one"], 0, 4),
        (["put the lemon in the bowl", "the white one"], 5, 4),
        (["put the lemon in the bowl", "the white one", "no, the other one"], 5, 3),
        (["put the lemon in the bowl", "the white one", "no the left one"], 5, 3),
        (["put the lemon in the bowl", "put the green bowl next to the drill"], 3, 2),
        (["put the lemon in the bowl", "the left one", "put it in the white bowl"], 5, 4),
    ],
)
def test_a_reply_keeps_the_rest_of_the_request(say, texts, meant, place):
    result = say(*texts)
    assert (ids(result), result.destination.object.id) == ([meant], place)


def test_a_result_can_be_pickled_and_replied_to(say):
    result = say("the mug")
    copy = pickle.loads(pickle.dumps(result))
    assert copy.question == result.question != ""
    assert ids(say("the blue one", result=copy)) == [1]


def test_a_reply_on_another_scene_is_judged_there(grounder, say):
    swapped = grounder.encode_objects(*zip(*THINGS[::-1], strict=True))
    assert ids(grounder.ground(swapped, "the red one", after=say("the mug"))) == [8]
    assert ids(grounder.ground(swapped, "pick it up", after=say("the drill"))) == [6]
    with pytest.raises(TextError, match="earlier Result"):
        grounder.ground(swapped, "yes", after="the mug")


def test_on_a_real_cloud(grounder, scene, tabletop):
    result = grounder.ground(scene, "the white one", after=grounder.ground(scene, "put the mug next to the bottle"))
    assert iou(result.mask, tabletop.masks["white mug"]) > 0.85
    bottle = tabletop.cloud.xyz[tabletop.masks["green bottle"]].mean(0)
    assert 0.05 < np.linalg.norm((result.destination.position - bottle)[:2]) < 0.25
    assert result.destination.position[2] == pytest.approx(0, abs=0.01)


def test_a_watch_judges_replies_on_the_newest_cloud(grounder):
    table, watch = Tabletop(), Watch(grounder)
    for name in ("green bottle", "orange ball", "yellow banana"):
        del table.things[name]

    def look(stamp):
        frame = table.photograph(width=400)
        watch.see(PointCloud(frame.xyz, frame.rgb), stamp, frame.pose)
        return frame.pose

    look(0.0)
    asked, red = watch.ground("the mug"), watch.ground("the red mug")
    table.put("red mug", 0.66, 0.22)
    pose = look(0.3)
    for text, after in (("the left one", asked), ("pick it up", red)):
        (found,) = watch.ground(text, after=after).objects
        assert found.id == red.objects[0].id
        assert np.allclose(moved(found.box.center, pose)[:2], [0.66, 0.22], atol=0.03)
    del table.things["red mug"]
    look(0.6)
    for text, after in (("the red one", asked), ("the left one", asked), ("pick it up", red)):
        assert watch.ground(text, after=after).objects == []
    assert watch.ground("the white one", after=asked).status is Status.FOUND
