import json
import shutil

import numpy as np
import pytest
import scannet
import torch

from position3d_ros import DataError, Grounder, PointCloud, PosedFrame
from position3d_ros.cli.main import main
from position3d_ros.data.dataset import read_index, read_scene
from position3d_ros.data.preparation.prepare import Preparation, prepare
from position3d_ros.data.preparation.recordings import read_frames
from position3d_ros.encoders.patch_encoder import PatchEncoder

VAL = "scene0011_00"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return scannet.write_scannet(tmp_path_factory.mktemp("scannet"))


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "scannet")


def prepared(root, annotations, encoder="none", **more):
    prepare(Preparation(root, root.parent / "out", [root / annotations], str(encoder), device="cpu", **more))
    return read_scene(root.parent / "out", VAL)


def spans(scene):
    return [[sentence.text[phrase.start : phrase.end] for phrase in sentence.phrases] for sentence in scene.sentences]


def test_scanrefer(root):
    scene, (xyz, rgb, instance) = prepared(root, "scanrefer"), scannet.points()
    assert read_index(root.parent / "out") == {"train": {"scene0000_00": 3, "scene0001_00": 3}, "val": {VAL: 3}}
    assert np.allclose(scene.cloud.xyz, xyz @ scannet.ALIGNMENT[:3, :3].T + scannet.ALIGNMENT[:3, 3], atol=1e-6)
    assert np.array_equal(scene.cloud.rgb, rgb) and np.array_equal(scene.instance, instance)
    assert np.array_equal(scene.superpoints.index // 2, instance)
    assert [(s.targets, s.kind) for s in scene.sentences] == [((1,), "multiple"), ((2,), "multiple"), ((3,), "unique")]
    assert spans(scene) == [["chair"], ["Office Chair"], []]


def test_multi3drefer(root):
    scene = prepared(root, "multi3drefer")
    assert [(s.targets, s.several) for s in scene.sentences[1::3]] == [((), False), ((1, 2), True)]
    assert spans(scene)[-1] == ["chairs"]


def test_nr3d_takes_scannets_splits(root):
    scene = prepared(root, "nr3d.csv")
    assert scene.split == "val"
    assert [s.kind for s in scene.sentences] == ["hard, view-dependent", "easy, view-independent"]


def test_2d_features_come_from_the_patches_that_show_a_point(root, image_encoder):
    features = prepared(root, "scanrefer", image_encoder, jobs=2).superpoints.image_features
    (frame, _), xyz = read_frames(root / "scans" / VAL / f"{VAL}.sens", 10, np.eye(4)), scannet.points()[0]
    grid, index = (
        PatchEncoder(image_encoder, torch.device("cpu"))(frame.rgb),
        read_scene(root.parent / "out", VAL).superpoints.index,
    )
    x, y, _ = xyz[index == 2].T
    expected = grid[(4 * (24 - (y - 0.5) * 50) / 48).astype(int), (4 * (32 + (x - 0.75) * 50) / 64).astype(int)].mean(0)
    assert np.allclose(features[2], expected, atol=0.05)
    # The floor lies behind the measured depth, and the last thing outside the picture.
    assert features.any(1).tolist() == [False] * 2 + [True] * 4 + [False] * 2


@pytest.mark.parametrize(
    ("suffix", "damage", "cause"),
    [
        ("_vh_clean_2.ply", lambda data: data[:900], "truncated"),
        ("_vh_clean_2.ply", None, "No such file"),
        ("_vh_clean_2.0.010000.segs.json", lambda _: b'{"segIndices": [1]}', "but the mesh has"),
        (".aggregation.json", lambda data: data.replace(b'"objectId": 3', b'"objectId": 9'), "object 3, which has no"),
        (".aggregation.json", lambda _: b"{}", "lacks 'segGroups'"),
        (".sens", lambda data: data[:-500], "truncated in frame 20"),
        (".sens", lambda data: data[1:], "no .sens file"),
        (".sens", None, ".sens is missing"),
    ],
)
def test_a_broken_scan_is_named_and_added_once_mended(root, image_encoder, suffix, damage, cause):
    path = root / "scans" / "scene0001_00" / f"scene0001_00{suffix}"
    whole = path.read_bytes()
    path.write_bytes(damage(whole)) if damage else path.unlink()
    with pytest.raises(DataError, match=f"1 of 3 scans.*scene0001_00: .*{cause}"):
        prepared(root, "scanrefer", image_encoder)
    path.write_bytes(whole)
    shutil.rmtree(root / "scans" / VAL)
    assert prepared(root, "scanrefer", image_encoder).name == VAL
    assert len(read_index(root.parent / "out")["train"]) == 2


@pytest.mark.parametrize(
    ("annotations", "removed", "cause"),
    [
        ("scanrefer", "scannetv2-labels.combined.tsv", "labels.combined.tsv is needed"),
        ("nr3d.csv", "scannetv2_val.txt", "scannetv2_val.txt is needed"),
        ("scans", "nr3d.csv", "holds no ScanRefer"),
        ("nr3d.csv", "nr3d.csv", "No such file"),
    ],
)
def test_missing_annotations_are_named(root, annotations, removed, cause):
    (root / removed).unlink()
    with pytest.raises(DataError, match=cause):
        prepared(root, annotations)


def test_other_annotations_need_another_folder(root):
    prepared(root, "scanrefer")
    with pytest.raises(DataError, match="other settings"):
        prepared(root, "nr3d.csv")


@pytest.mark.parametrize(("annotations", "shown"), [("scanrefer", "Position3D, Table 1"), ("multi3drefer", "ZT w/o D")])
def test_from_raw_scans_to_the_papers_table(root, annotations, shown, image_encoder, text_encoder, capsys):
    out, run = root.parent / "out", root.parent / "run"
    commands = [
        ["prepare", root, out, "--annotations", root / annotations, "--image-encoder", image_encoder],
        ["train", "--model", "position3d", "--data", out, "--out", run, "--max-steps", 2, "--preset", "small"],
        ["evaluate", out, "--model", run],
    ]
    commands[1] += ["--set", f"text_encoder={text_encoder}"]
    assert [main(list(map(str, command))) for command in commands] == [0, 0, 0]
    assert shown in capsys.readouterr().out

    grounder, cloud = Grounder(run, "cpu"), PointCloud(*scannet.points()[:2], up=(0, 0, 1))
    picture, depth = scannet.frame()
    frame = PosedFrame(picture, depth / 1000, scannet.INTRINSICS[:3, :3], scannet.POSE)
    blind, sighted = (grounder.predict(grounder.encode(cloud, frames), "the chair") for frames in ([], [frame]))
    assert not np.allclose(blind.confidence, sighted.confidence)


@pytest.fixture
def own(tmp_path):
    """The same cloud as CloudCompare's PLY, PCL's PCD and an NPZ."""
    folder, (xyz, rgb, instance) = tmp_path / "own", scannet.points()
    folder.mkdir()
    labels, count = 100 * instance - 1, len(xyz)
    fields = "".join(
        f"property {'uchar' if name in ('red', 'green', 'blue') else 'float'} {name}\n"
        for name in ("x", "y", "z", "red", "green", "blue", "scalar_Instance")
    )
    np.savetxt(
        folder / "a.ply",
        np.column_stack([xyz, rgb, labels]),
        "%g",
        header=f"ply\nformat ascii 1.0\nelement vertex {count}\n{fields}end_header",
        comments="",
    )
    header = "VERSION 0.7\nFIELDS x y z rgb label\nSIZE 4 4 4 4 4\nTYPE F F F U I\n"
    header += f"WIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA ascii"
    np.savetxt(
        folder / "b.pcd", np.column_stack([xyz, rgb @ [65536, 256, 1], labels]), "%.9g", header=header, comments=""
    )
    np.savez(folder / "c.npz", xyz=xyz, rgb=rgb, instance=labels)
    rows = [{"scene": name, "text": "both seats", "targets": [99, 299], "name": "seat"} for name in "abc"]
    rows[2]["split"] = "val"
    (folder / "expressions.jsonl").write_text("\r\n".join(map(json.dumps, rows)) + "\r\n\r\n", "utf-8-sig")
    return folder


def test_a_users_clouds(own, image_encoder, tmp_path):
    scannet.write_exported(own / "a")
    scannet.write_sens(own / "b.sens", [scannet.POSE])
    prepare(Preparation(own, tmp_path / "out", image_encoder=str(image_encoder), device="cpu"))
    a, b, c = scenes = [read_scene(tmp_path / "out", name) for name in "abc"]
    for scene in scenes:
        assert np.array_equal(scene.instance, scannet.points()[2] - 1)
        assert np.array_equal(scene.cloud.rgb, scannet.points()[1])
        assert np.allclose(scene.cloud.up, [0, 0, 1], atol=0.01)
        assert (scene.sentences[0].targets, spans(scene)) == ((0, 2), [["seats"]])
    assert [scene.split for scene in scenes] == ["train", "train", "val"]
    seen = [scene.superpoints.image_features[scene.superpoints.index].any(1) for scene in (a, b, c)]
    assert seen[0].any() and np.array_equal(seen[0], seen[1]) and not seen[2].any()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"scene": "../a"}, "line 1 .*cannot be a scene's name"),
        ({"scene": "d"}, "has no d.ply"),
        ({"targets": [5]}, "object 5, which has no points"),
        ({"targets": "99"}, "list of ids"),
        ({"text": " "}, "blank"),
        ({"split": "test"}, "train or val"),
    ],
)
def test_a_users_mistakes_are_named(own, row, cause, tmp_path):
    (own / "expressions.jsonl").write_text(json.dumps({"scene": "a", "text": "a seat", "targets": [99]} | row))
    with pytest.raises(DataError, match=cause):
        prepare(Preparation(own, tmp_path / "out"))
