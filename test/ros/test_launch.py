import array
import contextlib
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from rcl_interfaces.srv import GetParameters
from robot import Robot, xyz
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from position3d_ros import PointCloud, PosedFrame
from position3d_ros.geometry.poses import moved
from position3d_ros.ros.messages import cloud_message
from position3d_ros.ros.tools.harness import LATCHED, PATIENCE, Harness

launch_pytest = pytest.importorskip("launch_pytest", reason="needs launch_pytest, from a system install of ROS 2")
LAUNCH_FILE = Path(get_package_share_directory("position3d_ros")) / "launch" / "grounding.launch.py"
REALSENSE, ZED = "/camera/camera", "/zed/zed_node"
REALSENSE_DEPTH, ZED_DEPTH = f"{REALSENSE}/aligned_depth_to_color/image_raw", f"{ZED}/depth/depth_registered"


@launch_pytest.fixture
def description(tmp_path):
    from launch.actions import IncludeLaunchDescription
    from launch.launch_description_sources import PythonLaunchDescriptionSource

    from launch import LaunchDescription

    (tmp_path / "params.yaml").write_text("/**:\n  ros__parameters:\n    max_characters: 40\n    device: nonesuch\n")
    arguments = {
        "namespace": "arm",
        "preset": "realsense, zed",
        "points": "/camera/cloud",
        "device": "cpu",
        "demo": "true",
        "use_sim_time": "false",
    }
    arguments["params_file"] = str(tmp_path / "params.yaml")
    included = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(LAUNCH_FILE)), launch_arguments=arguments.items()
    )
    return LaunchDescription([included, launch_pytest.actions.ReadyToTest()])


@launch_pytest.fixture
def wrist():
    from launch.actions import IncludeLaunchDescription
    from launch.launch_description_sources import PythonLaunchDescriptionSource

    from launch import LaunchDescription

    arguments = {"namespace": "wrist", "preset": "realsense,wrist", "world_frame": "odom", "autostart": "false"}
    included = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(LAUNCH_FILE)), launch_arguments=arguments.items()
    )
    return LaunchDescription([included, launch_pytest.actions.ReadyToTest()])


@pytest.mark.launch(fixture=wrist)
def test_presets_combine_and_arguments_go_before_them():
    with Robot("wrist") as robot:
        values = robot.call(GetParameters, "get_parameters", names=["fuse", "world_frame", "viewpoint_frame"]).values
        assert [value.string_value or value.bool_value for value in values] == [True, "odom", "base_link"]
        assert robot.node.count_subscribers("/camera/camera/aligned_depth_to_color/camera_info") == 1


@pytest.mark.launch(fixture=description)
def test_the_launch_file_serves_its_demo():
    with Robot("arm") as robot:
        assert robot.ask("the mug left of the bowl", not_before=robot.stamp()).success
        assert robot.node.count_subscribers("/camera/cloud") == 1
        assert "limit of 40" in robot.ask("mug " * 11).message


