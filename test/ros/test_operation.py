"""What keeps the node running all day."""

import json
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from position3d_ros.msg import Answer
from rclpy.qos import qos_profile_sensor_data
from robot import Robot, xyz
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger

from position3d_ros import Grounder, PointCloud
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.geometry.poses import moved
from position3d_ros.ros.messages import cloud_message
from position3d_ros.ros.node.lifecycle import GroundingNode
from position3d_ros.ros.node.refusal import Status
from position3d_ros.ros.tools.harness import grounding_node
from position3d_ros.ros.tools.stress import abuse, fuzzing, live

NEVER = Time(sec=2**31 - 1)


@pytest.fixture(scope="module")
def cloud():
    return generated_tabletop(width=320).cloud


def test_the_lifecycle_beside_another_instance(robot, cloud):
    with grounding_node("managed", "autostart:=false", "model:=nonesuch") as process, Robot("managed") as managed:
        managed.start_camera()
        assert managed.ask("the banana").status == Status.NOT_READY
        assert managed.ask(" ").status == Status.INVALID_REQUEST
        assert managed.list_objects().status == Status.NOT_READY
        assert not managed.transition("ACTIVATE")
        assert not managed.transition("CONFIGURE")
        assert not managed.set(model="position3d-open")
        assert managed.transition("CONFIGURE")
        assert "activate it" in managed.ask("the banana").message
        assert "clean up first" in managed.set(device="cpu")
        assert managed.transition("ACTIVATE")
        (first,) = managed.ask_about(cloud, "the banana", conversation="a").objects
        assert not robot.centroids
        waiting = managed.send("the banana", not_before=NEVER)
        managed.pause(0.3)
        assert managed.transition("DEACTIVATE")
        assert managed.wait(waiting).status == Status.NOT_READY
        assert all(managed.transition(name) for name in ("CLEANUP", "CONFIGURE", "ACTIVATE"))
        assert "no object has been chosen" in managed.ask_about(cloud, "pick it up", conversation="a").message
        assert managed.ask_about(cloud, "the banana").objects[0].id > first.id
        waiting = managed.send("the banana", not_before=NEVER)
        managed.pause(0.3)
        process.send_signal(signal.SIGTERM)
        assert (managed.wait(waiting).status, process.wait(60)) == (Status.NOT_READY, 0)


def test_parameters_change_at_run_time_or_say_why_not(robot):
    assert not robot.set(max_characters=5, timeout=3)
    assert "limit of 5" in robot.ask("the banana").message
    refusals = {
        "timeout": {"timeout": float("nan")},
        "max_waiting": {"max_waiting": "many"},
        "set fuse": {"cloud_topics": ["a", "b"]},
        "no topic name": {"cloud_topics": ["a b"]},
        "color_topics has 2": {"depth_topics": ["a"], "color_topics": ["b", "c"]},
        "lower corner": {"workspace": [1.0, 0.0, 0.0, 0.0, 1.0, 1.0]},
        "needs workspace_frame": {"workspace": [0, 0, 0, 1, 1, 1]},
        "sphere FRAME RADIUS": {"robot_volumes": ["ball hand 0.1"]},
    }
    assert [cause for cause, values in refusals.items() if cause not in robot.set(**values)] == []


def test_no_cloud_lists_the_topics_that_exist(robot):
    assert not robot.set(cloud_topics=["typo"])
    response = robot.ask("the banana")
    assert response.status == Status.NO_CLOUD
    assert "/main/typo" in response.message and "/main/points" in response.message
    assert "object_cloud" not in response.message


def test_diagnostics(robot, cloud):
    robot.stream([cloud], 10)
    assert robot.ask("the banana", not_before=robot.stamp()).success
    robot.ask("")
    heard = robot.listen(DiagnosticArray, "/diagnostics", 10)
    own = lambda: [array.status for array in heard if array.status[0].hardware_id == "/main/grounding_node"]  # noqa: E731
    robot.until(own)
    facts = {pair.key: pair.value for status in own()[-1] for pair in status.values}
    assert [status.level for status in own()[-1]] == [DiagnosticStatus.OK] * 2
    assert facts["device"] in ("cpu", "cuda:0") and facts["last error"].startswith("INVALID_REQUEST")
    assert all(float(facts[key]) >= 0 for key in ("cloud rate (Hz)", "cloud age (s)", "latency (s)"))
    robot.stream([])
    robot.until(lambda: own()[-1][1].level == DiagnosticStatus.ERROR)
    assert "check that the camera is running" in own()[-1][1].message


