import ast
import subprocess
import sys
from pathlib import Path

import pytest

import position3d_ros

ROOT = Path(position3d_ros.__file__).parent
LAYERS = [
    "errors",
    "limits",
    "compiled",
    "stopwatch",
    "calibration",
    "geometry",
    "cloud",
    "nn",
    "encoders",
    "segmentation",
    "appearance",
    "language",
    "models",
    "placement",
    "grounder",
    "tracking",
    "data",
    "evaluation",
    "training",
    "plots",
    "ros",
    "cli",
]
SOURCES = [path for path in sorted(ROOT.rglob("*.py")) if path != ROOT / "__init__.py"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield node.module.split(".")


def layer_of(path):
    return path.relative_to(ROOT).parts[0].removesuffix(".py")


def test_each_layer_imports_only_those_before_it():
    for path in SOURCES:
        for parts in imports(path):
            if parts[0] == "position3d_ros" and len(parts) > 1:
                used = "ros" if parts[1] in ("msg", "srv", "action") else parts[1]
                assert LAYERS.index(used) <= LAYERS.index(layer_of(path)), f"{path} imports {used}"


def test_only_the_ros_layer_imports_ros():
    for path in SOURCES:
        ros = [
            p
            for p in imports(path)
            if p[0] in ("rclpy", "tf2_ros") or p[0].endswith(("_msgs", "_interfaces")) or p[1:2] == ["ros"]
        ]
        assert layer_of(path) == "ros" or not ros, f"{path} imports {ros}"


@pytest.mark.parametrize("code", ["import position3d_ros.cli.ground", "from position3d_ros import PointCloud, Status"])
def test_light_uses_do_not_load_torch(code):
    subprocess.run([sys.executable, "-c", f"{code}; import sys; assert 'torch' not in sys.modules"], check=True)


def test_the_node_imports_none_of_the_tools():
    sources = [path for path in SOURCES if path.is_relative_to(ROOT / "ros" / "node")]
    assert sources
    for path in sources:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (package + alias.name for alias in node.names):
                    assert name.split(".")[:3] != ["position3d_ros", "ros", "tools"], f"{path} imports {name}"
