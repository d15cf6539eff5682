"""This module decodes the pixels of a sensor_msgs Image or CompressedImage, or of any object with its attributes."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from position3d_ros.cloud.io.colours import to_bytes
from position3d_ros.cloud.messages.rvl import decode_rvl
from position3d_ros.errors import CloudError, first_line
from position3d_ros.limits import check_point_count

DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "16SC1": "i2", "32SC1": "i4", "32FC1": "f4", "64FC1": "f8"}
_BYTES = {8: "u1", 16: "u2"}
_BAYER = ("rggb", "bggr", "gbrg", "grbg")
# Each one's type and channels, where m is mono, y is luma and c is chroma. OpenCV's types have blue first.
COLOUR_ENCODINGS = {
    **{f"{order}{bits}": (kind, order) for order in ("rgb", "bgr", "rgba", "bgra") for bits, kind in _BYTES.items()},
    **{
        f"{name}C{len(order)}": (kind, order)
        for name, kind in (("8U", "u1"), ("16U", "u2"), ("32F", "f4"))
        for order in ("bgr", "bgra")
    },
    **{f"bayer_{tile}{bits}": (kind, "m") for tile in _BAYER for bits, kind in _BYTES.items()},
    "mono8": ("u1", "m"),
    "8UC1": ("u1", "m"),
    "mono16": ("u2", "m"),
    **dict.fromkeys(["yuv422", "uyvy"], ("u1", "cy")),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], ("u1", "yc")),
}
_CODECS = ("JPEG", "PNG", "TIFF", "WEBP")
_DEPTH_HEADER = struct.Struct("<i2f")  # of compressedDepth: a tag, and the two constants of inverse depth
_RVL_HEADER = struct.Struct("<2I")  # the width and the height


def encoding_of(image: Any) -> str:
    """The image's encoding; for a compressed one, that before compression, from its format or its codec's header."""
    if not _is_compressed(image):
        return str(image.encoding)
    stated = image.format.partition(";")[0].strip()
    if stated in DEPTH_ENCODINGS or stated in COLOUR_ENCODINGS:
        return str(stated)
    with _decoding(image, "compressed"), _open(image) as picture:
        return {"L": "mono8", "I": "mono16", "I;16": "mono16", "F": "32FC1"}.get(picture.mode, "rgb8")


def is_grey(encoding: str) -> bool:
    return encoding.startswith("mono") or encoding.endswith("C1")


def image_size(image: Any, role: str, max_points: int) -> tuple[int, int]:
    """The height and the width of a "depth" or a "colour" image. It checks the layout, and decodes no pixel."""
    encoding = encoding_of(image)
    if role == "depth" and encoding not in DEPTH_ENCODINGS:
        shown = "an 8-bit picture of depth holds no distances: " if encoding in COLOUR_ENCODINGS else ""
        raise CloudError(f"the depth image's encoding is {encoding[:40]!r}; {shown}use 16UC1, 32FC1 or 64FC1")
    if role == "colour" and encoding not in COLOUR_ENCODINGS:
        raise CloudError(f"the colour image's encoding is {encoding[:40]!r}; use RGB, BGR, mono, Bayer or YUV 4:2:2")
    if not _is_compressed(image):
        check_point_count(image.width * image.height, max_points)
        return _view(image, role).shape[:2]
    with _decoding(image, role):
        if _is_rvl(image):
            width, height = _RVL_HEADER.unpack_from(image.data, _DEPTH_HEADER.size)
        else:
            with _open(image) as picture:
                width, height = picture.size
                if role == "depth" and picture.mode[0] not in "IF":
                    raise ValueError("it was squeezed into an 8-bit picture; use the compressedDepth topic")
        if not width * height:
            raise ValueError("it is empty")
    check_point_count(width * height, max_points)
    return height, width


def depth_pixels(image: Any) -> np.ndarray:
    """Decode a depth image that has passed `image_size` to [H, W], in its own units."""
    if not _is_compressed(image):
        return _view(image, "depth")[..., 0]
    with _decoding(image, "depth"):
        if _is_rvl(image):
            width, height = _RVL_HEADER.unpack_from(image.data, _DEPTH_HEADER.size)
            data = bytes(image.data)[_DEPTH_HEADER.size + _RVL_HEADER.size :]
            pixels = decode_rvl(data, height * width).reshape(height, width)
        else:
            with _open(image) as picture:
                pixels = picture_array(picture)
        if pixels.dtype.kind == "f" or encoding_of(image) != "32FC1" or not _has_depth_header(image):
            return pixels
        _, gain, offset = _DEPTH_HEADER.unpack_from(image.data)
        with np.errstate(all="ignore"):
            return np.where(pixels > 0, gain / (pixels.astype(np.float32) - offset), np.nan)


def colour_pixels(image: Any) -> np.ndarray:
    """Decode a colour image that has passed `image_size` to uint8 RGB [H, W, 3]."""
    encoding = encoding_of(image)
    if _is_compressed(image):
        with _decoding(image, "colour"), _open(image) as picture:
            pixels = np.atleast_3d(picture_array(picture))
        # OpenCV's codecs take the first channel for blue, so RGB that was not converted comes out swapped.
        swapped = re.search(r"compressed rgb|^rgb.*tiff compressed\s*$", image.format)
        order = "m" if pixels.shape[2] < 3 else "bgr" if swapped else "rgb"
    else:
        pixels, order = _view(image, "colour"), COLOUR_ENCODINGS[encoding][1]
    if "y" in order:
        return _from_yuv(pixels[..., order.index("y")], pixels[..., order.index("c")])
    if order == "m" and encoding.startswith("bayer_"):
        return _demosaic(to_bytes(pixels[..., 0]), encoding.removeprefix("bayer_")[:4])
    return to_bytes(pixels[..., [max(order.find(channel), 0) for channel in "rgb"]])


def picture_array(picture: Image.Image) -> np.ndarray:
    """One channel [H, W] in its own precision, or else RGB [H, W, 3]."""
    if picture.mode == "I" and picture.format in ("PNG", "PPM"):  # Pillow may widen their 16 bits to 32
        return np.asarray(picture).astype(np.uint16)
    return np.asarray(picture if picture.mode == "L" or picture.mode[0] in "IF" else picture.convert("RGB"))


def _view(image: Any, role: str) -> np.ndarray:
    """An uncompressed image's buffer, [H, W, C]."""
    code, order = (DEPTH_ENCODINGS[image.encoding], "d") if role == "depth" else COLOUR_ENCODINGS[image.encoding]
    kind, length = np.dtype((">" if image.is_bigendian else "<") + code), len(image.data)
    pixel, step = kind.itemsize * len(order), length // image.height if image.height else 0
    tight = image.width * pixel
    # Rows may be padded. But if they are longer by whole bytes for each pixel, the encoding is mislabelled.
    fits = 0 < tight <= step and step * image.height == length and (step == tight or step % image.width)
    if not fits or ("y" in order and image.width % 2):
        raise CloudError(
            f"the {role} image has {length:,} bytes, which do not fit {image.width}x{image.height} in {image.encoding}"
        )
    return np.ndarray((image.height, image.width, len(order)), kind, image.data, strides=(step, pixel, kind.itemsize))


