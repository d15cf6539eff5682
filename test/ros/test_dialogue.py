"""The real node holds conversations, finds destinations and lists objects, over DDS."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PointStamped
from position3d_ros.msg import Answer, Destination
from robot import Robot, xyz
from std_msgs.msg import String
from std_srvs.srv import Trigger

from position3d_ros import PointCloud
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.geometry.boxes import yaw_rotation
from position3d_ros.geometry.poses import moved, pose_of
from position3d_ros.ros.node.lifecycle import GroundingNode
from position3d_ros.ros.node.outputs.interop import HAS_VISION
from position3d_ros.ros.node.refusal import STATUS_NAMES, Status

NEVER = Time(sec=2**31 - 1)
SAMPLE = generated_tabletop(width=320)
THINGS = {name: SAMPLE.cloud.xyz[mask].mean(0) for name, mask in SAMPLE.masks.items() if name != "brown table"}


def name_of(found):
    return next((name for name, place in THINGS.items() if np.allclose(xyz(found.centroid), place, atol=0.02)), None)


def names(response):
    return [name_of(found) for found in response.objects]


def show(robot, cloud=SAMPLE.cloud):
    robot.stream([cloud], 5)
    assert robot.ask("the banana", not_before=robot.stamp(), dry_run=True).success


@pytest.fixture
def seeing(robot):
    show(robot)
    return robot


@pytest.fixture(scope="module")
def own_node(grounder):
    """This node runs in the test's process, so that a test can hold up its model."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("position3d_ros.ros.node.answering.Grounder", lambda *_: grounder)
        robot = Robot("talking")
        node = GroundingNode(context=robot.context, namespace="talking")
        robot.executor.add_node(node)
        with robot:
            robot.start_camera()
            yield robot, node
            node.destroy_node()


@pytest.fixture
def inside(own_node, grounder, monkeypatch):
    """While `go_on` is clear, the model sets `began` and waits."""
    robot, node = own_node
    began, go_on, answer = threading.Event(), threading.Event(), grounder.answer
    go_on.set()
    show(robot)
    monkeypatch.setattr(grounder, "answer", lambda *given: (began.set(), go_on.wait(60), answer(*given))[-1])
    yield SimpleNamespace(robot=robot, node=node, began=began, go_on=go_on)
    go_on.set()
    robot.stream([])


def test_a_destinations_statuses_agree_with_the_services():
    assert Destination().status == Destination.NONE
    assert all(getattr(Destination, name) == getattr(Status, name) for name in ("FOUND", "NOT_FOUND", "AMBIGUOUS"))
    assert Destination.FULL not in STATUS_NAMES


def test_a_question_is_answered_by_a_reply(seeing):
    asked = seeing.ask("the mug", conversation="replies")
    first, second, *others = asked.alternatives
    assert (asked.status, asked.destination.status) == (Status.AMBIGUOUS, Destination.NONE)
    assert not any(found.description for found in others)
    for found in (first, second):
        assert found.description in asked.question
        assert seeing.ask(found.description, dry_run=True).objects[0].id == found.id
    assert not seeing.centroids
    replied = seeing.ask("the left one", conversation="replies")
    assert (names(replied), replied.question, replied.objects[0].description) == (["red mug"], "", "")
    seeing.until(lambda: seeing.centroids)
    assert names(seeing.ask("no, the other one", conversation="replies")) == ["white mug"]


def test_conversations_do_not_mix_and_dry_runs_take_part(seeing):
    for conversation, text in (("one", "the banana"), ("two", "the bowl"), ("", "the red mug")):
        assert seeing.ask(text, conversation=conversation, dry_run=True).success
    meant = [names(seeing.ask("pick it up", conversation=name)) for name in ("one", "two", "", "three")]
    assert meant == [["yellow banana"], ["blue bowl"], [], []]


def test_the_topic_keeps_its_own_conversation_in_order(seeing):
    answers = seeing.listen(Answer, "answer", 10)
    speaker = seeing.node.create_publisher(String, "grounding_node/sentence", 10)
    seeing.until(speaker.get_subscription_count)
    seeing.pause(0.5)
    for text in ("the mug", "the left one", "no, the other one", "put it in the bowl"):
        speaker.publish(String(data=text))
    seeing.until(lambda: len(answers) == 4)
    assert [names(answer) for answer in answers] == [[], ["red mug"], ["white mug"], ["white mug"]]
    assert answers[0].question and name_of(answers[3].destination.object) == "blue bowl"
    assert not any(seeing.ask("pick it up", conversation=name).success for name in ("", "~/sentence"))


