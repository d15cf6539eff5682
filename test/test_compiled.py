"""Compiled loops refuse arrays of the wrong shape, and their cache can never stop a program."""

import inspect
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import position3d_ros
from position3d_ros.geometry.neighbours import nearest, normals
from position3d_ros.geometry.visibility import visibility_of
from position3d_ros.geometry.voxels import group_sum

ROOT = Path(position3d_ros.__file__).parent
LOOP = """
import numpy as np
from position3d_ros.compiled import kernel

@kernel("values: N")
def total(values):
    return values[0] + values[1]

print(total(np.ones(2)))
"""


def test_every_loop_states_the_shape_of_each_of_its_arrays():
    sources = {path: path.read_text() for path in ROOT.rglob("*.py") if path.name != "compiled.py"}
    assert [path for path, text in sources.items() if "njit" in text] == []
    names = [
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts) for path in sources if "@kernel(" in sources[path]
    ]
    kernels = {value for name in names for value in vars(import_module(name)).values() if hasattr(value, "shapes")}
    assert len(kernels) > 20
    for loop in kernels:
        arrays = {name for name, own in inspect.signature(loop).parameters.items() if own.annotation is np.ndarray}
        assert arrays <= loop.shapes.keys(), loop.__name__


@pytest.mark.parametrize(
    "call",
    [
        lambda: nearest(np.random.default_rng(0).random((50, 2)), 4),
        lambda: group_sum(np.ones((5, 2)), np.zeros(4, int), 1),
        lambda: visibility_of(np.ones((5, 3)), np.ones((5, 3)), np.eye(3, 4), np.ones((4, 4)), np.ones((2, 4, 3))),
    ],
    ids=["two columns", "too few groups", "a smaller picture"],
)
def test_other_shapes_are_refused(call):
    with pytest.raises(ValueError, match="has shape"):
        call()


def test_the_tests_run_with_bounds_checks():
    with pytest.raises(IndexError):
        normals(np.ones((4, 3)), np.full((4, 2), 4))


def run_loop(folder, **variables):
    (folder / "loop.py").write_text(LOOP)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    return subprocess.check_output([sys.executable, folder / "loop.py"], env=environment, text=True).strip()


def test_an_emptied_cache_is_filled_again(tmp_path):
    assert run_loop(tmp_path) == "2.0"
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(b"")
        assert run_loop(tmp_path) == "2.0"
        assert file.stat().st_size


@pytest.mark.parametrize("shared", [False, True], ids=["a private folder", "one that others can write to"])
def test_without_a_writable_home_the_cache_is_temporary(tmp_path, shared):
    blocked, cache = tmp_path / "__pycache__", tmp_path / f"position3d-numba-{os.getuid()}"
    blocked.touch()  # not even root can make a folder in a file
    if shared:
        cache.mkdir()
        cache.chmod(0o777)
    assert run_loop(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), TMPDIR=str(tmp_path)) == "2.0"
    assert any(cache.rglob("*.nbi")) != shared
