"""This example turns a sentence into a pre-grasp pose above the object. It moves nothing without --execute.

ros2 run position3d_ros pick_example "the red mug" --frame base_link [--execute GROUP LINK]
"""

import argparse
import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import GetParameters
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.node import Node, NodeNameNonExistentError
from rclpy.parameter import Parameter
from rclpy.utilities import remove_ros_args
from std_msgs.msg import String

from position3d_ros.geometry.boxes import Box
from position3d_ros.msg import Destination
from position3d_ros.ros.log_folder import ensure_log_folder
from position3d_ros.ros.messages import box_of, pose_message
from position3d_ros.ros.node.outputs.interop import HAS_MOVEIT, collision_object
from position3d_ros.srv import GroundObject

_DISCOVERY, _REPLY_TIMEOUT = 5.0, 120.0  # s
_PLANNING = 5.0  # s that MoveIt may plan for
_STOPPING = _PLANNING + 10.0  # s that MoveIt may take to confirm that the arm has stopped
_STEP = 0.02  # s between two looks at whatever is awaited, and between two `stop` events
_SPEED = 0.1  # of the arm's top speed

interrupted = threading.Event()  # Signals only set this, so that none can cut short the stopping of the arm.


class Refused(Exception):
    pass


def pre_grasp(box: Box, clearance: float) -> Box:
    """Return a pose above the box, with z down and y across its shorter side, where a parallel gripper closes."""
    above = box.center + box.rotation[:, 2] * (box.size[2] / 2 + clearance)
    return Box(above, np.zeros(3), box.rotation * [1, -1, -1])


def pick(node: Node, options: argparse.Namespace) -> None:
    if options.execute and not HAS_MOVEIT:
        raise Refused("--execute needs moveit_msgs")
    now = _grounding_time(node)  # no cloud from before this call
    request = GroundObject.Request(
        text=options.text, target_frame=options.frame, not_before=now, dry_run=not options.execute
    )
    response = _call(node, GroundObject, "ground_object", request)
    place = response.destination
    if not response.success or place.status not in (Destination.NONE, Destination.FOUND):
        raise Refused(response.message + (f" ({response.question})" if response.question else ""))
    if place.object.truncated:
        raise Refused("the destination is cut off, so its free spot is unreliable; look at all of it first")
    found = response.objects[0]
    if found.truncated:
        raise Refused("the object is cut off, so its size is unknown; look at all of it first")
    if found.size.y > options.opening:
        raise Refused(f"the object is {found.size.y:.3f} m wide, and the gripper opens {options.opening:g} m")
    goal = PoseStamped(header=response.header, pose=pose_message(pre_grasp(box_of(found), options.clearance)))
    p, q = goal.pose.position, goal.pose.orientation
    print(
        f"pre-grasp in {options.frame}: {p.x:.3f} {p.y:.3f} {p.z:.3f},",
        f"quaternion {q.x:.3f} {q.y:.3f} {q.z:.3f} {q.w:.3f}",
    )
    if place.status == Destination.FOUND:
        print(f"destination in {options.frame}: {place.position.x:.3f} {place.position.y:.3f} {place.position.z:.3f}")
    if not HAS_MOVEIT:
        return
    obstacle = collision_object(found, response.header, node.get_namespace())
    try:
        _apply(node, obstacle)
        if options.execute:
            _move(node, goal, *options.execute)
    finally:  # or the fingers would collide with it on their way down
        _apply(node, type(obstacle)(header=obstacle.header, id=obstacle.id, operation=obstacle.REMOVE))


def _grounding_time(node: Node) -> Time:
    """Return the time on the grounding node's clock, which is simulated if that node's `use_sim_time` is set."""
    service = node.resolve_service_name("ground_object")
    if not _spin_until(node, lambda: _provider(node, service), _DISCOVERY):
        raise Refused(f"nothing offers {service}")
    request = GetParameters.Request(names=["use_sim_time"])
    (simulated,) = _call(node, GetParameters, f"{_provider(node, service)}/get_parameters", request).values
    node.set_parameters([Parameter("use_sim_time", value=simulated.bool_value)])
    # A simulated clock reads zero until it has heard /clock, and a `not_before` of zero admits any cloud.
    if not _spin_until(node, lambda: node.get_clock().now().nanoseconds, _DISCOVERY):
        raise Refused("the grounding node uses simulated time, but no time has come on /clock")
    return node.get_clock().now().to_msg()


def _provider(node: Node, service: str) -> str | None:
    """Return the full name of the node that offers the service, once it has been discovered."""
    for name, namespace in node.get_node_names_and_namespaces():
        with contextlib.suppress(NodeNameNonExistentError):  # it has just left
            if service in dict(node.get_service_names_and_types_by_node(name, namespace)):
                return f"{namespace.rstrip('/')}/{name}"
    return None


def _apply(node: Node, obstacle: Any) -> None:
    from moveit_msgs.srv import ApplyPlanningScene

    request = ApplyPlanningScene.Request()
    request.scene.is_diff = request.scene.robot_state.is_diff = True
    request.scene.world.collision_objects = [obstacle]
    tidying = obstacle.operation == obstacle.REMOVE
    if not _call(node, ApplyPlanningScene, "apply_planning_scene", request, interruptible=not tidying).success:
        raise Refused(f"MoveIt refused the change to {obstacle.id}")


