"""This module reads points that are stored as rows of numbers: XYZ, PTS and CSV text, and NumPy's NPY."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from position3d_ros.cloud.io.colours import to_bytes
from position3d_ros.cloud.io.records import check_declared_count, colours, coordinates
from position3d_ros.limits import check_point_count

_MAX_TITLE_LINES = 100
_MAX_COLUMNS = 16  # an array with more is an image
_BLOCK = 1 << 24  # bytes
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*(e[-+]?\d+)?|[.,]\d+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def read_text(path: Path, max_points: int) -> tuple[np.ndarray, np.ndarray | None]:
    """One point on each line, after any titles. A line such as "x y z r g b" names the columns."""
    check_point_count(count_occurrences(path, b"\n", max_points + _MAX_TITLE_LINES) - _MAX_TITLE_LINES, max_points)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        titles, delimiter = _titles(islice(file, _MAX_TITLE_LINES))
        file.seek(0)
        # PTS puts a count before each scan, and spreadsheets leave empty cells at the ends of rows.
        lines = (line.rstrip(" \t\n,;") for line in islice(file, len(titles), None))
        rows = (line for line in lines if line and not line.isdigit())
        rows = rows if delimiter == "," else (line.replace(",", ".") for line in rows)
        try:
            table = np.loadtxt(rows, delimiter=delimiter, comments="#", quotechar='"', ndmin=2)
        except ValueError as error:
            raise ValueError(f"it is truncated, or not a table of numbers: {str(error).split(';')[0]}") from error
    check_declared_count(len(table), max_points)
    for title in reversed(titles):
        # CloudCompare writes "//X,Y,Z", and others add a unit, as in "x [m]".
        names = re.findall(r"\w+", re.sub(r"\[.*?\]|\(.*?\)", "", title.lower()))
        cells = [re.sub(r"\[.*?\]|\(.*?\)|\W", "", cell) for cell in re.split("[,;\t]", title.lower())]
        for columns in (cells, names):
            if len(columns) == len(set(columns)) == table.shape[1] and {"x", "y", "z"} <= set(columns):
                records = unstructured_to_structured(table, names=columns)
                return coordinates(records), colours(records)
    if path.suffix.lower() == ".pts" and table.shape[1] == 7:  # x, y, z, intensity and colour
        table = np.delete(table, 3, axis=1)
    return table[:, :3], _colour_columns(table)


def read_npy(path: Path, max_points: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Records with named fields, or numbers [N, C] or [H, W, C] that begin with x, y and z."""
    array = map_npy(path)
    if array.dtype.names:
        check_declared_count(array.size, max_points)
        return coordinates(array), colours(array)
    if array.ndim == 2 and len(array) in (3, 6) and array.shape[1] > _MAX_COLUMNS:
        array = array.T
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= _MAX_COLUMNS or array.dtype.kind not in "fiu":
        raise ValueError(
            f"it holds {array.dtype} {array.shape}: points have the shape [N, 3], [N, 6] or [H, W, 3], "
            "and a depth image needs --intrinsics FX FY CX CY"
        )
    if array.dtype == np.uint8:
        raise ValueError("it holds an 8-bit picture, not coordinates")
    check_declared_count(array.size // array.shape[-1], max_points)
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    return np.array(array[..., :3]), _colour_columns(array)


def map_npy(path: Path) -> np.ndarray:
    """Memory-map an NPY file. Python objects cannot be mapped, so none is unpickled."""
    return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def count_occurrences(path: Path, pattern: bytes, enough: int) -> int:
    """About how often a file holds `pattern`, which is much quicker to learn than its numbers are to parse."""
    count = 0
    with path.open("rb") as file:
        while count <= enough and (block := file.read(_BLOCK)):
            count += block.count(pattern)
        return round(count * max(path.stat().st_size, 1) / max(file.tell(), 1))


def _titles(lines: Iterable[str]) -> tuple[list[str], str | None]:
    """The lines before the first point, and what parts that point's numbers; None stands for spaces."""
    titles: list[str] = []
    for line in lines:
        for delimiter in (";", ",", None):
            cells = [cell.strip(' \t"') for cell in line.rstrip(" \t\n,;").split(delimiter)]
            if len(cells) >= 3 and all(_NUMBER.fullmatch(cell) for cell in cells):
                return titles, delimiter
        titles.append(line.strip())
    raise ValueError("it has no lines of numbers that begin with x, y and z")


def _colour_columns(table: np.ndarray) -> np.ndarray | None:
    """The colours among the unnamed columns after x, y and z, which may also hold normals, alpha and intensity."""
    rest = table.reshape(-1, table.shape[-1])[:, 3:]
    rest = rest[:: 1 + len(rest) // 20_000].astype(float)
    rest = rest[np.isfinite(rest).all(1)]
    if rest.shape[1] < 3 or not len(rest):
        return None
    starts = range(rest.shape[1] - 2)
    usable = (np.mean(rest < 0, axis=0) < 0.05) & (np.percentile(rest, 90, axis=0) <= 65535)
    for start in starts:
        lengths = np.linalg.norm(rest[:, start : start + 3], axis=1)
        if lengths.any() and np.mean(np.abs(lengths[lengths > 0] - 1) < 0.01) > 0.95:  # normals
            usable[start : start + 3] = False
    fitting = [start for start in starts if usable[start : start + 3].all()]
    if len(fitting) > 1:
        # The three channels of a colour vary, and they share one range.
        large, varies = rest.max(0) > 1.5, np.ptp(rest, axis=0) > 0
        fitting = [i for i in fitting if varies[i : i + 3].all() and len(set(large[i : i + 3])) == 1]
    if len(fitting) > 1:
        raise ValueError(
            f"it is unclear which of its {table.shape[-1]} columns are the colour: "
            'keep only x, y, z, r, g and b, or name them in a first line such as "x y z intensity r g b"'
        )
    return to_bytes(table[..., 3 + fitting[0] : 6 + fitting[0]]) if fitting else None
