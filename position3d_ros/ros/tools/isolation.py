"""The demo and the tests must not reach a robot on the network, so they are confined to loopback."""

import os
import random

_ROUTES_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "CYCLONEDDS_URI",
)


def isolate() -> None:
    """Before `rclpy.init`: confine this process and its children to loopback, on a domain other than the user's."""
    for name in _ROUTES_OUT:
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":  # it knows only the older switch
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    domains = [str(domain) for domain in range(60, 100) if str(domain) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = random.SystemRandom().choice(domains)
