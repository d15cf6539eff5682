"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml

from position3d_ros import PointCloud, PosedFrame
from position3d_ros.cli.main import parser
from position3d_ros.data.samples import Tabletop
from position3d_ros.ros.node.parameters import Parameters

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def test_the_python_examples_run(tmp_path, monkeypatch):
    shots = [Tabletop().photograph((0, y, 0.5), width=320) for y in (0, 0.1)]
    frames = [PosedFrame.from_cloud(PointCloud(shot.xyz, shot.rgb), shot.pose) for shot in shots]
    xyz, rgb = frames[0].points(3)
    header = f"FIELDS x y z r g b\nSIZE 4 4 4 1 1 1\nTYPE F F F U U U\nPOINTS {len(xyz)}\nDATA ascii"
    np.savetxt(tmp_path / "table.pcd", np.hstack([xyz, rgb]), "%g", header=header, comments="")
    monkeypatch.chdir(tmp_path)
    names = {"recording": [(i, f.rgb, f.depth, f.intrinsics, f.pose) for i, f in enumerate(frames)]}
    for block in blocks("python"):
        exec(block, names)
    assert np.allclose(names["mug"].centroid[:2], [0.58, 0.2], atol=0.03)


def test_the_commands_and_parameter_files_are_valid():
    lines = [line for block in blocks("bash") for line in block.replace("\\\n", "").splitlines()]
    commands = [
        shlex.split(line.partition("position3d ")[2], comments=True)
        for line in lines
        if re.match("(scripts/run )?position3d ", line)
    ]
    assert len({parser().parse_args(command).command for command in commands}) >= 5
    assert all(Parameters(**yaml.safe_load(block)["/**"]["ros__parameters"]).cameras for block in blocks("yaml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if heading:
            titles = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], heading