@contextlib.contextmanager
def ros2_launch(*arguments, **environment):
    """The real command, in a process group of its own, as a terminal would start it."""
    command = ["ros2", "launch", "position3d_ros", "grounding.launch.py", "device:=cpu", *arguments]
    with subprocess.Popen(command, env=os.environ | environment, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            process.wait(PATIENCE)


def left_running(launch):
    """The processes of its group."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
            if os.getpgid(process.pid) == launch.pid and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def node_of(launch):
    (node,) = [child for child in left_running(launch) if any("/grounding_node" in word for word in child.cmdline())]
    return node


def test_ctrl_c_exits_with_0_and_the_node_had_the_dds_profile():
    with ros2_launch("namespace:=calm", "autostart:=false") as launch, Harness("calm", launch):
        profile = node_of(launch).environ()["FASTRTPS_DEFAULT_PROFILES_FILE"]
    assert Path(profile).parent == LAUNCH_FILE.parents[1] / "config"
    assert launch.returncode == 0 and not left_running(launch)


def test_a_killed_node_fails_the_launch_and_the_users_dds_profile_stays(tmp_path):
    own = tmp_path / "own.xml"
    own.write_text('<profiles xmlns="http://www.eprosima.com"/>')
    arguments = "namespace:=killed", "autostart:=false", "demo:=true"
    with ros2_launch(*arguments, FASTRTPS_DEFAULT_PROFILES_FILE=str(own)) as launch, Harness("killed", launch):
        assert node_of(launch).environ()["FASTRTPS_DEFAULT_PROFILES_FILE"] == str(own)
        node_of(launch).kill()
        assert launch.wait(PATIENCE) == 1 and not left_running(launch)


@pytest.mark.parametrize("argument", ["model:=nonesuch", "demo:=perhaps", "rviz:=true"])
def test_a_launch_that_cannot_start_fails_and_leaves_nothing_running(argument, capfd):
    name, _, value = argument.partition(":=")
    if name == "rviz" and "rviz2" in get_packages_with_prefixes():
        pytest.skip("needs a ROS 2 install without rviz2")
    with ros2_launch(argument) as launch:
        assert launch.wait(PATIENCE) == 1 and not left_running(launch)
    assert ("rviz2 is not installed" if name == "rviz" else value) in "".join(capfd.readouterr())


def test_the_cameras_of_several_presets_add_up():
    arguments = "namespace:=two", "preset:=realsense,zed,wrist", "autostart:=false"
    with ros2_launch(*arguments) as launch, Harness("two", launch) as robot:
        assert [robot.node.count_subscribers(topic) for topic in (REALSENSE_DEPTH, ZED_DEPTH)] == [1, 1]


def images(shot, depth_topic, colour_topic):
    """The messages of a driver that publishes images, by topic."""
    height, width = shot.xyz.shape[:2]
    size = {"header": Header(frame_id="camera_optical_frame"), "height": height, "width": width}
    depth, colour = (array.array("B", data.tobytes()) for data in (shot.xyz[..., 2].astype("<f4"), shot.rgb))
    k = PosedFrame.from_cloud(PointCloud(shot.xyz, shot.rgb), np.eye(4)).intrinsics
    return {
        depth_topic: Image(encoding="32FC1", step=4 * width, data=depth, **size),
        colour_topic: Image(encoding="rgb8", step=3 * width, data=colour, **size),
        f"{depth_topic.rpartition('/')[0]}/camera_info": CameraInfo(k=k.ravel(), p=np.c_[k, [0, 0, 0]].ravel(), **size),
    }


def cloud(shot, points, frame):
    return cloud_message(PointCloud(points, shot.rgb), Header(frame_id=frame))


TO_BODY = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], np.float32)  # from z forward to x forward
DRIVERS = {
    "realsense": lambda shot: images(shot, REALSENSE_DEPTH, f"{REALSENSE}/color/image_raw"),
    "realsense D405": lambda shot: images(shot, REALSENSE_DEPTH, f"{REALSENSE}/color/image_rect_raw"),
    "zed 5.0": lambda shot: images(shot, ZED_DEPTH, f"{ZED}/rgb/image_rect_color"),
    "zed 5.1": lambda shot: images(shot, ZED_DEPTH, f"{ZED}/rgb/color/rect/image"),
    "orbbec": lambda shot: {"/camera/depth_registered/points": cloud(shot, shot.xyz, "camera_color_optical_frame")},
    "gazebo optical": lambda shot: {"/rgbd_camera/points": cloud(shot, shot.xyz @ TO_BODY.T, "camera_optical_frame")},
    "gazebo link": lambda shot: {"/rgbd_camera/points": cloud(shot, shot.xyz @ TO_BODY.T, "camera_link")},
    "rtabmap": lambda shot: {"/rtabmap/cloud_map": cloud(shot, moved(shot.xyz, shot.pose), "map")},
    "rtabmap without a namespace": lambda shot: {"/cloud_map": cloud(shot, moved(shot.xyz, shot.pose), "map")},
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_each_preset_finds_the_banana_in_what_its_driver_publishes(driver, table):
    from geometry_msgs.msg import TransformStamped
    from scipy.spatial.transform import Rotation
    from tf2_ros import StaticTransformBroadcaster

    def link(child, pose):
        message = TransformStamped(header=Header(frame_id="base_link"), child_frame_id=child)
        t, q = message.transform.translation, message.transform.rotation
        t.x, t.y, t.z = pose[:3, 3].tolist()
        q.x, q.y, q.z, q.w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
        return message

    def publish():
        stamp = robot.stamp()
        for topic, message in messages.items():
            message.header.stamp = stamp
            publishers[topic].publish(message)

    shot, preset = table.photograph(width=320), driver.split()[0]
    messages, body = DRIVERS[driver](shot), shot.pose.copy()
    body[:3, :3] = body[:3, :3] @ TO_BODY.T
    poses = {"camera_optical_frame": shot.pose, "camera_color_optical_frame": shot.pose, "camera_link": body}
    with (
        ros2_launch("namespace:=preset", f"preset:={preset}", "use_sim_time:=false") as launch,
        Harness("preset", launch) as robot,
    ):
        links = [link(child, pose) for child, pose in (poses | {"map": np.eye(4)}).items()]
        StaticTransformBroadcaster(robot.node).sendTransform(links)
        qos = LATCHED if preset == "rtabmap" else 1
        publishers = {topic: robot.node.create_publisher(type(own), topic, qos) for topic, own in messages.items()}
        robot.until(lambda: all(publisher.get_subscription_count() for publisher in publishers.values()))
        robot.node.create_timer(0.2, publish)
        robot.pause(2)
        response = robot.ask("the banana", target_frame="base_link", not_before=robot.stamp())
    assert response.success, response.message
    assert np.allclose(xyz(response.objects[0].centroid), [0.42, -0.02, 0.03], atol=0.03)
