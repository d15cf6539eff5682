import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from support import rngs

from position3d_ros import DataError
from position3d_ros.data import dataset
from position3d_ros.data.generator.assets import read_assets, write_assets
from position3d_ros.data.generator.generate import generate
from position3d_ros.data.generator.rooms.kinds import KINDS, make_piece
from position3d_ros.data.generator.rooms.plan import Plan
from position3d_ros.data.generator.shapes import cuboid

CATALOGUE = (
    "name#1=Chair\r\nmodel#1=/maker/chair/chair.obj\r\nwidth#1=45\r\ndepth#1=50\r\nheight#1=90\r\n"
    "dropOnTopElevation#1=45\r\nname#2=Bus\r\nmodel#2=/maker/bus.obj\r\nwidth#2=250\r\ndepth#2=1200\r\nheight#2=300\r\n"
)


@pytest.fixture
def library(tmp_path):
    """A red seat with a blue back. As in Sweet Home 3D, y is up and the front faces +z."""
    lines, first = ["mtllib chair.mtl"], 1
    for material, mesh in (("red", cuboid([4, 4, 4])), ("blue", cuboid([4, 4, 0.4]).moved([0, 4, 0]))):
        lines += [f"g {material}", f"usemtl {material}", *(f"v {x} {y} {z}" for x, y, z in mesh.vertices)]
        lines += ["f {} {} {}".format(*face[:3] + first) for face in mesh.faces]
        first += len(mesh.vertices)
    with zipfile.ZipFile(tmp_path / "Maker.sh3f", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", CATALOGUE)
        archive.writestr("maker/chair/chair.obj", "\n".join(lines) + "\n")
        archive.writestr("maker/chair/chair.mtl", "newmtl red\nKd 1 0 0\nnewmtl blue\nKd 0 0 1\n")
    return tmp_path


def test_a_model_stands_upright_at_its_size_in_its_colours(library):
    write_assets(library, library / "assets.npz")
    (chair,) = read_assets(library / "assets.npz")
    assert (chair.name, chair.top, chair.colours.tolist()) == ("chair", 0.5, [[255, 0, 0], [0, 0, 255]])
    assert np.allclose(chair.mesh.size, [0.45, 0.5, 0.9])
    back = chair.mesh.vertices[chair.mesh.faces[chair.mesh.faces[:, 3] == 1, :3]]
    assert back[..., 1].min() > 0.15
    assert back[..., 2].min() > 0.4
    pieces = [make_piece(np.random.default_rng(seed), (chair,), "chair") for seed in range(40)]
    assert 0 < sum(piece.body.mesh.faces is chair.mesh.faces for piece in pieces) < 40


def test_a_data_set_remembers_its_furniture(library):
    generate(library / "data", 1, seed=0, rooms=1, furniture=library)
    assert dataset.scene_names(library / "data") == ["room000000", "scene000000"]
    assert dataset.read_scene(library / "data", "room000000").sentences
    with pytest.raises(DataError, match="other settings"):
        generate(library / "data", 1, seed=0, rooms=1)


def test_missing_and_broken_libraries_are_named(tmp_path):
    with pytest.raises(DataError, match="apt install sweethome3d-furniture"):
        generate(tmp_path / "data", 1, seed=0, furniture=tmp_path)
    (tmp_path / "Broken.sh3f").write_text("no archive")
    with pytest.raises(DataError, match=r"Broken\.sh3f"):
        generate(tmp_path / "data", 1, seed=0, furniture=tmp_path)


@settings(max_examples=3)
@given(rngs)
def test_every_kind_is_built_at_about_its_size(rng):
    for name in (name for name, kind in KINDS.items() if kind.build):
        piece = make_piece(rng, (), name)
        assert np.allclose(piece.body.mesh.size[:2], piece.size[:2], rtol=0.35, atol=0.15), name


@settings(max_examples=8)
@given(rngs)
def test_furniture_stays_in_the_room_and_on_what_carries_it(rng):
    plan = Plan(rng, ())
    for body in (body for body in plan.bodies if body.role == "object"):
        assert (body.position > -0.31).all()
        assert (body.position < plan.size + 0.31).all()
        carrier = plan.bodies[body.rests_on]
        if carrier.role == "object":
            corners = carrier.placed().vertices
            assert (corners.min(0) - 0.1 < body.position).all()
            assert (body.position < corners.max(0) + 0.1).all()
