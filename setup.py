"""pip installs the library from pyproject.toml; colcon builds the ROS package from CMakeLists.txt."""

from setuptools import setup

setup()