def test_an_utterance_waits_for_the_one_before_it_and_holds_up_no_other_conversation(seeing):
    first = seeing.send("the bowl", conversation="order", not_before=seeing.stamp(-3))
    second = seeing.send("pick it up", conversation="order")
    hasty = seeing.send("the banana", conversation="order", timeout=0.1)
    assert seeing.ask("the banana", conversation="beside").success and not first.done()
    assert "an earlier request of its conversation" in seeing.wait(hasty).message
    assert names(seeing.wait(second)) == ["blue bowl"]


def test_conversations_are_bounded_and_forgotten_on_reset(seeing):
    def remembers(name):
        return seeing.ask("pick it up", conversation=name).success

    assert seeing.ask("the banana", conversation="x" * 257, not_before=NEVER).status == Status.INVALID_REQUEST
    assert not seeing.set(max_conversations=2)
    for name in "abc":
        assert seeing.ask("the banana", conversation=name).success
    assert [remembers(name) for name in "abc"] == [False, True, True]
    assert seeing.ask("the mug", conversation="c").question
    assert seeing.call(Trigger, "reset").success
    show(seeing)
    assert "no question is open" in seeing.ask("yes", conversation="c").message
    assert not seeing.set(max_conversation_age=1.0)
    assert seeing.ask("the banana", conversation="a").success
    for _ in range(4):  # chatter does not renew it
        assert seeing.ask("what a nice day", conversation="a").status == Status.NOT_FOUND
    assert not remembers("a")


def test_a_reply_that_timed_out_is_not_applied(inside):
    robot = inside.robot
    robot.ask("the mug", conversation="late")
    assert names(robot.ask("the left one", conversation="late")) == ["red mug"]
    inside.began.clear()
    inside.go_on.clear()
    assert robot.ask("no, the other one", conversation="late", timeout=1.0).status == Status.TIMEOUT
    assert inside.began.is_set()
    inside.go_on.set()
    assert names(robot.ask("no, the other one", conversation="late")) == ["white mug"]


def test_a_request_that_starts_again_keeps_its_place_and_loses_its_context(inside):
    robot = inside.robot
    assert robot.ask("the banana", conversation="again").success
    inside.began.clear()
    inside.go_on.clear()
    calls = [robot.send(text, conversation="again") for text in ("pick it up", "the bowl", "pick it up")]
    robot.until(inside.began.is_set)
    assert robot.call(Trigger, "reset").success
    robot.pause(0.5)
    inside.go_on.set()
    assert [names(robot.wait(call)) for call in calls] == [[], ["blue bowl"], ["blue bowl"]]
    assert "no object has been chosen" in calls[0].result().message


def test_a_destination_is_published_with_its_object(seeing):
    def spots():
        return [marker.pose.position for marker in seeing.markers[-1].markers if marker.ns == "destination"]

    place = seeing.ask("put the ball in the bowl", dry_run=True).destination
    assert spots() == [place.position] and not seeing.destinations
    response = seeing.ask("put the ball in the bowl", with_clouds=True)
    place = response.destination
    assert (names(response), name_of(place.object)) == (["orange ball"], "blue bowl")
    assert (place.status, place.relation) == (Destination.FOUND, "in") and place.object.cloud.width
    assert np.allclose(xyz(place.position), [0.6, 0, 0.02], atol=0.04)
    seeing.until(lambda: seeing.centroids and seeing.destinations)
    assert seeing.destinations == [PointStamped(header=response.header, point=place.position)]
    assert seeing.ask("the ball").success
    assert len(seeing.destinations) == 1 and not spots()


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("put the banana in the box", Destination.NOT_FOUND),
        ("put the banana in the red mug", Destination.FULL),
        ("put the banana next to the mug", Destination.AMBIGUOUS),
        ("put the banana on the table", Destination.FOUND),
    ],
)
def test_an_object_with_nowhere_to_go_commands_nothing(seeing, text, status):
    response = seeing.ask(text)
    assert (names(response), response.success, response.destination.status) == (["yellow banana"], True, status)
    assert response.destination.object.truncated == (status == Destination.FOUND)
    assert not seeing.centroids and not seeing.destinations
    assert {marker.ns for marker in seeing.markers[-1].markers[1:]} == {"box", "centroid", "sentence"}


def test_a_reply_settles_the_destination(seeing):
    asked = seeing.ask("put the banana next to the mug", conversation="where")
    assert all(
        found.description and found.description in asked.question for found in asked.destination.alternatives[:2]
    )
    replied = seeing.ask("the red one", conversation="where")
    assert (names(replied), name_of(replied.destination.object)) == (["yellow banana"], "red mug")
    seeing.until(lambda: seeing.centroids and seeing.destinations)


