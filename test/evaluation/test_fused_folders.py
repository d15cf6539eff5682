import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from position3d_ros import DataError, PointCloud, PosedFrame
from position3d_ros.cli.main import main
from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.data.samples import Tabletop
from position3d_ros.evaluation.cloud_forms import in_form
from position3d_ros.evaluation.protocols import score_by_protocol
from position3d_ros.evaluation.scores import evaluate

PART = 1000


def write_sentences(folder, *rows):
    lines = [{"scene": "desk", "text": "the banana", "kind": "name", "targets": []} | row for row in rows]
    (folder / "expressions.jsonl").write_text("\n".join(map(json.dumps, lines)))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A generated tabletop as a fused scene with one keyframe. The bottle's top is labelled as a part."""
    folder, table = tmp_path_factory.mktemp("fused"), Tabletop()
    shot, scene = table.photograph(width=320), folder / "desk"
    seen = PointCloud(shot.xyz, shot.rgb)
    frame, points = PosedFrame.from_cloud(seen, shot.pose), seen.select(seen.valid())
    xyz, instance = points.xyz @ shot.axes + shot.eye, shot.instance.ravel()[seen.valid()]
    banana, bottle = (1 + list(table.things).index(name) for name in ("yellow banana", "green bottle"))
    top = (instance == bottle) & (xyz[:, 2] > np.percentile(xyz[instance == bottle, 2], 90))
    scene.mkdir()
    np.savez(scene / "cloud.npz", xyz=xyz, rgb=points.rgb, instance=instance, parts=np.where(top, PART, -1))
    cameras = {"K": frame.intrinsics.tolist(), "poses": [frame.pose.tolist()], "viewpoint": shot.eye.tolist()}
    (scene / "cameras.json").write_text(json.dumps(cameras))
    Image.fromarray(frame.rgb).save(scene / "color-0.jpg")
    Image.fromarray(np.nan_to_num(1000 * frame.depth).round().astype(np.uint16)).save(scene / "depth-0.png")
    write_sentences(
        folder,
        {"targets": [banana], "size": "small"},
        {"text": "the sofa", "kind": "absent", "size": "large"},
        {"text": "the bottle's cap", "kind": "part", "targets": [PART], "size": "small"},
    )
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "copy")


def test_keyframes_lie_on_the_cloud(made):
    scene = Benchmark(made).scene("desk")
    (frame,) = scene.frames
    placed = frame.points(np.inf)[0] @ frame.pose[:3, :3].T + frame.pose[:3, 3]
    assert np.allclose(placed, scene.cloud.xyz, atol=0.005)
    assert np.allclose([scene.cloud.up, scene.cloud.viewpoint], [[0, 0, 1], [0, 0, 0.5]])


@pytest.mark.parametrize("form", ["shuffled", "fused"])
def test_forms_keep_the_parts_with_their_points(made, form):
    original = Benchmark(made).scene("desk")
    scene, weight = in_form(original, form)
    assert weight[scene.parts == PART].sum() == pytest.approx(np.sum(original.parts == PART), rel=0.2)
    assert set(scene.instance[scene.parts == PART]) == set(original.instance[original.parts == PART])


def test_the_command_scores_both_forms_and_draws_the_failures(made, grounder, capsys, tmp_path):
    with (
        patch("position3d_ros.cli.evaluate.Grounder", return_value=grounder),
        patch.object(grounder, "encode", wraps=grounder.encode) as encode,
    ):
        assert main(["evaluate", str(made), "--json", "--jitter", "--failures", str(tmp_path / "worst.png")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [len(call.args[1]) for call in encode.call_args_list] == [1, 1, 0, 0]
    assert list(report)[:2] == ["success", "wrong"] and (report["format"], report["jitter"]) == ("fused", 0.001)
    assert list(report["parts"]["all"]) == ["keyframes", "bare"]
    for form in report["parts"]["all"].values():
        assert (form["sentences"], form["success"], form["wrong_answers"], form["found_answers"]) == (2, 1, 0, 1)
        assert form["groups"]["small"]["best_iou"] > 0.7 and form["groups"]["parts"]["best_iou"] > 0
        assert (form["stability"]["found_both_times"], form["stability"]["moved"]) == (1, 0)
    assert (tmp_path / "worst.png").exists()


def test_the_papers_protocol_reads_it_too(made, grounder):
    assert score_by_protocol(grounder, Benchmark(made))[0].iou > 0.7


def test_a_form_of_another_format_is_refused(made):
    with pytest.raises(DataError, match="its forms are keyframes, bare"):
        evaluate(None, Benchmark(made), forms=("organised",))


@pytest.mark.parametrize("jitter", ["0", "-0.001", "1", "nan", "1mm"])
def test_jitter_must_be_a_small_length(capsys, jitter):
    with pytest.raises(SystemExit):
        main(["evaluate", "data", f"--jitter={jitter}"])
    assert "in metres" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["cloud.npz", "cameras.json", "color-0.jpg", "depth-0.png"])
def test_a_damaged_or_missing_file_is_named(folder, file):
    (folder / "desk" / file).write_bytes(b"nonsense")
    with pytest.raises(DataError, match=f"scene desk.*{file}"):
        Benchmark(folder).scene("desk")
    (folder / "desk" / file).unlink()
    with pytest.raises(DataError, match=f"{file} is missing"):
        Benchmark(folder).scene("desk")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"viewpoint": None}, "lacks viewpoint"),
        ({"viewpoint": [0, 1]}, "viewpoint must be three"),
        ({"K": [1, 2]}, "K must be"),
        ({"poses": []}, "poses must be"),
        ({"poses": [np.eye(4).tolist()] * 2}, "color-1.jpg is missing"),
    ],
)
def test_bad_cameras(folder, changes, cause):
    path = folder / "desk" / "cameras.json"
    cameras = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in cameras.items() if value is not None}))
    with pytest.raises(DataError, match=cause):
        Benchmark(folder).scene("desk")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"rgb": None}, "lacks rgb"), ({"parts": None}, "no array parts"), ({"instance": [0]}, "instance has the shape")],
)
def test_bad_arrays(folder, changes, cause):
    with np.load(folder / "desk" / "cloud.npz") as archive:
        arrays = dict(archive) | changes
    np.savez(folder / "desk" / "cloud.npz", **{key: value for key, value in arrays.items() if value is not None})
    with pytest.raises(DataError, match=cause):
        Benchmark(folder).scene("desk")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"size": "huge"}, "line 2 .* 'huge'"),
        ({"targets": [PART]}, "no id in the array instance"),
        ({"targets": [1], "kind": "part"}, "no id in the array parts"),
        ({"scene": "attic"}, r"attic/cloud\.npz is missing"),
    ],
)
def test_bad_sentences(folder, row, cause):
    write_sentences(folder, {}, row)
    with pytest.raises(DataError, match=cause):
        Benchmark(folder).scene("desk")