def test_sentences_on_a_topic_get_answers_on_one(robot, cloud):
    answers, speaker = (
        robot.listen(Answer, "answer", 10),
        robot.node.create_publisher(String, "grounding_node/sentence", 10),
    )
    robot.stream([cloud], 10)
    robot.until(speaker.get_subscription_count)
    robot.ask("the bowl", not_before=robot.stamp(), dry_run=True)
    for text in ("the banana", "the scissors", ""):
        speaker.publish(String(data=text))
    robot.until(lambda: len(answers) == 3)
    expected = {"the banana": Status.FOUND, "the scissors": Status.NOT_FOUND, "": Status.INVALID_REQUEST}
    assert {answer.text: answer.status for answer in answers} == expected
    assert robot.centroids[0].point == next(answer for answer in answers if answer.success).objects[0].centroid


def test_simulated_time_that_jumps_back_drops_the_scene(robot, cloud):
    clock, message = robot.node.create_publisher(Clock, "/clock", 1), cloud_message(cloud, Header(frame_id="camera"))

    def ask_at(second, publish=True):
        message.header.stamp = Time(sec=second)
        for _ in range(8):
            clock.publish(Clock(clock=Time(sec=second)))
            robot.pause(0.1)
        if publish:
            robot.camera.publish(message)
        return robot.ask("the banana", not_before=Time(sec=second * publish))

    assert not robot.set(use_sim_time=True)
    try:
        robot.until(clock.get_subscription_count)
        first, second = ask_at(100), ask_at(101)
        assert first.objects[0].id == second.objects[0].id
        assert ask_at(100, publish=False).status == Status.NO_CLOUD
        assert ask_at(100).objects[0].id != first.objects[0].id
    finally:
        robot.set(use_sim_time=False)


@pytest.mark.usefixtures("without_images")
def test_running_out_of_memory_fails_one_request_and_cleanup_frees_the_model(grounder, cloud, monkeypatch):
    def no_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    emptied = threading.Event()
    monkeypatch.setattr("position3d_ros.ros.node.answering.Grounder", lambda *_: grounder)
    monkeypatch.setattr(torch.cuda, "empty_cache", emptied.set)
    robot = Robot("inside")
    node = GroundingNode(context=robot.context, namespace="inside")
    robot.executor.add_node(node)
    with robot:
        robot.start_camera()
        with monkeypatch.context() as patch:
            patch.setattr(grounder.model, "predict", no_memory)
            response = robot.ask_about(cloud, "the banana")
        assert response.status == Status.INTERNAL_ERROR and "out of memory" in response.message
        assert emptied.is_set()
        assert robot.ask_about(cloud, "the banana").success
        emptied.clear()
        assert robot.transition("DEACTIVATE") and robot.transition("CLEANUP")
        robot.until(emptied.is_set)
        node.destroy_node()


@pytest.mark.parametrize("change", ["reset", "workspace"])
@pytest.mark.usefixtures("without_images")
def test_an_answer_about_a_scene_that_was_dropped_meanwhile_is_not_given(grounder, cloud, monkeypatch, change):
    began, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr("position3d_ros.ros.node.answering.Grounder", lambda *_: grounder)
    robot = Robot(f"dropped_{change}")
    node = GroundingNode(context=robot.context, namespace=f"dropped_{change}")
    robot.executor.add_node(node)
    with robot:
        robot.start_camera()
        robot.stream([cloud], 5)
        (old,) = robot.ask("the banana", not_before=robot.stamp(), dry_run=True).objects
        answer = grounder.answer
        monkeypatch.setattr(grounder, "answer", lambda *given: (began.set(), go_on.wait(60), answer(*given))[-1])
        call = robot.send("the banana")
        robot.until(began.is_set)
        if change == "reset":
            assert robot.call(Trigger, "reset").success
        else:
            assert not robot.set(workspace=[0.5, -1.0, -1.0, 2.0, 1.0, 1.0], workspace_frame="camera")
        robot.until(lambda: not robot.clouds[-1].width)
        go_on.set()
        response = robot.wait(call)
        robot.pause(0.3)
        if change == "reset":
            assert response.objects[0].id > old.id
        else:
            assert response.status == Status.NOT_FOUND and not robot.centroids
        node.destroy_node()


