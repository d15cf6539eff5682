import pytest
from robot import Robot

from position3d_ros.data.samples import Tabletop
from position3d_ros.ros.node.parameters import Parameters
from position3d_ros.ros.tools.harness import grounding_node


@pytest.fixture(scope="package")
def running():
    with grounding_node("main") as process, Robot("main") as robot:
        yield robot
        assert process.poll() is None


@pytest.fixture
def robot(running):
    """The one node that most tests share, with its default parameters."""
    running.start_camera()
    for heard in (running.centroids, running.destinations, running.clouds, running.markers):
        heard.clear()
    yield running
    running.stream([])
    assert not running.set(**{name: value for name, value in Parameters() if name != "autostart"})


@pytest.fixture
def table():
    """With a red mug, a bowl and a banana."""
    table = Tabletop()
    table.things = {name: table.things[name] for name in ("red mug", "blue bowl", "yellow banana")}
    return table
