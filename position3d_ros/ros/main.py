"""The package's ROS executables start here."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import rclpy
from ament_index_python.packages import get_package_share_directory
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from position3d_ros.errors import Position3DError, first_line, require
from position3d_ros.ros.dds_profile import profile_variables
from position3d_ros.ros.log_folder import ensure_log_folder

_SHUTDOWN_GRACE = 0.3  # s, for the last replies to leave


def grounding_node() -> None:
    def build(stop: threading.Event) -> Node:
        from position3d_ros.ros.node.lifecycle import GroundingNode

        return GroundingNode(stop)

    # In Fast DDS's own half a megabyte of shared memory, a cloud overwrites the small messages beside it.
    os.environ.update(profile_variables(Path(get_package_share_directory("position3d_ros")) / "config", os.environ))
    _run(build)


def demo_camera() -> None:
    def build(_: threading.Event) -> Node:
        require("open3d")  # which ray-casts the tabletop
        from position3d_ros.data.samples import generated_tabletop
        from position3d_ros.ros.tools.demo_camera import DemoCamera

        return DemoCamera(generated_tabletop().cloud)

    _run(build)


def pick_example() -> int:
    from position3d_ros.ros.pick_example import main

    return main(sys.argv)


def _run(build: Callable[[threading.Event], Node]) -> None:
    """Spin until SIGINT or SIGTERM, then exit with 0. `build` does the slow imports, with the handlers in place."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    ensure_log_folder()
    # Under rclpy's own handler, Ctrl-C sometimes ends in an exception.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    code, executor = 0, SingleThreadedExecutor()
    try:
        node = build(stop)
        executor.add_node(node)
        while not stop.is_set():
            _spin(executor, 0.2)
        node.close()
        end = time.monotonic() + _SHUTDOWN_GRACE
        while time.monotonic() < end:
            _spin(executor, 0.02)
    except (Position3DError, ParameterException) as error:
        get_logger("position3d_ros").fatal(first_line(error) if isinstance(error, ParameterException) else str(error))
        code = 1
    for spun in executor.get_nodes():  # which frees their shared memory
        spun.destroy_node()
    rclpy.shutdown()
    sys.stdout.flush()
    sys.stderr.flush()
    # The worker may be deep in the model or a download, and Python's own exit would wait for it.
    os._exit(code)


def _spin(executor: SingleThreadedExecutor, timeout: float) -> None:
    """Spin once. Any error is logged, except the node's own refusal to start, which is raised."""
    try:
        executor.spin_once(timeout_sec=timeout)
    except Position3DError:
        raise
    except Exception:  # rclpy raises on a C++ peer's bad string, and on a reply to a client that has gone
        get_logger("position3d_ros").error(traceback.format_exc(), throttle_duration_sec=5)
