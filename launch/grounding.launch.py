"""The grounding node, and optionally RViz and a generated camera."""

import os
from pathlib import Path

import yaml
from ament_index_python.packages import PackageNotFoundError, get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, SubstitutionFailure
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import ExecutableInPackage

from launch import LaunchDescription
from position3d_ros.ros.dds_profile import profile_variables

CONFIG = Path(get_package_share_directory("position3d_ros")) / "config"
PRESETS = {path.stem: path for path in sorted((CONFIG / "presets").glob("*.yaml"))}
# The cloud that RViz shows for a preset whose node reads images.
SHOWN_CLOUDS = {"zed": "/zed/zed_node/point_cloud/cloud_registered"}
TEXTS, FLAGS = ("model", "device", "world_frame", "viewpoint_frame"), ("fuse", "autostart", "use_sim_time")
ARGUMENTS = {
    "preset": ("", f"Any of {', '.join(PRESETS)}, with commas between."),
    "points": ("", "The PointCloud2 topic. Empty: the preset's, or `points`."),
    "params_file": ("", "The node's parameters, which go before the presets'."),
    **dict.fromkeys(TEXTS + FLAGS, ("", "The parameter of this name, which goes before the files'.")),
    "namespace": ("", "The namespace of the node, its service and its topics."),
    "rviz": ("false", "Also start RViz."),
    "fixed_frame": ("base_link", "RViz's fixed frame."),
    "demo": ("false", "Also publish a generated tabletop on the points topic."),
}


def combine(presets):
    """Return the presets' parameters. Their cameras add up, and otherwise a later preset overrides an earlier one."""
    if unknown := set(presets) - set(PRESETS):
        raise ValueError(f"there is no preset {min(unknown)!r}, only {', '.join(PRESETS)}")
    combined = {}
    for preset in dict.fromkeys(presets):
        for name, value in yaml.safe_load(PRESETS[preset].read_bytes())["/**"]["ros__parameters"].items():
            combined[name] = combined.get(name, []) + value if name.endswith("_topics") else value
    return combined


def require_rviz(context):
    try:
        ExecutableInPackage(executable="rviz2", package="rviz2").perform(context)
    except (PackageNotFoundError, SubstitutionFailure) as error:
        raise FileNotFoundError("rviz2 is not installed: install it, or leave out rviz:=true") from error


def end_with_the_node(event, context):
    """Launch exits with 0 whatever became of its processes, unless an exception stops it."""
    if context.is_shutdown:
        return None
    if event.returncode != 0:
        raise RuntimeError(f"grounding_node died with exit code {event.returncode}")
    return Shutdown(reason="grounding_node has stopped")


def nodes(context):
    """Check every argument before anything starts, because a later error would leave the node running alone."""

    def given(name):
        return LaunchConfiguration(name).perform(context)

    def flag(name):
        return IfCondition(given(name)).evaluate(context)

    presets = [name.strip() for name in given("preset").split(",") if name.strip()]
    preset, rviz, demo = combine(presets), flag("rviz"), flag("demo")
    if rviz:
        require_rviz(context)
    files = [Path(given("params_file")).expanduser()] if given("params_file") else []
    if files and not files[0].is_file():  # launch would only warn, and go on with the defaults
        raise FileNotFoundError(f"params_file {files[0]} does not exist")
    choices = {name: ParameterValue(given(name), value_type=str) for name in TEXTS if given(name)}
    choices |= {name: flag(name) for name in FLAGS if given(name)}
    clouds = preset.get("cloud_topics", []) + [SHOWN_CLOUDS[name] for name in presets if name in SHOWN_CLOUDS]
    points = given("points") or [*clouds, "points"][0].split("|")[0]
    if given("points") or demo:
        preset = {name: value for name, value in preset.items() if not name.endswith("_topics")}
    clock = {"use_sim_time": (preset | choices).get("use_sim_time", False)}
    common = {
        "namespace": given("namespace"),
        "remappings": [("points", points)],
        "additional_env": profile_variables(CONFIG, os.environ),
        "output": "screen",
    }
    started = [
        Node(
            package="position3d_ros",
            executable="grounding_node",
            parameters=[preset, *files, choices],
            on_exit=end_with_the_node,
            **common,
        )
    ]
    if demo:
        started.append(Node(package="position3d_ros", executable="demo_camera", parameters=[clock], **common))
    if rviz:
        arguments = ["-d", str(CONFIG / "grounding.rviz"), "-f", given("fixed_frame")]
        started.append(Node(package="rviz2", executable="rviz2", arguments=arguments, parameters=[clock], **common))
    return started


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