def test_an_object_that_is_cut_off_gets_no_destination_on_the_topic(robot):
    edge = int(np.nonzero(SAMPLE.masks["white mug"])[1].mean()) + 8
    cut = PointCloud(SAMPLE.cloud.xyz[:, :edge], SAMPLE.cloud.rgb[:, :edge])
    response = robot.ask_about(cut, "put the white mug next to the banana")
    assert response.objects[0].truncated and response.destination.status == Destination.FOUND
    assert not robot.destinations and "destination" not in [marker.ns for marker in robot.markers[-1].markers]


def test_destinations_and_lists_are_in_the_target_frame(inside, monkeypatch):
    """The transform is put in by hand, so that this runs without tf2."""

    def points():
        place = inside.robot.ask("put the ball in the bowl").destination
        others = [place.object, *place.alternatives, *inside.robot.list_objects().objects]
        return np.array([xyz(place.position), *(xyz(found.centroid) for found in others)])

    before, pose, place = points(), pose_of(yaw_rotation(1.0), [1, 2, 3]), inside.node._transforms.place
    monkeypatch.setattr(inside.node._transforms, "place", lambda *given: replace(place(*given), to_target=pose))
    assert np.allclose(points(), moved(before, pose), atol=1e-4)


def test_the_frame_stops_for_what_is_no_request_or_has_nowhere_to_go(inside, monkeypatch):
    robot, frame = inside.robot, inside.node._outputs.frame
    monkeypatch.setattr(frame, "start", lambda located: setattr(frame, "located", located))  # as it does with tf2
    monkeypatch.setattr(frame._timer, "callback", lambda: None)
    for text in ("stop", "the white mug is hot don't touch it", "put the banana in the box"):
        assert robot.ask("the banana").success and robot.list_objects().success
        assert frame.located
        robot.ask(text)
        assert frame.located is None, text


def test_objects_are_listed_with_lasting_ids_and_command_nothing(seeing):
    (banana,) = seeing.ask("the banana", dry_run=True).objects
    shown = len(seeing.markers)
    listed = seeing.list_objects(labels=["mug", "bowl", "banana", "bottle", "ball"], with_clouds=True)
    by_name = {name_of(found): found for found in listed.objects}
    assert (listed.status, listed.success, listed.header.frame_id) == (Status.FOUND, True, "camera")
    assert [by_name[name].label for name in THINGS] == [name.split()[1] for name in THINGS]
    assert by_name["yellow banana"].id == banana.id and by_name["yellow banana"].cloud.width
    assert all(found.label and not found.cloud.data for found in seeing.list_objects().objects)
    assert not seeing.centroids and len(seeing.markers) == shown
    assert names(seeing.ask(by_name["white mug"].description)) == ["white mug"]
    spoken = seeing.ask("what is on the table?")
    assert spoken.status == Status.NOT_FOUND and "banana" in [found.label for found in spoken.alternatives]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"labels": ["mug", " "]}, Status.INVALID_REQUEST),
        ({"labels": ["mug"] * 201}, Status.INVALID_REQUEST),
        ({"timeout": float("nan")}, Status.INVALID_REQUEST),
        ({"target_frame": "x" * 257}, Status.INVALID_REQUEST),
        ({"timeout": 0.1}, Status.TIMEOUT),
    ],
)
def test_a_list_is_refused_as_a_sentence_is(robot, fields, status):
    listed = robot.list_objects(not_before=NEVER, **fields)
    assert (listed.status, listed.success, len(listed.objects)) == (status, False, 0) and listed.message


@pytest.mark.skipif(not HAS_VISION, reason="needs vision_msgs, from a system install of ROS 2")
def test_a_list_fills_vision_msgs_on_a_topic_of_its_own(seeing):
    from vision_msgs.msg import Detection3DArray

    lists, targets = (seeing.listen(Detection3DArray, topic, 5) for topic in ("listed_objects", "detections"))
    seeing.pause(0.5)
    listed = seeing.list_objects()
    seeing.until(lambda: lists)
    heard = {detection.id: detection.results[0].hypothesis.class_id for detection in lists[0].detections}
    assert heard and heard == {str(found.id): found.label for found in listed.objects if not found.truncated}
    assert not targets
    seeing.ask("the banana")
    seeing.until(lambda: targets)
    assert targets[0].detections[0].results[0].hypothesis.class_id == "the banana" and len(lists) == 1
