"""This module reads depth images and colour images from files."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
from PIL import Image

from position3d_ros.cloud.io.colours import to_bytes
from position3d_ros.cloud.io.tables import map_npy
from position3d_ros.cloud.messages.encodings import picture_array
from position3d_ros.errors import require
from position3d_ros.limits import MAX_POINTS, check_point_count

# Pillow decodes these itself. For some others, such as EPS, it would run a program.
_FORMATS = ("PNG", "JPEG", "MPO", "TIFF", "PPM", "BMP", "WEBP", "GIF", "TGA", "JPEG2000", "AVIF")
_DEPTH_CHANNELS = ("z", "depth", "v", "y", "r")  # of an EXR file, the likeliest first


def read_depth(path: Path) -> np.ndarray:
    """Read a depth image [H, W] in the file's own units. A colour image comes back as [H, W, 3]."""
    pixels = _read_exr(path) if path.suffix.lower() == ".exr" else _read_pixels(path)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        return pixels[..., 0]
    return pixels


def read_picture(path: Path) -> np.ndarray:
    """Read a colour image as uint8 RGB [H, W, 3]."""
    pixels = np.atleast_3d(_read_pixels(path))
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise ValueError(f"a picture must have the shape [H, W, 3], not {pixels.shape}")
    return to_bytes(pixels[..., [0, 0, 0] if pixels.shape[2] == 1 else [0, 1, 2]])


def check_picture(picture: Image.Image) -> None:
    """Refuse an opened picture that it is not safe to decode."""
    if picture.format not in _FORMATS:
        raise ValueError(f"{picture.format} pictures are not supported; use PNG, JPEG or TIFF")
    if picture.width * picture.height > (Image.MAX_IMAGE_PIXELS or np.inf):
        raise ValueError(f"a picture of {picture.width}x{picture.height} is too large; scale it down")


def _read_pixels(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        array = map_npy(path)
        check_point_count(int(np.prod(array.shape[:2])), MAX_POINTS)
        return array
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # the limit on points is lower
        with Image.open(path) as picture:
            check_point_count(picture.width * picture.height, MAX_POINTS)
            check_picture(picture)
            return picture_array(picture)


def _read_exr(path: Path) -> np.ndarray:
    require("OpenEXR")
    import OpenEXR

    with path.open("rb") as file:
        if file.read(4) != b"\x76\x2f\x31\x01":
            raise ValueError("it is no EXR file")
    with _silenced():
        windows = [part.header["dataWindow"] for part in OpenEXR.File(str(path), header_only=True).parts]
        check_point_count(sum(int(np.prod(high.astype(float) - low + 1)) for low, high in windows), MAX_POINTS)
        image = OpenEXR.File(str(path), separate_channels=True)
    channels = {name: channel.pixels for part in image.parts for name, channel in part.channels.items()}
    if not channels:
        raise ValueError("it is truncated or damaged")
    # Blender names a channel by its layer and its pass, as in "ViewLayer.Depth.Z".
    names = [name for name in channels if "depth" in name.lower()] or list(channels)
    ranked = [name for wanted in _DEPTH_CHANNELS for name in names if name.lower().rpartition(".")[2] == wanted]
    if not ranked and len(names) > 1:
        raise ValueError(f"none of its channels ({', '.join(names)[:100]}) is named Z or depth")
    depth = channels[(ranked or names)[0]]
    green = channels.get("G", depth)
    if ranked[:1] == ["R"] and green.any() and not np.array_equal(depth, green, equal_nan=True):
        raise ValueError("it is a colour picture, with no channel named Z or depth")
    return depth


@contextmanager
def _silenced() -> Iterator[None]:
    """OpenEXR prints its complaints straight to the process's output, where they would spoil the JSON."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with open(os.devnull, "w") as null, redirect_stdout(null):
            for stream in saved:
                os.dup2(null.fileno(), stream)
            yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
