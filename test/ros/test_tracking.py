import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from position3d_ros.action import TrackObject
from rclpy.action import ActionClient
from robot import xyz

from position3d_ros import PointCloud
from position3d_ros.geometry.poses import moved
from position3d_ros.ros.node.refusal import Status


@pytest.fixture(scope="module")
def client(running):
    client = ActionClient(running.node, TrackObject, "track_object")
    running.until(client.server_is_ready)
    running.pause(0.5)
    return client


def show(robot, table, **view):
    shot = table.photograph(width=320, **view)
    robot.stream([PointCloud(moved(shot.xyz, shot.pose), shot.rgb)], 10)
    robot.pause(0.4)


def track(robot, client, **goal):
    heard = []
    handle = robot.wait(
        client.send_goal_async(TrackObject.Goal(**goal), lambda message: heard.append(message.feedback))
    )
    return handle, handle.get_result_async(), heard


def near(found, place):
    return np.allclose(xyz(found.pose.position)[:2], place, atol=0.03)


def test_a_track_follows_a_slide_and_is_lost_beside_a_twin(robot, client, table):
    table.put("twin", 0.58, -0.2, like="red mug")
    show(robot, table)
    _, ended, heard = track(robot, client, text="the mug on the left")
    for x in (0.58, 0.66, 0.74):
        table.put("red mug", x, 0.2)
        show(robot, table)
        robot.until(lambda x=x: ended.done() or (heard and heard[-1].visible and near(heard[-1].object, [x, 0.2])))
    assert robot.ask("the mug on the left").objects[0].id == heard[0].object.id
    del table.things["red mug"]
    show(robot, table)
    outcome = robot.wait(ended)
    assert (outcome.status, outcome.result.status, outcome.result.lost) == (
        GoalStatus.STATUS_ABORTED,
        Status.NOT_FOUND,
        True,
    )
    assert near(outcome.result.object, [0.74, 0.2])
    assert {(feedback.object.id, feedback.object.centroid.y > 0.1) for feedback in heard} == {
        (heard[0].object.id, True)
    }


def test_a_track_by_id_waits_for_what_is_out_of_view_and_ends_when_told(robot, client, table):
    assert not robot.set(track_patience=200)
    show(robot, table)
    (mug,) = robot.ask("the mug", not_before=robot.stamp()).objects
    assert robot.wait(track(robot, client, id=mug.id, duration=0.3)[1]).status == GoalStatus.STATUS_SUCCEEDED
    handle, ended, heard = track(robot, client, id=mug.id)
    for view, visible in (({"aim": (0.4, -0.6, 0)}, False), ({}, True)):
        show(robot, table, **view)
        robot.until(lambda visible=visible: ended.done() or (heard and heard[-1].visible == visible))
    handle.cancel_goal_async()
    outcome = robot.wait(ended)
    assert (outcome.status, outcome.result.lost, outcome.result.object.id) == (
        GoalStatus.STATUS_CANCELED,
        False,
        mug.id,
    )


def test_goals_that_cannot_be_tracked_say_why(robot, client, table):
    show(robot, table)
    goals = [
        ({}, Status.INVALID_REQUEST),
        ({"id": 10**9}, Status.NOT_FOUND),
        ({"text": "the scissors"}, Status.NOT_FOUND),
    ]
    for goal, status in goals:
        outcome = robot.wait(track(robot, client, **goal)[1])
        assert (outcome.status, outcome.result.status) == (GoalStatus.STATUS_ABORTED, status)
