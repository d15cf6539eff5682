"""The grounding node, and optionally RViz and a generated camera."""

import os

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

CONFIG = os.path.join(get_package_share_directory("position3d_ros"), "config")
ARGUMENTS = {
    "points": ("points", "The PointCloud2 topic."),
    "model": ("", "A model's name or a training run's folder. Empty: as in params_file."),
    "device": ("", "auto, cpu, cuda or cuda:N. Empty: as in params_file."),
    "params_file": (os.path.join(CONFIG, "grounding.yaml"), "The node's parameters."),
    "namespace": ("", "The namespace of the node, its service and its topics."),
    "use_sim_time": ("", "true to follow /clock, for a simulator or a bag. Empty: as in params_file."),
    "rviz": ("false", "Also start RViz."),
    "fixed_frame": ("base_link", "RViz's fixed frame."),
    "demo": ("false", "Also publish a generated tabletop on the points topic."),
}


def nodes(context):
    def given(name):
        return LaunchConfiguration(name).perform(context)

    params_file = os.path.expanduser(given("params_file"))
    if not os.path.isfile(params_file):  # launch would only warn, and go on with the defaults
        raise FileNotFoundError(f"params_file {params_file} does not exist")
    clock = {"use_sim_time": IfCondition(given("use_sim_time")).evaluate(context)} if given("use_sim_time") else {}
    choices = {name: ParameterValue(given(name), value_type=str) for name in ("model", "device") if given(name)}
    common = {"namespace": given("namespace"), "remappings": [("points", given("points"))], "output": "screen"}
    return [
        Node(
            package="position3d_ros",
            executable="grounding_node",
            parameters=[params_file, clock | choices],
            on_exit=Shutdown(),
            **common,
        ),
        Node(
            package="position3d_ros",
            executable="demo_camera",
            parameters=[clock],
            condition=IfCondition(given("demo")),
            **common,
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", os.path.join(CONFIG, "grounding.rviz"), "-f", given("fixed_frame")],
            parameters=[clock],
            condition=IfCondition(given("rviz")),
            **common,
        ),
    ]


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
