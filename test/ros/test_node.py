"""The real node, in its own process, over DDS."""

import array
import os
import signal
import subprocess
from copy import copy
from pathlib import Path

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PointStamped
from position3d_ros.srv import GroundObject
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data
from robot import Robot, xyz
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from position3d_ros import Grounder, PointCloud
from position3d_ros.cloud.messages.pointcloud2 import decode
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.ros.messages import cloud_message
from position3d_ros.ros.tools.harness import LATCHED, grounding_node
from position3d_ros.training.loop import Machines
from position3d_ros.training.runs import Job
from position3d_ros.training.train import train

Response = GroundObject.Response
NEVER = Time(sec=2**31 - 1)


@pytest.fixture(scope="module")
def small():
    return generated_tabletop(width=320)


def centre(sample, thing):
    return sample.cloud.xyz[sample.masks[thing]].mean(0)


def test_a_sentence_gives_points_a_centroid_and_markers(robot, tabletop):
    response = robot.ask_about(tabletop.cloud, "the mug left of the bowl")
    (found,) = response.objects
    assert (response.status, response.success, response.header.frame_id) == (Response.FOUND, True, "camera")
    assert np.allclose(xyz(found.centroid), centre(tabletop, "red mug"), atol=0.01)
    assert found.last_seen == response.header.stamp
    assert not found.cloud.data
    robot.until(lambda: robot.centroids and robot.clouds)
    assert robot.centroids == [PointStamped(header=response.header, point=found.centroid)]
    assert np.allclose(decode(robot.clouds[-1]).xyz.mean(0), xyz(found.centroid), atol=1e-4)
    late_markers, late_centroids = (
        robot.listen(MarkerArray, "markers", LATCHED),
        robot.listen(PointStamped, "object_centroid", 1),
    )
    robot.until(lambda: late_markers)
    assert {marker.ns: marker.text for marker in late_markers[0].markers[1:]} == {
        "box": "",
        "centroid": "",
        "sentence": "the mug left of the bowl",
    }
    assert not late_centroids


def test_a_dry_run_shows_but_does_not_command(robot, tabletop):
    response = robot.ask_about(tabletop.cloud, "the banana", dry_run=True, with_clouds=True)
    assert response.objects[0].cloud == robot.clouds[-1]
    assert not robot.centroids


def test_several_objects_command_the_best_one(robot, tabletop):
    response = robot.ask_about(tabletop.cloud, "both mugs")
    assert len(response.objects) == 2
    robot.until(lambda: robot.centroids)
    assert robot.centroids[0].point == response.objects[0].centroid
    limited = robot.ask_about(tabletop.cloud, "both mugs", max_objects=1)
    assert [limited.objects[0].id, limited.alternatives[0].id] == [found.id for found in response.objects]


@pytest.mark.parametrize(("text", "status"), [("the scissors", Response.NOT_FOUND), ("the mug", Response.AMBIGUOUS)])
def test_a_failure_clears_the_display_and_commands_nothing(robot, tabletop, text, status):
    response = robot.ask_about(tabletop.cloud, text)
    assert (response.status, response.success, len(response.objects)) == (status, False, 0)
    assert response.alternatives
    assert robot.clouds[-1].width == 0
    assert [marker.action for marker in robot.markers[-1].markers] == [Marker.DELETEALL]
    assert not robot.centroids


def test_a_scene_is_kept_only_while_nothing_changes(robot, tabletop):
    first = robot.ask_about(tabletop.cloud, "the banana")
    noise = np.random.default_rng(0).normal(0, 0.0005, tabletop.cloud.xyz.shape).astype(np.float32)
    second = robot.ask_about(PointCloud(tabletop.cloud.xyz + noise, tabletop.cloud.rgb), "the banana")
    assert second.objects[0].centroid == first.objects[0].centroid  # a new encoding would differ in the last digits
    assert second.header.stamp != first.header.stamp
    assert robot.ask_about(generated_tabletop(without="yellow banana").cloud, "the banana").status == Response.NOT_FOUND


@pytest.mark.parametrize("qos", [qos_profile_sensor_data, LATCHED], ids=["best effort", "latched"])
def test_the_qos_follows_the_publisher(robot, small, qos):
    robot.start_camera(qos)
    near = small.cloud.select(
        np.flatnonzero(small.masks["yellow banana"] | small.masks["blue bowl"] | (small.cloud.xyz[..., 0] < 0.5))
    )
    assert robot.ask_about(near, "the banana").success


