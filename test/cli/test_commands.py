import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from position3d_ros import PointCloud
from position3d_ros.cli.main import main
from position3d_ros.evaluation.sparse_timing import furnished_room
from position3d_ros.geometry.camera import look_at

FOCAL = 320 / np.tan(np.radians(29))


@pytest.fixture(scope="module")
def files(tabletop, tmp_path_factory):
    """The tabletop as a PLY file, as two images, and as a labelled folder of one frame."""
    folder = tmp_path_factory.mktemp("files")
    tabletop.cloud.write(folder / "table.ply")
    PointCloud(1000 * tabletop.cloud.xyz).write(folder / "millimetres.ply")
    forward = look_at(np.array([0.62, 0, -0.45]), np.array([0.0, 0, 1]))[2]
    depth = np.nan_to_num(1000 * (tabletop.cloud.xyz - tabletop.viewpoint) @ forward).round().astype(np.uint16)
    Image.fromarray(depth).save(folder / "depth.png")
    Image.fromarray(tabletop.cloud.rgb).save(folder / "color.png")
    instance = tabletop.masks["yellow banana"] + 2 * tabletop.masks["red mug"] - 1
    np.savez(
        folder / "frame.npz",
        rgb=tabletop.cloud.rgb,
        depth=depth,
        K=[[FOCAL, 0, 320], [0, FOCAL, 240], [0, 0, 1]],
        instance=instance,
    )
    rows = [("the banana", [0], "name"), ("the scissors", [], "absent"), (r"the $\oops{$ banana", [1], "mislabelled")]
    lines = [
        json.dumps({"scene": "frame", "text": text, "targets": targets, "kind": kind}) for text, targets, kind in rows
    ]
    (folder / "expressions.jsonl").write_text("\n".join(lines))
    return folder


def position3d(capsys, *arguments):
    code = main(list(map(str, arguments)))
    return code, *capsys.readouterr()


def test_ground_writes_json_a_picture_and_the_object(files, tabletop, tmp_path):
    command = [Path(sys.executable).with_name("position3d"), "ground", files / "table.ply", "the mug left of the bowl"]
    outputs = ["--json", "--picture", tmp_path / "a.png", "--out", tmp_path / "a.ply"]
    answer = json.loads(subprocess.run(command + outputs, check=True, stdout=subprocess.PIPE).stdout)
    (found,), saved = answer["objects"], PointCloud.read(tmp_path / "a.ply")
    assert answer["status"] == "FOUND"
    assert np.allclose(found["centroid"], tabletop.cloud.xyz[tabletop.masks["red mug"]].mean(0), atol=0.01)
    assert len(saved) == found["points"]
    assert np.allclose(saved.xyz.mean(0), found["centroid"], atol=1e-4)
    assert np.asarray(Image.open(tmp_path / "a.png")).std() > 10


def test_a_depth_image_and_an_absent_object(files, capsys, tmp_path):
    camera = ["--intrinsics", FOCAL, FOCAL, 320, 240, "--color", files / "color.png"]
    code, out, err = position3d(
        capsys, "ground", files / "depth.png", "the scissors", *camera, "--out", tmp_path / "a.ply"
    )
    assert (code, out.split(":")[0]) == (0, "NOT_FOUND")
    assert "was not written" in err
    assert not (tmp_path / "a.ply").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ground", "missing.pcd", "a mug"], "No such file"),
        (["ground", "millimetres.ply", "a mug"], "millimetres"),
        (["ground", "depth.png", "a mug"], "--intrinsics"),
        (["ground", "table.ply", "  "], "blank"),
        (["ground", "table.ply", "a mug", "--then", " "], "blank"),
        (["list", "table.ply", "--labels", "mug", " "], "blank"),
        (["list", "missing.pcd"], "No such file"),
        (["ground", "table.ply", "a" * 5000], "too long"),
        (["ground", "table.ply", "a mug", "--model", "nonesuch"], "unknown model"),
        (["ground", "table.ply", "a mug", "--out", "table.ply"], "also the input"),
        (["ground", "table.ply", "a mug", "--picture", "nowhere/a.png"], "does not exist"),
        (["evaluate", "nowhere"], "expressions.jsonl"),
        (["train", "--data", ".", "--out", "run"], "position3d generate"),
        (["generate", "."], "not empty"),
    ],
)
def test_bad_input_gets_one_line(files, capsys, monkeypatch, arguments, cause):
    monkeypatch.chdir(files)
    code, out, err = position3d(capsys, *arguments)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert cause in err


def test_evaluate_scores_each_form_and_draws_the_failures(files, geometric_run, capsys, tmp_path):
    pictures = ["--failures", tmp_path / "failures.png", "--trust", tmp_path / "trust.png"]
    _, out, _ = position3d(capsys, "evaluate", files, "--json", "--model", geometric_run, *pictures)
    forms = json.loads(out)["parts"]["all"]
    assert list(forms) == ["organised", "shuffled", "fused"]
    for form in forms.values():
        assert [round(form["kinds"][kind]["miou"]) for kind in ("name", "absent", "mislabelled")] == [1, 1, 0]
        assert form["segment_iou"] > 0.8
        assert sum(value for key, value in form.items() if key.startswith("lost_")) == pytest.approx(1 - form["miou"])
        assert form["lost_to_names"] > 0.25
    assert (tmp_path / "failures.png").exists() and (tmp_path / "trust.png").exists()


def test_evaluate_prints_a_table_for_a_generated_set(generated, geometric_run, capsys):
    code, out, _ = position3d(capsys, "evaluate", generated, "--part", "held-out", "--model", geometric_run)
    assert code == 0
    assert "mIoU, held-out scenes" in out
    assert "mean best IoU of the segments" in out


@pytest.mark.parametrize("options", [[], ["--random-encoders"], ["--model", "position3d"]])
def test_bench_times_every_stage(files, capsys, options):
    with patch.dict(os.environ):
        _, out, _ = position3d(
            capsys, "bench", files / "table.ply", "--only", "library", "--repeats", 1, "--json", *options
        )
    (timed,) = json.loads(out)["clouds"].values()
    own = {"network"} if "position3d" in options else {"grouping", "appearance"}
    assert {"voxels", "superpoints", "new frame", "sentence", *own} <= set(timed["seconds"])
    assert timed["peak memory (MB)"] > 100


def test_explain_adds_a_panel_for_each_layer(files, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, _, err = position3d(capsys, "ground", files / "table.ply", "the mug left of the bowl", "--explain")
    assert (code, "explain.png" in err) == (0, True)
    assert Image.open("explain.png").width == 4 * 440


def test_bench_times_the_u_net_on_each_back_end(capsys, tmp_path):
    PointCloud(furnished_room()[::1000]).write(tmp_path / "a.ply")
    _, out, _ = position3d(capsys, "bench", tmp_path / "a.ply", "--unet", "--repeats", 1, "--device", "cpu", "--json")
    (timed,) = json.loads(out)["clouds"].values()
    assert set(timed["back_ends"]) == ({"torch", "spconv"} if find_spec("spconv") else {"torch"})
    assert timed["difference"] < 1e-4
