"""The commands take replies, give destinations and list objects."""

import json

import numpy as np
import pytest

from position3d_ros import PointCloud
from position3d_ros.cli.main import main
from position3d_ros.data.samples import generated_tabletop


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("dialogue") / "table.ply"
    generated_tabletop(width=320).cloud.write(path)
    return path


@pytest.fixture
def position3d(grounder, without_images, table, capsys, monkeypatch, tmp_path):
    """This runs a command on the table with the model that is loaded already, and returns its two outputs."""
    monkeypatch.setattr("position3d_ros.grounder.Grounder", lambda *_: grounder)
    monkeypatch.chdir(tmp_path)

    def run(command, *arguments):
        assert main([command, str(table), *arguments]) == 0
        return capsys.readouterr()

    return run


def test_each_reply_gets_a_line_of_json_and_the_last_is_saved(position3d):
    replies = ["--then", "the left one", "--then", "put it in the bowl"]
    out, _ = position3d("ground", "the mug", *replies, "--json", "--out", "a.ply")
    asked, chosen, placed = map(json.loads, out.splitlines())
    assert (asked["status"], asked["destination"], chosen["question"]) == ("AMBIGUOUS", None, "")
    assert all(
        found["description"] and found["description"] in asked["question"] for found in asked["alternatives"][:2]
    )
    assert np.allclose(chosen["objects"][0]["centroid"][:2], [0.58, 0.2], atol=0.03)
    assert placed["objects"][0]["id"] == chosen["objects"][0]["id"]
    assert (placed["destination"]["status"], placed["destination"]["relation"]) == ("FOUND", "in")
    assert np.allclose(placed["destination"]["position"][:2], [0.6, 0], atol=0.04)
    assert len(PointCloud.read("a.ply")) == placed["objects"][0]["points"]


def test_the_text_gives_the_question_and_the_destination(position3d):
    out, _ = position3d("ground", "put the banana next to the mug", "--then", "the red one")
    asked, replied = out.split("> the red one\n")
    assert "destination (beside) AMBIGUOUS" in asked and "\nquestion: " in asked and ': "the ' in asked
    assert "destination (beside) FOUND" in replied and "a free spot is at (" in replied and "question" not in replied


def test_what_is_no_request_has_nothing_to_explain(position3d, tmp_path):
    out, err = position3d("ground", "the white mug is hot don't touch it", "--explain", "--picture", "a.png")
    assert out.startswith("NOT_FOUND") and "nothing to explain" in err
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


def test_list_labels_each_object(position3d):
    out, _ = position3d("list", "--labels", "mug", "bowl", "banana", "bottle", "ball", "--json")
    objects = json.loads(out)["objects"]
    assert sorted(found["label"] for found in objects) == ["ball", "banana", "bottle", "bowl", "mug", "mug"]
    assert len({found["description"] for found in objects if found["label"] == "mug"} - {""}) == 2
    assert ": banana, " in position3d("list").out
