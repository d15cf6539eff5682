import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import setuptools
import yaml
from PIL import Image

import position3d_ros
from position3d_ros.ros import dds_profile
from position3d_ros.ros.node.parameters import Parameters

ROOT = Path(__file__).parents[2]


def test_the_versions_agree():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == position3d_ros.__version__


def test_the_config_and_the_manual_give_the_nodes_defaults():
    defaults = dict(Parameters())
    assert yaml.safe_load((ROOT / "config/grounding.yaml").read_text())["/**"]["ros__parameters"] == defaults
    manual = (ROOT / "docs/ros.md").read_text()
    assert [name for name, value in defaults.items() if f"| `{name}` | `{json.dumps(value)}` |" not in manual] == []


@pytest.mark.parametrize("preset", sorted((ROOT / "config/presets").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_preset_holds_valid_parameters(preset):
    values = yaml.safe_load(preset.read_text())["/**"]["ros__parameters"]
    assert values.keys() <= {*Parameters.model_fields, "use_sim_time"}
    assert len(Parameters(**values).cameras) == 1


@pytest.fixture
def profile_for(monkeypatch):
    """Gives the profile's XML for an environment, with so many MiB of shared memory free."""

    def choose(free=4096, **environment):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free << 20))
        chosen = dds_profile.profile_variables(ROOT / "config", environment)
        assert not chosen or chosen["FASTRTPS_DEFAULT_PROFILES_FILE"] == chosen["FASTDDS_DEFAULT_PROFILES_FILE"]
        return ElementTree.parse(chosen["FASTRTPS_DEFAULT_PROFILES_FILE"]) if chosen else None

    return choose


@pytest.mark.parametrize(
    ("environment", "transports"),
    [
        ({"ROS_DISTRO": "humble"}, ["SHM", "UDPv4"]),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "0"}, ["SHM", "UDPv4"]),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "1"}, ["SHM"]),
        ({"ROS_DISTRO": "kilted"}, ["SHM", "UDPv4"]),
    ],
)
def test_the_dds_profile_opens_no_way_out_of_localhost(profile_for, environment, transports):
    profile = profile_for(**environment)
    assert [kind.text for kind in profile.iterfind(".//{*}type")] == transports
    assert profile.findtext(".//{*}segment_size") == str(128 << 20)


def test_the_dds_profile_yields_to_the_users_and_to_a_small_shared_memory(profile_for, tmp_path, monkeypatch):
    for name in ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS"):
        assert profile_for(**{name: "own"}) is None
    assert profile_for(free=64) is None
    monkeypatch.chdir(tmp_path)
    (tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert profile_for() is None


def setup_arguments(monkeypatch, release):
    given = {}
    monkeypatch.setattr(setuptools, "__version__", release)
    monkeypatch.setattr(setuptools, "setup", given.update)
    runpy.run_path(str(ROOT / "setup.py"))
    return given


def test_ubuntu_22s_setuptools_is_handed_the_whole_package(monkeypatch):
    given = setup_arguments(monkeypatch, "59.6.0")
    assert (given["name"], given["version"]) == ("position3d_ros", position3d_ros.__version__)
    assert "torch>=2.6" in given["install_requires"] and "viser>=1.1" in given["extras_require"]["view"]
    assert given["entry_points"] == {"console_scripts": ["position3d = position3d_ros.cli.main:main"]}
    assert {"position3d_ros", "position3d_ros.models.open"} <= set(given["packages"])
    assert "weights/*/*" in given["package_data"]["position3d_ros"]


def test_a_later_setuptools_reads_pyproject_or_names_the_fix(monkeypatch):
    assert setup_arguments(monkeypatch, "77.0.3") == {}
    with pytest.raises(SystemExit, match="pip install --upgrade pip"):
        setup_arguments(monkeypatch, "68.1.2")


def test_the_set_up_is_not_marked_done_when_pip_installs_nothing(tmp_path):
    stand_ins = {
        "dpkg-query": "echo install ok installed",
        "uname": "echo x86_64",
        "sed": "",
        # It makes a virtual environment whose Python always succeeds.
        "python3": '[ "$1" = -c ] || { mkdir -p "$3/bin" && ln -s "$(dirname "$0")/sed" "$3/bin/python"; }',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "POSITION3D_HOME": str(tmp_path)}
    done = subprocess.run([ROOT / "scripts/setup"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "does not work" in done.stderr
    assert not list(tmp_path.glob("*/installed"))


def test_the_set_up_refuses_a_python_that_the_ros_wheels_lack(tmp_path):
    newest = (ROOT / ".python-version").read_text().strip()
    stand_ins = {"dpkg-query": "echo install ok installed", "uname": "echo x86_64"}
    for name, script in (stand_ins | dict.fromkeys(["python3", f"python{newest}"], "exit 1")).items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "POSITION3D_HOME": str(tmp_path)}
    done = subprocess.run([ROOT / "scripts/setup"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and f"need Python {newest} or older" in done.stderr


def test_rviz_shows_the_nodes_topics():
    displays = yaml.safe_load((ROOT / "config/grounding.rviz").read_text())["Visualization Manager"]["Displays"]
    topics = {
        display["Topic"]["Value"]: display["Topic"]["Durability Policy"] for display in displays if display["Enabled"]
    }
    assert topics == {
        "points": "Volatile",
        "grounding_node/object_cloud": "Transient Local",
        "grounding_node/markers": "Transient Local",
    }


def test_the_demo_answers_and_saves_a_picture(tmp_path):
    command = [sys.executable, "-m", "position3d_ros.ros.tools.demo", tmp_path]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout
    assert (printed.count(" FOUND"), printed.count(" NOT_FOUND")) == (4, 2)
    assert Image.open(tmp_path / "answers.png").width > 1000
