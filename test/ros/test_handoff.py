"""The example client, against stand-ins for MoveIt's service and action."""

import contextlib
import re
import shlex
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import rclpy
from builtin_interfaces.msg import Time
from position3d_ros.action import TrackObject
from position3d_ros.srv import GroundObject
from rclpy.action import ActionClient, ActionServer
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.executors import MultiThreadedExecutor
from robot import xyz
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from std_msgs.msg import String

from position3d_ros import PointCloud
from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.poses import moved
from position3d_ros.ros import pick_example
from position3d_ros.ros.node.outputs.interop import HAS_MOVEIT, HAS_VISION
from position3d_ros.ros.tools.harness import EXECUTABLES, LATCHED, PATIENCE

needs_moveit = pytest.mark.skipif(not HAS_MOVEIT, reason="needs moveit_msgs, from a system install of ROS 2")


@pytest.fixture(scope="module")
def moveit(running):
    """What MoveIt is asked, in order."""
    asked = []
    if HAS_MOVEIT:
        from moveit_msgs.action import MoveGroup
        from moveit_msgs.msg import MoveItErrorCodes
        from moveit_msgs.srv import ApplyPlanningScene

        def apply(request, _):
            asked.extend(request.scene.world.collision_objects)
            return ApplyPlanningScene.Response(success=request.scene.is_diff)

        def move(goal):
            asked.append(goal.request.request)
            goal.succeed()
            return MoveGroup.Result(error_code=MoveItErrorCodes(val=MoveItErrorCodes.SUCCESS))

        running.node.create_service(ApplyPlanningScene, "apply_planning_scene", apply)
        ActionServer(running.node, MoveGroup, "move_action", move)
    return asked


def show(robot, table, **view):
    shot = table.photograph(width=320, **view)
    robot.stream([PointCloud(moved(shot.xyz, shot.pose), shot.rgb)], 10)