def test_a_map_that_was_published_once_does_not_age(small, geometric_run):
    robot = Robot("map")
    robot.camera = robot.node.create_publisher(PointCloud2, "points", LATCHED)
    robot.publish(small.cloud, age=500)
    with grounding_node("map", "max_cloud_age:=0.5", f"model:={geometric_run}"), robot:
        response = robot.ask("the banana")
        assert response.status == Response.FOUND
        assert "latched map that is" in response.message
        # A camera that latches is still a camera.
        for _ in range(30):
            robot.publish(small.cloud.select(np.flatnonzero(small.cloud.valid())[::100]))
            robot.pause(0.03)
        robot.pause(0.6)
        assert robot.ask("the banana").status == Response.STALE_CLOUD


@pytest.mark.parametrize(
    ("frame", "organised", "status"),
    [("camera", True, Response.STALE_CLOUD), ("camera", False, Response.STALE_CLOUD), ("map", False, Response.FOUND)],
)
def test_a_slow_latched_camera_ages_and_a_map_with_updates_does_not(robot, small, frame, organised, status):
    assert not robot.set(max_cloud_age=0.4)
    robot.start_camera(copy(LATCHED))
    cloud = small.cloud if organised else small.cloud.select(small.cloud.valid())
    for _ in range(2):
        robot.publish(cloud_message(cloud, Header(frame_id=frame)))
        robot.pause(0.5)
    assert robot.ask("the banana").status == status
    if frame == "map":  # which has not changed since
        assert robot.ask("the banana", not_before=robot.stamp()).success


def test_an_object_that_is_cut_off_is_flagged_and_commands_nothing(robot, small):
    edge = int(np.nonzero(small.masks["white mug"])[1].mean()) + 8
    response = robot.ask_about(PointCloud(small.cloud.xyz[:, :edge], small.cloud.rgb[:, :edge]), "the white mug")
    assert response.success and response.objects[0].truncated and "cut off" in response.message
    whole = robot.ask_about(small.cloud, "the white mug")
    robot.until(lambda: robot.centroids)
    assert [heard.point for heard in robot.centroids] == [whole.objects[0].centroid]


def test_a_cloud_in_millimetres_is_read_with_cloud_scale(robot, small):
    assert not robot.set(cloud_scale=0.001)
    (found,) = robot.ask_about(small.cloud.replaced(xyz=small.cloud.xyz * 1000), "the banana").objects
    assert np.allclose(xyz(found.centroid), centre(small, "yellow banana"), atol=0.01)


@pytest.mark.parametrize(("age", "cause"), [(50, "s behind"), (-50, "s ahead of"), (1.5e9, "use_sim_time")])
def test_a_cloud_with_a_wrong_stamp_is_stale(robot, small, age, cause):
    robot.publish(small.cloud, age)
    robot.pause(0.7)
    response = robot.ask("the banana")
    assert response.status == Response.STALE_CLOUD
    assert cause in response.message


def test_a_silent_camera_is_stale(robot, small):
    robot.publish(small.cloud)
    robot.pause(3)
    response = robot.ask("the banana")
    assert response.status == Response.STALE_CLOUD
    assert "arrived" in response.message


def test_bad_clouds_give_no_cloud_until_a_good_one_comes(robot, small):
    cut, huge = (cloud_message(small.cloud, Header(frame_id="camera")) for _ in range(2))
    cut.data, huge.width = array.array("B", cut.data[:1001]), 10**9
    bad = {"truncated": cut, "over the limit": huge, "empty": PointCloud(np.zeros((0, 3)))}
    bad |= {"NaN": PointCloud(small.cloud.xyz * np.nan), "millimetres": PointCloud(small.cloud.xyz * 1000)}
    for cause, cloud in bad.items():
        response = robot.ask_about(cloud, "the banana")
        assert response.status == Response.NO_CLOUD
        assert cause in response.message
    robot.pause(2.5)
    assert robot.ask("the banana").status == Response.NO_CLOUD
    assert robot.ask_about(small.cloud, "the banana").success


@pytest.mark.parametrize(
    ("text", "fields"),
    [(" ", {}), ("x" * 10**6, {}), ("a mug", {"timeout": -1.0}), ("a mug", {"timeout": float("nan")})],
    ids=["blank", "huge", "negative", "nan"],
)
def test_an_invalid_request_is_refused_before_any_wait(robot, text, fields):
    assert robot.ask(text, not_before=NEVER, **fields).status == Response.INVALID_REQUEST


def test_waiting_does_not_occupy_the_model_and_a_timeout_publishes_nothing(robot, small):
    waiting = robot.send("the bowl", not_before=NEVER, timeout=15.0)
    assert robot.ask_about(small.cloud, "the banana").success
    robot.until(waiting.done)
    assert waiting.result().status == Response.TIMEOUT
    stamp = robot.publish(PointCloud(small.cloud.xyz + 0.05, small.cloud.rgb))  # which keeps the model at work
    assert robot.ask("the bowl", not_before=stamp, timeout=0.05).status == Response.TIMEOUT
    assert robot.ask_about(small.cloud, "the banana").success
    robot.until(lambda: min(map(len, (robot.centroids, robot.markers, robot.clouds))) >= 2)
    assert (len(robot.centroids), len(robot.markers), len(robot.clouds)) == (2, 2, 2)


