import pytest
from hypothesis import settings

from position3d_ros.ros.isolation import isolate

isolate()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def grounder():
    from position3d_ros import Grounder

    return Grounder(device="cpu")


@pytest.fixture(scope="session")
def tabletop():
    from position3d_ros.data.samples import generated_tabletop

    return generated_tabletop()


@pytest.fixture(scope="session")
def scene(grounder, tabletop):
    return grounder.encode(tabletop.cloud)


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    from position3d_ros.data.generator.generate import generate

    folder = tmp_path_factory.mktemp("generated")
    generate(folder, scenes=3, seed=77)
    return folder