def test_a_gpu_that_was_given_up_shows_in_the_diagnostics(grounder, monkeypatch):
    monkeypatch.setattr("position3d_ros.ros.node.answering.Grounder", lambda *_: grounder)
    monkeypatch.setattr(Grounder, "device_note", "the GPU disagrees")
    robot = Robot("noted")
    node = GroundingNode(context=robot.context, namespace="noted")
    robot.executor.add_node(node)
    with robot:
        heard = robot.listen(DiagnosticArray, "/diagnostics", 10)
        own = lambda: [array.status[0] for array in heard if "noted" in array.status[0].hardware_id]  # noqa: E731
        robot.until(own)
        assert (own()[-1].level, own()[-1].message) == (DiagnosticStatus.WARN, "ready; the GPU disagrees")
        node.destroy_node()


def test_a_scene_at_rest_is_encoded_before_it_is_asked_about(grounder, table, monkeypatch):
    def photograph():
        frame = table.photograph(width=320)
        return PointCloud(frame.xyz, frame.rgb)

    encoder, pool, shown, widened = grounder.model.encoders.image, grounder.model.pool, [], []
    monkeypatch.setattr("position3d_ros.ros.node.answering.Grounder", lambda *_: grounder)
    robot = Robot("ahead")
    node = GroundingNode(context=robot.context, namespace="ahead")
    robot.executor.add_node(node)
    with robot:
        robot.start_camera()
        monkeypatch.setattr(
            encoder, "images", lambda *views, real=encoder.images: shown.extend(views[0]) or real(*views)
        )
        monkeypatch.setattr(pool, "widen", lambda *given, real=pool.widen: widened.append(1) or real(*given))
        for y in (0.2, 0.1):
            table.put("red mug", 0.58, y)
            robot.stream([photograph()], 10)
            robot.until(lambda: shown and node._queue.idle_since)
            shown.clear()
            widened.clear()
            assert not robot.centroids
            (mug,) = robot.ask("the mug", dry_run=True).objects
            assert not widened and len(shown) <= grounder.calibration.shortlist.length  # only the sentence's own crops
            shown.clear()
            assert robot.ask("the mug", dry_run=True).objects and not shown
            assert moved(np.array(xyz(mug.centroid)), table.photograph(width=40).pose)[1] == pytest.approx(y, abs=0.03)
        assert not robot.set(encode_ahead=False)
        robot.until(lambda: node._queue.idle_since)
        table.put("red mug", 0.58, 0.2)
        robot.stream([photograph()], 10)
        robot.pause(3)
        assert not shown
        node.destroy_node()


def test_the_stress_trials_run(geometric_run):
    assert fuzzing.fuzz(0.05, [])["passed"]
    assert live.moves(0.015, ["fuse:=true", "max_cloud_age:=30", f"model:={geometric_run}"])["passed"]
    unharmed = abuse.abuse(0.05, ["max_cloud_age:=30", f"model:={geometric_run}"])["unharmed"]
    assert [
        name for name, fine in unharmed.items() if not fine and name != "Ctrl-C in mid-request"
    ] == []  # that is timed


def test_the_doctor_says_what_is_wrong_with_a_camera(robot, cloud):
    robot.start_camera(qos_profile_sensor_data)

    def findings(shown, age):
        robot.stream([shown], 20, age)
        program = [sys.executable, "-m", "position3d_ros.ros.tools.doctor", "/main/points"]
        with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as doctor:
            robot.until(lambda: doctor.poll() is not None)
            return "\n".join(map(" ".join, json.loads(doctor.stdout.read())))

    few = cloud.select(np.flatnonzero(cloud.valid())[::20])
    found = findings(few.replaced(rgb=None), 0)
    assert all(part in found for part in ("/main/ground_object", "points in 'camera'", "no colour", "warn TF"))
    assert "FAIL /main/points the cloud's stamp is" in findings(few, 50)
