import ast
import subprocess
import sys
from graphlib import TopologicalSorter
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
    "dialogue",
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


def imported_names(node):
    """The dotted names that are imported at run time, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from imported_names(child)


def test_no_modules_import_each_other_in_a_circle():
    modules = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.rglob("*.py")
    }
    graph = {
        module: {
            name if name in modules else name.rpartition(".")[0] for name in imported_names(ast.parse(path.read_text()))
        }
        for module, path in modules.items()
    }
    assert "position3d_ros.cloud.io.bags" in graph["position3d_ros.cloud.point_cloud"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the circle


def test_the_node_imports_none_of_the_tools():
    names = {
        name for path in (ROOT / "ros" / "node").rglob("*.py") for name in imported_names(ast.parse(path.read_text()))
    }
    assert names and not [name for name in names if name.startswith("position3d_ros.ros.tools")]