def _is_compressed(image: Any) -> bool:
    return hasattr(image, "format")


def _is_rvl(image: Any) -> bool:
    return "compressedDepth rvl" in image.format


def _has_depth_header(image: Any) -> bool:
    return "compressedDepth" in image.format and bytes(image.data[:4]) != b"\x89PNG"


def _open(image: Any) -> Image.Image:
    return Image.open(BytesIO(memoryview(image.data)[_DEPTH_HEADER.size * _has_depth_header(image) :]), formats=_CODECS)


@contextmanager
def _decoding(image: Any, role: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a codec can raise anything on damaged data
        unknown = isinstance(error, Image.UnidentifiedImageError)
        cause = f"its data is none of {', '.join(_CODECS)}" if unknown else first_line(error)
        raise CloudError(f"cannot decode the {role} image ({image.format[:60]!r}): {cause}") from error


def _from_yuv(luma: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """BT.601 in the video range, as cv_bridge reads it. Each two pixels share one U and one V."""
    levels = np.arange(256)
    full_luma, full_chroma = (
        np.rint(values).clip(0, 255).astype(np.uint8)
        for values in ((levels - 16) * 255 / 219, (levels - 128) * 255 / 224 + 128)
    )
    planes = [full_luma[luma], *(full_chroma[chroma[:, first::2]].repeat(2, axis=1) for first in (0, 1))]
    return np.asarray(Image.merge("YCbCr", [Image.fromarray(plane) for plane in planes]).convert("RGB"))


def _demosaic(mosaic: np.ndarray, tile: str) -> np.ndarray:
    """Bilinear interpolation of a Bayer mosaic, whose first two rows of two pixels have the colours of `tile`."""
    sites = [np.s_[i // 2 :: 2, i % 2 :: 2, "rgb".index(channel)] for i, channel in enumerate(tile)]
    planes = np.zeros((*mosaic.shape, 3), np.uint16)
    for site in sites:
        planes[site] = mosaic[site[:2]]
    planes = np.pad(planes, ((1, 1), (1, 1), (0, 0)), "reflect")
    planes = planes[:-2] + 2 * planes[1:-1] + planes[2:]
    planes = planes[:, :-2] + 2 * planes[:, 1:-1] + planes[:, 2:]
    rgb = (planes // np.array([4, 8, 4], np.uint16)).astype(np.uint8)
    for site in sites:
        rgb[site] = mosaic[site[:2]]
    return rgb
