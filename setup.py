"""pip installs the library from pyproject.toml; colcon builds the ROS package from CMakeLists.txt.

Ubuntu 22.04's pip builds with the system's setuptools 59, whatever pyproject.toml requires. That release does not read
pyproject.toml, and would install an empty package named UNKNOWN, so this file hands it the same metadata.
"""

import contextlib
import sys
from importlib import import_module
from pathlib import Path
from runpy import run_path
from typing import Any, NoReturn

import setuptools

ROOT = Path(__file__).resolve().parent
READS_PYPROJECT, READS_LICENSE = 61, 77  # the first releases of setuptools that do so


def refuse() -> NoReturn:
    sys.exit(
        f"position3d_ros cannot be built with setuptools {setuptools.__version__}, which this pip has chosen. "
        "Run `python3 -m pip install --upgrade pip`, and install it again."
    )


def read_pyproject() -> dict[str, Any]:
    """Python 3.10 has no TOML reader, and Ubuntu's pip may hide the one that pyproject.toml requires."""
    for reader in ("tomllib", "tomli", "pip._vendor.tomli"):
        with contextlib.suppress(ImportError):
            return import_module(reader).loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    refuse()


def metadata() -> dict[str, Any]:
    """Return what pyproject.toml declares, as arguments of `setup`."""
    declared = read_pyproject()
    project, tool = declared["project"], declared["tool"]["setuptools"]
    return {
        "name": project["name"],
        "version": run_path(str(ROOT / "position3d_ros/__init__.py"), {"__path__": []})["__version__"],
        "description": project["description"],
        "license": project["license"],
        "python_requires": project["requires-python"],
        "install_requires": project["dependencies"],
        "extras_require": project["optional-dependencies"],
        "entry_points": {"console_scripts": [f"{name} = {target}" for name, target in project["scripts"].items()]},
        "packages": setuptools.find_namespace_packages(str(ROOT), **tool["packages"]["find"]),
        "package_data": tool["package-data"],
    }


release = int(setuptools.__version__.split(".")[0])
if READS_PYPROJECT <= release < READS_LICENSE:
    refuse()
setuptools.setup(**(metadata() if release < READS_PYPROJECT else {}))