def _move(node: Node, to: PoseStamped, group: str, link: str) -> None:
    from moveit_msgs.action import MoveGroup
    from moveit_msgs.msg import Constraints, MoveItErrorCodes, OrientationConstraint, PositionConstraint
    from shape_msgs.msg import SolidPrimitive

    place = PositionConstraint(header=to.header, link_name=link, weight=1.0)
    place.constraint_region.primitives = [SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[0.002])]
    place.constraint_region.primitive_poses = [to.pose]
    slack = {f"absolute_{axis}_axis_tolerance": 0.02 for axis in "xyz"}
    turn = OrientationConstraint(header=to.header, link_name=link, orientation=to.pose.orientation, weight=1.0, **slack)
    goal, client = MoveGroup.Goal(), ActionClient(node, MoveGroup, "move_action")
    goal.request.group_name, goal.request.allowed_planning_time = group, _PLANNING
    goal.request.goal_constraints = [Constraints(position_constraints=[place], orientation_constraints=[turn])]
    goal.request.max_velocity_scaling_factor = goal.request.max_acceleration_scaling_factor = _SPEED
    options = goal.planning_options.planning_scene_diff
    goal.request.start_state.is_diff = options.is_diff = options.robot_state.is_diff = True
    code = execute(node, client, goal).error_code.val
    if code != MoveItErrorCodes.SUCCESS:
        raise Refused(f"MoveIt failed with error code {code}")


def execute(node: Node, client: ActionClient, goal: Any) -> Any:
    """Return the goal's result. If the wait for it ends in any other way, the arm is stopped first."""
    events = node.create_publisher(String, "trajectory_execution_event", 10)
    if not _spin_until(node, client.server_is_ready, _DISCOVERY):
        raise Refused("MoveIt's move_action is not there")
    sent = client.send_goal_async(goal)
    try:
        if (handle := _wait(node, sent)).accepted:
            return _wait(node, handle.get_result_async()).result
    except BaseException:
        _stop(node, sent, events)
        raise
    raise Refused("MoveIt refused the goal")


def _stop(node: Node, sent: Any, events: Any) -> None:
    """Cancel the goal, and send `stop` until MoveIt says that the goal has ended.

    On Humble, a cancellation does not stop the arm. `stop` does, but only while a trajectory runs, so a single one
    would be lost if it came while MoveIt was still planning.
    """
    result = None

    def has_ended() -> bool:
        nonlocal result
        events.publish(String(data="stop"))
        if result is None and sent.done():
            if not sent.result().accepted:
                return True
            sent.result().cancel_goal_async()
            result = sent.result().get_result_async()
        return result is not None and result.done()

    ended = _spin_until(node, has_ended, _STOPPING, interruptible=False)
    events.wait_for_all_acked(Duration(seconds=1))
    if not ended:  # printed at once, so that a later failure cannot take its place
        print("pick_example: MoveIt has not confirmed the stop, and THE ARM MAY STILL MOVE", file=sys.stderr)


def _call(node: Node, kind: type, name: str, request: Any, interruptible: bool = True) -> Any:
    client = node.create_client(kind, name)
    if not _spin_until(node, client.service_is_ready, _DISCOVERY, interruptible):
        raise Refused(f"nothing offers {node.resolve_service_name(name)}")
    return _wait(node, client.call_async(request), interruptible)


def _wait(node: Node, future: Any, interruptible: bool = True) -> Any:
    timeout = _REPLY_TIMEOUT if interruptible else _DISCOVERY
    if not _spin_until(node, future.done, timeout, interruptible):
        raise Refused(f"no reply within {timeout:g} s")
    return future.result()


def _spin_until(node: Node, done: Callable[[], object], seconds: float, interruptible: bool = True) -> bool:
    """Return whether `done` came true in time. It is asked once in each step, however many messages come."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if interruptible and interrupted.is_set():
            raise Refused("stopped")
        if done():
            return True
        step_end = time.monotonic() + _STEP
        while (left := step_end - time.monotonic()) > 0:
            rclpy.spin_once(node, timeout_sec=left)
    return False


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("pick_example", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text")
    parser.add_argument("--frame", default="base_link", help="one that MoveIt knows; default: %(default)s")
    parser.add_argument(
        "--clearance", type=float, default=0.2, metavar="M", help="from the object's top to LINK; default: %(default)s"
    )
    parser.add_argument("--opening", type=float, default=0.08, metavar="M", help="the gripper's; default: %(default)s")
    parser.add_argument(
        "--execute",
        nargs=2,
        metavar=("GROUP", "LINK"),
        help="have MoveIt move LINK there; the fingers must point along its z axis and close along its y axis",
    )
    return parser.parse_args(arguments)


def main(arguments: list[str]) -> int:
    options = parse(remove_ros_args(arguments)[1:])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    ensure_log_folder()
    rclpy.init(args=arguments, signal_handler_options=rclpy.SignalHandlerOptions.NO)  # ROS must outlive Ctrl-C
    try:
        pick(rclpy.create_node("pick_example"), options)
    except Refused as refusal:
        print(f"pick_example: {refusal}", file=sys.stderr)
        return 1
    finally:
        rclpy.shutdown()
    return 0
