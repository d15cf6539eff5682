"""Small scans and annotations in the formats of ScanNet and its language data sets."""

import csv
import io
import json
import struct
import zlib

import numpy as np
from PIL import Image

LABELS = ["floor", "chair", "office chair", "trash can"]
ALIGNMENT = np.array([[0, -1, 0, 2], [1, 0, 0, -1], [0, 0, 1, 0.1], [0, 0, 0, 1]])
# A camera 2 m above the floor that looks straight down, and sees the first two things but not the third.
POSE = np.array([[1, 0, 0, 0.75], [0, -1, 0, 0.5], [0, 0, -1, 2], [0, 0, 0, 1]])
INTRINSICS = np.array([[80, 0, 31.5, 0], [0, 80, 23.5, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
COLOUR_INTRINSICS = np.array([[160, 0, 63.5, 0], [0, 160, 47.5, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def points():
    """A floor, and three slabs 0.4 m above it. Returns positions, colours and objects."""
    floor = np.mgrid[0.02:2.5:0.04, 0.02:1:0.04].reshape(2, -1).T
    slabs = [np.mgrid[x : x + 0.3 : 0.02, 0.3:0.6:0.02].reshape(2, -1).T for x in (0.3, 0.9, 2.0)]
    instance = np.repeat(range(4), [len(part) for part in (floor, *slabs)])
    return (
        np.column_stack([np.vstack([floor, *slabs]), (0.4 + 1e-5 * (np.arange(len(instance)) % 2)) * (instance > 0)]),
        (60 * instance[:, None] + [0, 10, 20]).astype(np.uint8),
        instance,
    )


def frame():
    """The picture, and a depth image that shows only the slabs' plane."""
    picture = np.zeros((96, 128, 3), np.uint8)
    picture[:, :64, 0] = picture[:, 64:, 2] = 255
    return picture, np.full((48, 64), 1600, "<u2")


def write_sens(path, poses):
    picture, depth = frame()
    Image.fromarray(picture).save(colour := io.BytesIO(), "JPEG")
    matrices = np.array([COLOUR_INTRINSICS, np.eye(4), INTRINSICS, np.eye(4)], "<f4")
    parts = [struct.pack("<IQ", 4, 15), b"StructureSensor", matrices.tobytes()]
    parts.append(struct.pack("<2i4IfQ", 2, 1, 128, 96, 64, 48, 1000, len(poses)))
    for pose in poses:
        data = colour.getvalue(), zlib.compress(depth.tobytes())
        parts += [np.asarray(pose, "<f4").tobytes(), struct.pack("<4Q", 0, 0, *map(len, data)), *data]
    path.write_bytes(b"".join(parts) + struct.pack("<Q", 0))


def write_exported(folder):
    for name in ("color", "depth", "pose", "intrinsic"):
        (folder / name).mkdir(parents=True)
    Image.fromarray(frame()[0]).save(folder / "color" / "0.jpg")
    Image.fromarray(frame()[1]).save(folder / "depth" / "0.png")
    for name, matrix in [
        ("pose/0", POSE),
        ("intrinsic/intrinsic_color", COLOUR_INTRINSICS),
        ("intrinsic/intrinsic_depth", INTRINSICS),
    ]:
        np.savetxt(folder / f"{name}.txt", matrix)


def write_scan(scans, name):
    folder, (xyz, rgb, instance) = scans / name, points()
    folder.mkdir(parents=True)
    header = ["ply", "format binary_little_endian 1.0", "comment VCGLIB generated", f"element vertex {len(xyz)}"]
    header += [f"property float {axis}" for axis in "xyz"] + [
        f"property uchar {c}" for c in ("red", "green", "blue", "alpha")
    ]
    header += ["element face 1", "property list uchar int vertex_indices", "end_header\n"]
    vertices = b"".join(struct.pack("<3f4B", *point, *colour, 255) for point, colour in zip(xyz, rgb, strict=True))
    (folder / f"{name}_vh_clean_2.ply").write_bytes(
        "\n".join(header).encode() + vertices + struct.pack("<B3i", 3, 0, 1, 2)
    )
    segments = 1000 * instance + 7 * (xyz[:, 1] > 0.45)
    (folder / f"{name}_vh_clean_2.0.010000.segs.json").write_text(
        json.dumps({"sceneId": name, "segIndices": segments.tolist()})
    )
    groups = [
        {"id": i, "objectId": i, "segments": [1000 * i, 1000 * i + 7], "label": label} for i, label in enumerate(LABELS)
    ]
    (folder / f"{name}.aggregation.json").write_text(json.dumps({"sceneId": name, "segGroups": groups}))
    (folder / f"{name}.txt").write_text(
        f"axisAlignment = {' '.join(map(str, ALIGNMENT.ravel()))}\nnumDepthFrames = 21\n"
    )
    write_sens(folder / f"{name}.sens", [POSE] * 10 + [np.full((4, 4), -np.inf)] + [POSE] * 10)


def write_scannet(root):
    """Three scans, of which the last is for validation, with every kind of annotation."""
    splits = {"train": ["scene0000_00", "scene0001_00"], "val": ["scene0011_00"]}
    texts = {1: "there is a brown chair . it is left of the trash can .", 2: "the Office Chair", 3: "it holds rubbish"}
    referit = []
    for folder in ("scanrefer", "multi3drefer"):
        (root / folder).mkdir(parents=True)
    for split, names in splits.items():
        (root / f"scannetv2_{split}.txt").write_text("\n".join(names) + "\n")
        scanrefer, multi = [], []
        for name in names:
            write_scan(root / "scans", name)
            for i, text in texts.items():
                row = {"scene_id": name, "object_name": LABELS[i].replace(" ", "_"), "ann_id": "0", "description": text}
                scanrefer.append(row | {"object_id": str(i), "token": text.split()})
                stimulus = f"{name}-{row['object_name']}-{4 - i}-{i}-2"
                referit.append([stimulus, text, name, i, LABELS[i], "nr3d", i != 3])
            kinds = {"zt_w_d": [], "zt_wo_d": [], "st_w_d": [1], "st_wo_d": [3], "mt": [1, 2]}
            multi += [
                row | {"description": "two chairs", "object_name": "chair", "object_ids": ids, "eval_type": kind}
                for kind, ids in kinds.items()
            ]
        (root / "scanrefer" / f"ScanRefer_filtered_{split}.json").write_text(json.dumps(scanrefer))
        (root / "multi3drefer" / f"multi3drefer_{split}.json").write_text(json.dumps(multi))
    with (root / "nr3d.csv").open("w", encoding="utf-8-sig", newline="") as file:
        header = [
            "stimulus_id",
            "utterance",
            "scan_id",
            "target_id",
            "instance_type",
            "dataset",
            "mentions_target_class",
        ]
        csv.writer(file).writerows([header, *referit])
    classes = [
        ("raw_category", "nyu40class"),
        ("chair", "chair"),
        ("office chair", "chair"),
        ("trash can", "otherfurniture"),
    ]
    (root / "scannetv2-labels.combined.tsv").write_text("".join(f"id\t{raw}\t{nyu}\n" for raw, nyu in classes))
    return root
