"""ROS refuses to start if it cannot write its log files, so a read-only home gets a temporary log folder."""

import os
import tempfile
from contextlib import suppress


def ensure_log_folder() -> None:
    """Before `rclpy.init`: log to a temporary folder if the default one is unwritable. ROS_LOG_DIR is left alone."""
    if os.environ.get("ROS_LOG_DIR"):
        return
    folder = os.path.expanduser(os.path.join(os.environ.get("ROS_HOME") or "~/.ros", "log"))
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    if not os.access(folder, os.W_OK):
        os.environ["ROS_LOG_DIR"] = tempfile.mkdtemp(prefix="position3d-log-")
