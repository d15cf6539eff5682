from types import SimpleNamespace

import numpy as np
import pytest
import scannet

from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.data.preparation.prepare import Preparation, prepare
from position3d_ros.evaluation.protocols import ProtocolScore, box_iou, score_by_protocol, summarise
from position3d_ros.evaluation.tables import format_tables
from position3d_ros.geometry.masks import Masks
from position3d_ros.models.model import Prediction


def scored(root, annotations, confidence):
    """By a model with a perfect query for each object."""
    prepare(Preparation(root, root / "out", [root / annotations], "none"))
    grounder = SimpleNamespace(
        encode=lambda _, frames, superpoints: SimpleNamespace(masks=Masks.from_labels(superpoints.index // 2, 4)),
        predict=lambda *_: Prediction(np.eye(4), np.array(confidence), False, positive_above=0.3),
    )
    return summarise(score_by_protocol(grounder, Benchmark(root / "out")))


def test_scanrefer_takes_the_best_query_however_unsure(tmp_path):
    groups = scored(scannet.write_scannet(tmp_path), "scanrefer", [0, 0.2, 0.1, 0])
    assert {name: (row["sentences"], row["miou"], row["box_acc@0.5"]) for name, row in groups.items()} == {
        "unique": (1, 0, 0),
        "multiple": (2, 0.5, 0.5),
        "overall": (3, 1 / 3, 1 / 3),
    }
    row = next(line for line in format_tables("scanrefer", groups, "ours").splitlines() if line.startswith("ours"))
    assert row.split()[1:] == ["0.0"] * 3 + ["50.0"] * 3 + ["33.3"] * 3


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [([0, 0.9, 0.4, 0], {"mt": 1, "st_w_d": 0.5, "st_wo_d": 0, "zt_w_d": 0}), ([0.2] * 4, {"mt": 0, "zt_wo_d": 1})],
)
def test_multi3drefer_takes_the_union_of_positive_queries(tmp_path, confidence, expected):
    groups = scored(scannet.write_scannet(tmp_path), "multi3drefer", confidence)
    assert {name: groups[name]["miou"] for name in expected} == pytest.approx(expected, abs=0.02)


def test_an_accuracy_counts_only_what_is_strictly_above():
    groups = summarise([ProtocolScore("", "", "easy, view-dependent", iou, None) for iou in (0.25, 0.5, 0.51, 0)])
    assert list(groups) == ["easy", "view-dependent", "overall"]
    assert (groups["easy"]["acc@0.25"], groups["easy"]["acc@0.5"]) == (0.5, 0.25)


def test_box_iou():
    cube = np.array([[0, 0, 0], [2, 2, 2.0]])
    assert [box_iou(cube, other) for other in (cube, cube + 1, cube + 3, cube[:0])] == [1, 1 / 15, 0, 0]
