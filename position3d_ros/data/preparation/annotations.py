"""The sentences of ScanRefer, Multi3DRefer, Nr3D and Sr3D are read here, with their official splits and groups."""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from position3d_ros.data.dataset import READ_ERRORS, SPLITS, Phrase, Sentence
from position3d_ros.errors import DataError, first_line
from position3d_ros.limits import MAX_CHARACTERS, check_text

_LABELS = "scannetv2-labels.combined.tsv"
_KNOWN_FILES = re.compile(r"(ScanRefer_filtered|multi3drefer)_(train|val)\.json|[ns]r3d\.csv", re.IGNORECASE)
_CLASSES = {
    *("cabinet", "bed", "chair", "sofa", "table", "door", "window", "bookshelf", "picture", "counter", "desk"),
    *("curtain", "refrigerator", "shower curtain", "toilet", "sink", "bathtub"),
}
_VIEW_WORDS = {"front", "behind", "back", "right", "left", "facing", "leftmost", "rightmost", "looking", "across"}
Row = dict[str, Any]


@dataclass
class Annotations:
    name: str
    sentences: dict[str, list[Sentence]] = field(default_factory=lambda: defaultdict(list))  # by scene
    splits: dict[str, str] = field(default_factory=dict)  # by scene

    def add(self, scene: str, sentence: Sentence, split: str | None) -> None:
        if not re.fullmatch(r"\w[\w. -]*", scene) or scene == "dataset":
            raise ValueError(f"{scene!r} cannot be a scene's name")
        check_text(sentence.text, MAX_CHARACTERS)
        if split not in (None, *SPLITS):
            raise ValueError(f"a split is train or val, not {split!r}")
        if split and self.splits.setdefault(scene, split) != split:
            raise ValueError(f"{scene} is in both splits")
        self.sentences[scene].append(sentence)


def read_annotations(paths: Sequence[Path], scans: Path) -> Annotations:
    """`paths` are files of one data set, or the folder that holds them under their official names."""
    files = [
        file
        for path in paths
        for file in (sorted(f for f in path.iterdir() if _KNOWN_FILES.fullmatch(f.name)) if path.is_dir() else [path])
    ]
    if not files:
        raise DataError(f"{paths[0]} holds no ScanRefer_filtered_*.json, multi3drefer_*.json, nr3d.csv or sr3d.csv")
    tables = {file: _read_rows(file) for file in files}
    names = {_recognise(file, rows[0]) for file, rows in tables.items()}
    if len(names) > 1:
        raise DataError(f"the annotations are of {' and '.join(sorted(names))}; give the files of one")
    annotations, folders = Annotations(names.pop()), [*(file.parent for file in files), scans, scans.resolve().parent]
    official = cache(lambda: _official_splits(folders))
    for file, rows in tables.items():
        with reading(file):
            convert = _scanrefer(rows, folders) if annotations.name == "scanrefer" else _CONVERTERS[annotations.name]
        split = next((split for split in SPLITS if file.stem.endswith(f"_{split}")), None)
        for number, row in enumerate(rows, 1):
            with reading(f"row {number} of {file}"):
                scene, sentence = row.get("scan_id") or row["scene_id"], convert(row)
                if not split and scene not in official():
                    raise ValueError(f"{scene} is in neither of ScanNet's splits")
                if sentence:
                    annotations.add(scene, sentence, split or official()[scene])
    return annotations


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Name the source in whatever goes wrong with it."""
    try:
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"{source} lacks {error}") from error
    except (*READ_ERRORS, IndexError, AttributeError, csv.Error) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else first_line(error)
        raise DataError(f"cannot read {source}: {cause}") from error


def target_phrases(text: str, name: str, targets: tuple[int, ...]) -> tuple[Phrase, ...]:
    """Mark the first mention of `name`, or else of its last word, because these data sets mark no spans."""
    words = [re.escape(word.removesuffix("s")) for word in re.findall(r"[^\W_]+", name)]
    for wanted in (words, words[-1:]) if words else ():
        if found := re.search(r"\b" + r"s?[\s_-]*".join(wanted) + r"(s|es|ses)?\b", text, re.IGNORECASE):
            return (Phrase(*found.span(), "target", targets),)
    return ()


def _read_rows(file: Path) -> list[Row]:
    with reading(file), file.open(encoding="utf-8-sig", newline="") as text:
        rows = list(csv.DictReader(text)) if file.suffix.lower() == ".csv" else json.load(text)
        if not rows or not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise ValueError("it holds no list of annotations")
        return rows


def _recognise(file: Path, row: Row) -> str:
    if "utterance" in row:
        return "sr3d" if "anchor_ids" in row or str(row.get("dataset")).startswith("sr3d") else "nr3d"
    if "object_ids" in row or "object_id" in row:
        return "multi3drefer" if "object_ids" in row else "scanrefer"
    raise DataError(f"{file} is not of ScanRefer, Multi3DRefer, Nr3D or Sr3D: it has no object_id(s) or utterance")


def _scanrefer(rows: list[Row], folders: list[Path]) -> Callable[[Row], Sentence]:
    """A target is unique if no other annotated object of its scene is of its class, among 18."""
    path = _find(_LABELS, folders, "tell unique targets from multiple ones")
    with reading(path), path.open(encoding="utf-8-sig", newline="") as text:
        classes = {row["raw_category"]: row["nyu40class"] for row in csv.DictReader(text, delimiter="\t")}

    def class_of(row: Row) -> tuple[str, str]:
        found = classes.get(row["object_name"].replace("_", " "), "")
        return row["scene_id"], found if found in _CLASSES else "others"

    counts = Counter({(row["scene_id"], int(row["object_id"])): class_of(row) for row in rows}.values())

    def convert(row: Row) -> Sentence:
        text, targets, kind = (
            row["description"],
            (int(row["object_id"]),),
            "unique" if counts[class_of(row)] == 1 else "multiple",
        )
        return Sentence(text, targets, kind, phrases=target_phrases(text, row["object_name"], targets))

    return convert


def _multi3drefer(row: Row) -> Sentence:
    text, targets = row["description"], tuple(map(int, row["object_ids"]))
    return Sentence(
        text, targets, row["eval_type"], len(targets) > 1, target_phrases(text, row["object_name"], targets)
    )


def _referit3d(row: Row) -> Sentence | None:
    """As its authors do, this leaves out sentences that do not name the target's class."""
    if row.get("mentions_target_class", "true").lower() != "true":
        return None
    text, targets = row["utterance"], (int(row["target_id"]),)
    alike = int(re.search(r"-(\d+)-", row["stimulus_id"])[1])  # type: ignore[index]
    view = "dependent" if _VIEW_WORDS & set(re.findall(r"\w+", text.lower())) else "independent"
    kind = f"{'easy' if alike <= 2 else 'hard'}, view-{view}"
    return Sentence(text, targets, kind, phrases=target_phrases(text, row["instance_type"], targets))


_CONVERTERS: dict[str, Callable[[Row], Sentence | None]] = {
    "multi3drefer": _multi3drefer,
    "nr3d": _referit3d,
    "sr3d": _referit3d,
}


def _official_splits(folders: list[Path]) -> dict[str, str]:
    lists = {split: _find(f"scannetv2_{split}.txt", folders, "split the scenes") for split in SPLITS}
    return {scene: split for split, path in lists.items() for scene in path.read_text("utf-8-sig").split()}


def _find(name: str, folders: list[Path], purpose: str) -> Path:
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise DataError(f"ScanNet's {name} is needed to {purpose}: put it in {folders[0]} or {folders[-2]}")
