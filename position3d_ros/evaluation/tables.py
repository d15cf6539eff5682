"""Scores are laid out as in the papers' tables, beside the figures that the papers report."""

from typing import Any, NamedTuple

from tabulate import tabulate

from position3d_ros.evaluation.protocols import OVERALL

Summary = dict[str, dict[str, Any]]
_LABELS = {"acc@0.25": "0.25", "acc@0.5": "0.5", "miou": "mIoU", "box_acc@0.25": "box 0.25", "box_acc@0.5": "box 0.5"}
_GROUPS = {"zt_w_d": "ZT w/ D", "zt_wo_d": "ZT w/o D", "st_w_d": "ST w/ D", "st_wo_d": "ST w/o D", "mt": "MT"}
_SCANREFER = ("unique", "multiple", OVERALL)


class Table(NamedTuple):
    title: str
    columns: list[tuple[str, str]]  # a group and a metric
    published: dict[str, tuple[float | None, ...]]  # per cent


TABLES = {
    "scanrefer": [
        Table(
            "ScanRefer, masks",
            [(group, metric) for group in _SCANREFER for metric in ("acc@0.25", "acc@0.5", "miou")],
            {
                "Position3D, Table 1": (92.0, 88.9, 77.6, 54.1, 48.7, 44.7, 61.5, 56.1, 51.0),
                "RefMask3D, Table 5": (89.55, 84.69, None, 48.09, 40.77, None, 55.87, 49.24, 44.86),
            },
        ),
        Table(
            "ScanRefer, boxes",
            [(group, "box_acc@0.5") for group in _SCANREFER],
            {"RefMask3D, Table 6": (78.69, 38.15, 45.62)},
        ),
    ],
    "multi3drefer": [
        Table(
            "Multi3DRefer",
            [(group, metric) for metric in ("acc@0.25", "acc@0.5") for group in (*_GROUPS, OVERALL)]
            + [(OVERALL, "miou")],
            {"Position3D, Table 2": (45.5, 87.9, 62.2, 89.0, 79.8, 72.3, 45.5, 87.9, 37.8, 82.3, 53.4, 52.7, 53.2)},
        )
    ],
}


def format_tables(source: str | None, summary: Summary, label: str) -> str:
    """Format the scores in per cent. A data set that neither paper reports on gets a row for each of its groups."""
    if source not in TABLES:
        rows = [[group, row["sentences"], *(_per_cent(row[key]) for key in _LABELS)] for group, row in summary.items()]
        return str(tabulate(rows, [label, "sentences", *_LABELS.values()], floatfmt=".1f", missingval="-"))
    texts = []
    for title, columns, published in TABLES[source]:
        heads = [f"{_GROUPS.get(group, group.title())}\n{_LABELS[metric]}" for group, metric in columns]
        own = [_per_cent(summary.get(group, {}).get(metric)) for group, metric in columns]
        rows = [[label, *own], *([name, *figures] for name, figures in published.items())]
        heads.insert(0, f"{title}\n{summary[OVERALL]['sentences']:,} sentences")
        # As text, so that each paper's figures keep their own number of digits.
        align = ["left", *["right"] * len(columns)]
        texts.append(tabulate(rows, heads, missingval="-", disable_numparse=True, colalign=align))
    return "\n\n".join(texts)


def _per_cent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 1)