def test_a_flood_gets_busy(robot):
    calls = [robot.send("the bowl", not_before=NEVER, timeout=5.0) for _ in range(60)]
    robot.until(lambda: all(call.done() for call in calls))
    assert sorted(call.result().status for call in calls) == [Response.BUSY] * 44 + [Response.TIMEOUT] * 16


def test_a_missing_transform_names_both_frames(robot, small):
    assert robot.ask_about(small.cloud, "the banana", target_frame="camera").success
    response = robot.ask_about(small.cloud, "the banana", target_frame="nowhere")
    assert response.status == Response.TRANSFORM_FAILED
    assert "'camera' to 'nowhere'" in response.message


def test_parameters_have_descriptions_and_ranges(robot):
    client = robot.node.create_client(DescribeParameters, "grounding_node/describe_parameters")
    robot.until(client.service_is_ready)
    call = client.call_async(DescribeParameters.Request(names=["timeout", "max_points"]))
    robot.until(call.done)
    timeout, max_points = call.result().descriptors
    assert timeout.description and max_points.description
    assert (timeout.floating_point_range[0].to_value, max_points.integer_range[0].from_value) == (3600, 1)


def test_deadlines_hold_while_simulated_time_stands_still(small, geometric_run):
    with grounding_node("sim", "use_sim_time:=true", f"model:={geometric_run}"), Robot("sim") as robot:
        assert robot.ask("the banana", not_before=NEVER, timeout=0.3).status == Response.TIMEOUT
        robot.start_camera()
        response = robot.ask_about(small.cloud, "the banana")
        assert response.status == Response.STALE_CLOUD
        assert "/clock" in response.message


@pytest.fixture
def frees_its_shared_memory():
    def segments():
        return {path for path in Path("/dev/shm").glob("fastrtps_*") if path.stat().st_size > 10**8}

    before = segments()
    yield
    assert segments() <= before


@pytest.mark.usefixtures("frees_its_shared_memory")
def test_no_cloud_then_ctrl_c():
    with grounding_node("idle") as process, Robot("idle") as robot:
        response = robot.ask("the banana")
        assert response.status == Response.NO_CLOUD
        assert "/idle/points" in response.message
        waiting = robot.send("the banana", not_before=NEVER)
        robot.pause(0.5)
        process.send_signal(signal.SIGINT)
        robot.until(waiting.done)
        assert waiting.result().status == Response.NOT_READY
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("parameter", "cause"), [("model:=nonesuch", "unknown model"), ("max_waiting:=0", "max_waiting")]
)
@pytest.mark.usefixtures("frees_its_shared_memory")
def test_a_bad_parameter_ends_the_node_with_its_cause(parameter, cause):
    with grounding_node("bad", parameter, stderr=subprocess.PIPE, text=True) as process:
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert cause in errors
    assert "Traceback" not in errors


def test_the_node_gets_past_its_log_without_a_writable_home(tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder in a file
    environment = {name: value for name, value in os.environ.items() if name not in ("ROS_HOME", "ROS_LOG_DIR")}
    environment |= {"HOME": str(tmp_path / "file" / "home"), "TMPDIR": str(tmp_path)}
    with grounding_node("homeless", "max_waiting:=0", stderr=subprocess.PIPE, text=True, env=environment) as process:
        errors = process.communicate(timeout=120)[1]
    assert "max_waiting" in errors and "Traceback" not in errors


def test_a_papers_run_is_served(plain, text_encoder, small, tmp_path):
    job = Job("position3d", plain, tmp_path, max_steps=2)
    train(job, Machines("cpu"), "small", {"text_encoder": str(text_encoder)})
    grounder = Grounder(tmp_path, "cpu")
    expected = grounder.ground(grounder.encode(small.cloud), "the mug")
    with grounding_node("paper", f"model:={tmp_path}", "device:=cpu"), Robot("paper") as robot:
        robot.start_camera()
        response = robot.ask_about(small.cloud, "the mug")
        robot.stream([small.cloud], 2)
        listed = robot.list_objects(not_before=robot.stamp())
    assert listed.status == Response.INVALID_REQUEST and "cannot list" in listed.message
    assert response.status == getattr(Response, expected.status.name)
    scores = [found.score for found in (*response.objects, *response.alternatives)]
    assert scores == pytest.approx([found.score for found in expected.objects + expected.alternatives], abs=1e-4)
