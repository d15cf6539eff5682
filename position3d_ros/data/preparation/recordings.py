"""Posed frames are read from a ScanNet `.sens` file, or from a folder that ScanNet's SensReader exported."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.data.preparation.annotations import reading
from position3d_ros.limits import MAX_POINTS, check_point_count

_SENS_VERSION = 4
_RAW = 0  # a colour's compression is otherwise PNG or JPEG, and a depth's zlib
_ZLIB = 1


def find_recording(folder: Path, name: str) -> Path | None:
    """Find `name`.sens in the folder or in its subfolder `name`, or else that subfolder if it holds exported frames."""
    found = [folder / name / f"{name}.sens", folder / f"{name}.sens", folder / name / "pose"]
    path = next((path for path in found if path.exists()), None)
    return path.parent if path and path.is_dir() else path


def read_frames(path: Path, step: int, transform: np.ndarray) -> Iterator[PosedFrame]:
    """Read every `step`-th frame, except those whose tracking failed. `transform` [4, 4] is applied to the poses."""
    with reading(path):
        yield from (_read_exported if path.is_dir() else _read_sens)(path, step, transform)


def _read_sens(path: Path, step: int, transform: np.ndarray) -> Iterator[PosedFrame]:
    with path.open("rb") as file:
        size = path.stat().st_size
        version, name_length = _unpack(file, "<IQ")
        if version != _SENS_VERSION or name_length > size:
            raise ValueError(f"it is no .sens file of version {_SENS_VERSION}")
        file.seek(name_length, io.SEEK_CUR)
        colour_matrix, _, depth_matrix, _ = np.reshape(_unpack(file, "<64f"), (4, 4, 4))[:, :3, :3]
        colour_kind, depth_kind, *sizes, depth_shift, count = _unpack(file, "<2i4IfQ")
        if depth_kind not in (_RAW, _ZLIB):
            raise ValueError("its depth is neither raw nor compressed with zlib")
        check_point_count(max(sizes[0] * sizes[1], sizes[2] * sizes[3]), MAX_POINTS)
        for number in range(count):
            *pose, _, _, colour_bytes, depth_bytes = _unpack(file, "<16f4Q")
            if file.tell() + colour_bytes + depth_bytes > size:
                raise ValueError(f"it is truncated in frame {number:,} of {count:,}")
            if number % step or not np.isfinite(pose).all():
                file.seek(colour_bytes + depth_bytes, io.SEEK_CUR)
                continue
            colour, depth = file.read(colour_bytes), file.read(depth_bytes)
            if colour_kind == _RAW:
                rgb = np.frombuffer(colour, np.uint8).reshape(sizes[1], sizes[0], 3)
            else:
                rgb = _picture(io.BytesIO(colour), "RGB")
            try:
                depth = zlib.decompressobj().decompress(depth, 2 * sizes[2] * sizes[3] + 1) if depth_kind else depth
            except zlib.error as error:
                raise ValueError(f"the depth of frame {number:,} is damaged") from error
            metres = np.frombuffer(depth, "<u2").reshape(sizes[3], sizes[2]) / depth_shift
            yield PosedFrame(rgb, metres, depth_matrix, transform @ np.reshape(pose, (4, 4)), colour_matrix)


def _read_exported(folder: Path, step: int, transform: np.ndarray) -> Iterator[PosedFrame]:
    def matrix(path: Path) -> np.ndarray:
        with reading(path):
            return np.loadtxt(path, encoding="utf-8-sig")

    colour_matrix, depth_matrix = (
        matrix(folder / "intrinsic" / f"intrinsic_{kind}.txt") for kind in ("color", "depth")
    )
    pictures = {path.stem: path for path in (folder / "color").iterdir()}
    for path in sorted((folder / "pose").glob("[!.]*.txt"), key=lambda path: (len(path.stem), path.stem))[::step]:
        pose = matrix(path)
        if np.isfinite(pose).all():
            rgb = _picture(pictures.get(path.stem, folder / "color" / f"{path.stem}.jpg"), "RGB")
            depth = _picture(folder / "depth" / f"{path.stem}.png", "F") / 1000
            yield PosedFrame(rgb, depth, depth_matrix[:3, :3], transform @ pose, colour_matrix[:3, :3])


def _picture(source: Path | BinaryIO, mode: str) -> np.ndarray:
    try:
        with Image.open(source) as image:
            return np.asarray(image.convert(mode))
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"a picture is missing or damaged ({error})") from error


def _unpack(file: BinaryIO, layout: str) -> tuple:
    try:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))
    except struct.error as error:
        raise ValueError("it is truncated") from error