def pick(robot, *arguments):
    command = [EXECUTABLES / "pick_example", *arguments, "--frame", "camera", "--ros-args", "-r", "__ns:=/main"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        robot.until(lambda: process.poll() is not None)
        return process.returncode, process.stdout.read()


def test_the_example_gives_a_pose_above_the_object_and_moves_nothing(robot, table, moveit):
    show(robot, table)
    moveit.clear()
    code, printed = pick(robot, "the banana", "--clearance", "0.1", "--opening", "0.12")
    assert code == 0, printed
    position, quaternion = (
        np.array(part.split(), float) for part in printed.partition("camera:")[2].split(", quaternion")
    )
    assert np.allclose(position, [0.42, -0.02, 0.14], atol=0.025)
    along, _, approach = Rotation.from_quat(quaternion).as_matrix().T
    assert approach[2] < -0.99 and abs(along[1]) > 0.9  # the banana lies along y
    assert not robot.centroids
    assert [asked.operation for asked in moveit] == [b"\0", b"\1"] * HAS_MOVEIT  # added, then removed


def test_the_example_refuses_what_is_cut_off_or_absent(robot, table, moveit):
    show(robot, table, aim=(0.5, -0.35, 0))
    moveit.clear()
    for text, cause in (("the bowl", "cut off"), ("the scissors", "nothing in view")):
        code, printed = pick(robot, text)
        assert code == 1 and cause in printed
    assert not moveit


def test_the_example_refuses_an_object_that_has_nowhere_to_go(robot, table, moveit):
    show(robot, table)
    moveit.clear()
    for text, cause in (
        ("put the banana in the box", "destination is NOT_FOUND"),
        ("put the banana on the table", "cut"),
    ):
        code, printed = pick(robot, text, "--opening", "0.12")
        assert code == 1 and cause in printed and "pre-grasp" not in printed
    assert not moveit
    code, printed = pick(robot, "put the banana next to the mug", "--opening", "0.12")
    assert code == 0 and "destination in camera" in printed


@needs_moveit
def test_the_example_moves_when_told_to(robot, table, moveit):
    show(robot, table)
    moveit.clear()
    assert pick(robot, "the banana", "--opening", "0.12", "--execute", "arm", "flange")[0] == 0
    added, motion, removed = moveit
    assert (added.operation, removed.operation, removed.id) == (added.ADD, added.REMOVE, added.id)
    (goal,) = motion.goal_constraints[0].position_constraints
    assert (motion.group_name, goal.link_name) == ("arm", "flange")
    assert np.allclose(
        xyz(goal.constraint_region.primitive_poses[0].position)[:2], xyz(added.pose.position)[:2], atol=0.01
    )


@needs_moveit
@pytest.mark.skipif(not HAS_VISION, reason="needs vision_msgs, from a system install of ROS 2")
def test_detections_and_collision_objects_are_published_but_not_to_moveit(robot, table):
    from moveit_msgs.msg import CollisionObject
    from vision_msgs.msg import Detection3DArray

    detections, obstacles = (
        robot.listen(Detection3DArray, "detections", 5),
        robot.listen(CollisionObject, "collision_object", 5),
    )
    show(robot, table)
    robot.pause(0.5)
    robot.ask("the bowl", dry_run=True)
    (found,), _ = robot.ask("the banana").objects, robot.ask("the banana")
    assert [array.detections[0].id for array in detections] == [str(found.id)] * 2
    assert (detections[0].detections[0].bbox.size, obstacles[0].pose) == (found.size, found.pose)
    assert [obstacle.id for obstacle in obstacles] == [f"main_grounded_{found.id}"] * 2
    assert not any(
        robot.node.count_publishers(f"{prefix}/{topic}")
        for prefix in ("", "/main")
        for topic in ("collision_object", "planning_scene")
    )


def test_the_manuals_panda_command_closes_the_fingers_across_the_object():
    manual = (Path(__file__).parents[2] / "docs/robot.md").read_text()
    (command,) = [line for line in manual.splitlines() if line.startswith("ros2 run") and "panda_arm" in line]
    options = pick_example.parse(shlex.split(command, comments=True)[4:])
    assert (options.frame, options.opening) == ("panda_link0", 0.08)
    # In the Panda's URDF, the fingers slide along the hand's y axis, and the hand is turned on the flange.
    hand_in_link = Rotation.from_euler("z", {"panda_link8": -45, "panda_hand": 0}[options.execute[1]], degrees=True)
    box = Box(np.zeros(3), np.array([0.2, 0.04, 0.05]), Rotation.from_euler("z", 0.4).as_matrix())
    hand = pick_example.pre_grasp(box, options.clearance).rotation @ hand_in_link.as_matrix()
    assert abs(hand[:, 1] @ box.rotation[:, 1]) == pytest.approx(1)


def test_the_example_takes_an_unchanged_map(robot, table, moveit):
    shot = table.photograph(width=320)
    robot.start_camera(LATCHED)
    robot.publish(PointCloud(moved(shot.xyz, shot.pose), shot.rgb), age=100)
    code, printed = pick(robot, "the banana", "--opening", "0.12")
    assert code == 0, printed


@contextlib.contextmanager
def spinning(name, namespace):
    """A node that serves on threads of its own, as another process would."""
    context = rclpy.Context()
    context.init()
    node = rclpy.create_node(name, namespace=namespace, context=context)
    executor = MultiThreadedExecutor(2, context=context)
    executor.add_node(node)
    thread = threading.Thread(target=executor.spin, daemon=True)
    thread.start()
    try:
        yield node
    finally:
        executor.shutdown()
        thread.join()
        node.destroy_node()
        context.shutdown()


@pytest.fixture
def example(request):
    """The example's own node, in this process and in a namespace that is named after the test."""
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("pick_example", namespace=re.sub(r"\W", "", request.node.name))
    yield node
    node.destroy_node()
    pick_example.interrupted.clear()
    rclpy.shutdown()


def requests_to(node, simulated):
    """Make `node` stand in for the grounding node. Returns the requests that it gets."""
    asked = []

    def answer(request, _):
        asked.append(request)
        return GroundObject.Response(message="heard")

    node.set_parameters([rclpy.Parameter("use_sim_time", value=simulated)])
    node.create_service(GroundObject, "ground_object", answer)
    return asked


@pytest.mark.parametrize("simulated", [True, False])
def test_not_before_is_on_the_grounding_nodes_clock(example, simulated):
    example.set_parameters([rclpy.Parameter("use_sim_time", value=not simulated)])
    with spinning("renamed", example.get_namespace()) as node:
        asked, clock = requests_to(node, simulated), node.create_publisher(Clock, "/clock", 1)
        node.create_timer(0.1, lambda: clock.publish(Clock(clock=Time(sec=42))), clock=rclpy.clock.Clock())
        before = int(time.time())
        with pytest.raises(pick_example.Refused, match="heard"):
            pick_example.pick(example, pick_example.parse(["the mug"]))
    assert asked[0].not_before == Time(sec=42) if simulated else asked[0].not_before.sec >= before


def test_nothing_is_asked_while_the_simulated_time_is_unknown(example, monkeypatch):
    with spinning("grounding_node", example.get_namespace()) as node:
        asked = requests_to(node, simulated=False)
        with pytest.raises(pick_example.Refused, match="heard"):
            pick_example.pick(example, pick_example.parse(["the mug"]))
        node.set_parameters([rclpy.Parameter("use_sim_time", value=True)])
        monkeypatch.setattr(pick_example, "_DISCOVERY", 1.0)
        with pytest.raises(pick_example.Refused, match="/clock"):
            pick_example.pick(example, pick_example.parse(["the mug"]))
    assert len(asked) == 1


class HumbleArm:
    """Like Humble's move_group, it hears no cancellation while it works, and a `stop` only once it has planned."""

    def __init__(self, node, kind, on_planning):
        self.stopped, self._moving, self._on_planning = threading.Event(), False, on_planning
        self._result = kind.Result()
        group = MutuallyExclusiveCallbackGroup()
        node.create_subscription(String, "trajectory_execution_event", self._hear, 10, callback_group=group)
        ActionServer(node, kind, "move_action", self._move)

    def _hear(self, event):
        if self._moving and event.data == "stop":
            self.stopped.set()

    def _move(self, goal):
        self._on_planning()
        time.sleep(0.3)
        self._moving = True
        self.stopped.wait(PATIENCE / 10)
        goal.abort()
        return self._result


def test_an_interruption_while_moveit_plans_stops_the_motion_that_follows(example, capsys):
    with spinning("move_group", example.get_namespace()) as node:
        arm = HumbleArm(node, TrackObject, pick_example.interrupted.set)  # any action will do, without moveit_msgs
        with pytest.raises(pick_example.Refused, match="stopped"):
            pick_example.execute(example, ActionClient(example, TrackObject, "move_action"), TrackObject.Goal())
        assert arm.stopped.is_set()
    assert "MAY STILL MOVE" not in capsys.readouterr().err


@needs_moveit
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_stop_the_arm_and_remove_the_obstacle(robot, table, moveit, number):
    from moveit_msgs.action import MoveGroup

    def signal_twice():
        for _ in range(2):
            process.send_signal(number)
            time.sleep(0.1)

    show(robot, table)
    moveit.clear()
    command = [EXECUTABLES / "pick_example", "the banana", "--frame", "camera", "--opening", "0.12"]
    command += ["--execute", "arm", "hand", "--ros-args", "-r", f"__ns:=/{number.name}"]
    command += [word for name in ("ground_object", "apply_planning_scene") for word in ("-r", f"{name}:=/main/{name}")]
    with spinning("move_group", number.name) as node:
        arm = HumbleArm(node, MoveGroup, signal_twice)
        with subprocess.Popen(command) as process:
            robot.until(lambda: process.poll() is not None)
    assert process.returncode == 1 and arm.stopped.is_set()
    assert [asked.operation for asked in moveit] == [b"\0", b"\1"]
