import struct
from io import BytesIO
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from position3d_ros import CloudError, PointCloud
from position3d_ros.cloud.camera_info import Lens
from position3d_ros.cloud.messages.images import count_pixels, decode_images, info_topic

HEADER = SimpleNamespace(frame_id="optical")
K = np.array([[100.0, 0, 79.5], [0, 100, 59.5], [0, 0, 1]])
ROWS, COLUMNS = np.indices((120, 160))
DEPTH = (600 + 2 * ROWS + COLUMNS % 7).astype(np.uint16) * (COLUMNS % 50 > 2)
RGB = np.dstack([40 + ROWS, 200 - COLUMNS // 2, 60 + COLUMNS // 2]).astype(np.uint8)
CLOUD = PointCloud.from_depth(DEPTH, K, RGB)


def image(pixels, encoding):
    size = {"height": pixels.shape[0], "width": pixels.shape[1]}
    return SimpleNamespace(header=HEADER, encoding=encoding, is_bigendian=False, data=pixels.tobytes(), **size)


def compressed(label, data):
    return SimpleNamespace(header=HEADER, format=label, data=data)


def saved(pixels, codec="PNG"):
    Image.fromarray(pixels).save(buffer := BytesIO(), codec, quality=95)
    return buffer.getvalue()


def rvl(pixels):
    numbers, last, runs = [], 0, [list(run) for _, run in groupby(pixels.ravel().tolist(), bool)]
    for zeros, values in zip(runs[::2], runs[1::2], strict=True):  # the image begins with a zero
        numbers += [len(zeros), len(values)]
        for value in values:
            numbers.append(2 * (value - last) if value >= last else 2 * (last - value) - 1)
            last = value
    digits = ""
    for number in numbers:
        *low, high = f"{number:o}"[::-1]
        digits += "".join(f"{8 + int(digit):x}" for digit in low) + high
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4").astype("<u4")
    return struct.pack("<2I", *pixels.shape[::-1]) + words.tobytes()


def info(k=K, p=K, d=(), model="plumb_bob", size=(160, 120), binning=0, roi=(0, 0, 0, 0)):
    return SimpleNamespace(
        k=k.ravel(),
        p=np.c_[p, np.zeros(3)].ravel(),
        d=d,
        distortion_model=model,
        width=size[0],
        height=size[1],
        binning_x=binning,
        binning_y=binning,
        roi=SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))),
    )


def yuv(order):
    r, g, b = np.moveaxis(RGB / 255, -1, 0)
    luma = 0.299 * r + 0.587 * g + 0.114 * b
    chroma = 128 + 224 * np.where(COLUMNS % 2, (r - luma) / 1.402, (b - luma) / 1.772)
    return np.dstack([chroma, 16 + 219 * luma][::order]).round().astype(np.uint8)


def mosaic(tile):
    channel = np.array(["rgb".index(name) for name in tile])[2 * (ROWS % 2) + COLUMNS % 2]
    return RGB[ROWS, COLUMNS, channel]


GAIN, OFFSET = 100 * 101, 1 - 100 * 101 / 10
INVERSE = np.where(DEPTH > 0, GAIN / (DEPTH.clip(1) / 1000) + OFFSET, 0).astype(np.uint16)
QUANTISATION = struct.pack("<i2f", 0, GAIN, OFFSET)
DEPTHS = {
    "64FC1": image(DEPTH / 1000, "64FC1"),
    "32SC1": image(DEPTH.astype("i4"), "32SC1"),
    "png": compressed("16UC1; compressedDepth png", bytes(12) + saved(DEPTH)),
    "old png": compressed("16UC1; compressedDepth", bytes(12) + saved(DEPTH)),
    "plain png": compressed("png", saved(DEPTH)),
    "rvl": compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(DEPTH)),
    "inverse png": compressed("32FC1; compressedDepth png", QUANTISATION + saved(INVERSE)),
    "inverse rvl": compressed("32FC1; compressedDepth rvl", QUANTISATION + rvl(INVERSE)),
}
COLOURS = {
    "8UC3": image(RGB[..., ::-1], "8UC3"),
    "8UC4": image(RGB[..., [2, 1, 0, 0]], "8UC4"),
    "rgb16": image(RGB.astype("u2") * 257, "rgb16"),
    "32FC3": image((RGB[..., ::-1] / 255).astype("f4"), "32FC3"),
    "uyvy": image(yuv(1), "yuv422"),
    "yuyv": image(yuv(-1), "yuv422_yuy2"),
    **{tile: image(mosaic(tile), f"bayer_{tile}8") for tile in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer16": image(mosaic("rggb").astype("u2") * 257, "bayer_rggb16"),
    "jpeg": compressed("rgb8; jpeg compressed bgr8", saved(RGB, "JPEG")),
    "bare jpeg": compressed("jpeg", saved(RGB, "JPEG")),
    "swapped png": compressed("rgb8; png compressed rgb8", saved(RGB[..., ::-1])),
    "bayer png": compressed("bayer_grbg8; png compressed ", saved(mosaic("grbg"))),
}


@pytest.mark.parametrize("name", DEPTHS)
def test_every_depth_encoding_gives_the_same_points(name):
    assert count_pixels(DEPTHS[name], None, 20_000) == DEPTH.size
    assert np.allclose(
        PointCloud.from_raw(decode_images(DEPTHS[name], info())).xyz, CLOUD.xyz, atol=2e-4, equal_nan=True
    )
    with pytest.raises(CloudError, match="over the limit"):
        count_pixels(DEPTHS[name], None, 19_000)


@pytest.mark.parametrize("name", COLOURS)
def test_every_colour_encoding_gives_the_same_colours(name):
    assert (
        np.abs(PointCloud.from_raw(decode_images(DEPTHS["png"], info(), COLOURS[name])).rgb - RGB.astype(int)).max()
        <= 4
    )


def test_16_bit_grey_is_scaled():
    cloud = PointCloud.from_raw(decode_images(DEPTHS["png"], info(), image(RGB[..., 0].astype("u2") * 257, "mono16")))
    assert np.array_equal(cloud.rgb, RGB[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("depth", "cause"),
    [
        (image(RGB[..., 0], "mono8"), "8-bit"),
        (compressed("16UC1; jpeg compressed mono8", saved(RGB[..., 0], "JPEG")), "8-bit.*compressedDepth"),
        (compressed("16UC1; compressedDepth rvl", DEPTHS["rvl"].data[:-400]), "truncated"),
        (compressed("16UC1; compressedDepth rvl", DEPTHS["rvl"].data[:20] + b"\xf7" * 99), "damaged"),
        (compressed("16UC1; compressedDepth png", DEPTHS["png"].data[:200]), "truncated"),
        (compressed("h264", bytes(99)), "h264"),
    ],
)
def test_bad_depth_names_its_cause(depth, cause):
    with pytest.raises(CloudError, match=cause):
        PointCloud.from_raw(decode_images(depth, info()))


@pytest.mark.parametrize("topic", ["/depth/image_rect", "/depth/image_rect_raw/compressedDepth", "/zed/depth", ""])
def test_rectified_depth_is_projected_with_p(topic):
    camera = info(k=K + np.array([[9, 0, 4], [0, 9, -3], [0, 0, 0]]), d=(-0.2, 0.1, 0, 0, 0))
    assert np.allclose(
        PointCloud.from_raw(decode_images(DEPTHS["png"], camera, topic=topic)).xyz, CLOUD.xyz, equal_nan=True
    )


@pytest.mark.parametrize("step", [1, 2])
def test_a_region_and_binning_keep_each_point_in_place(step):
    part = np.s_[20:100:step, 40:140:step]
    cloud = PointCloud.from_raw(decode_images(image(DEPTH[part], "16UC1"), info(binning=step, roi=(40, 20, 100, 80))))
    assert np.allclose(cloud.xyz, CLOUD.xyz[part], atol=1e-6, equal_nan=True)


@pytest.mark.parametrize(
    ("model", "d", "expected"),
    [
        ("plumb_bob", (-0.2, 0.05, 0.01, -0.02, 0.01), (0.5 * 0.946549 - 0.0178, -0.2 * 0.946549 + 0.0077)),
        ("rational_polynomial", (0.3, 0, 0, 0, 0, 0.5, 0, 0), (0.5 * 1.087 / 1.145, -0.2 * 1.087 / 1.145)),
        ("equidistant", (0.1, 0, 0, 0), (0.5 * 0.939679, -0.2 * 0.939679)),
    ],
)
def test_a_raw_image_has_its_distortion_undone(model, d, expected):
    lens = Lens(model, d)
    assert np.allclose(lens.distort(np.array([0.5, -0.2])), expected, atol=1e-4)
    slopes = lens.undistort((np.dstack([COLUMNS, ROWS]) - K[:2, 2]) / 100)
    # The scene is a slanted plane, whose colour tells where on it a point lies.
    depth = 1 / (1 + 0.3 * slopes[..., 0])
    paint = np.dstack([128 + 80 * slopes * depth[..., None], ROWS]).clip(0, 255).round().astype(np.uint8)
    images = image(depth, "64FC1"), info(p=K * [[0.8], [0.8], [1]], d=d, model=model), image(paint, "rgb8")
    cloud = PointCloud.from_raw(decode_images(*images, topic="/depth/image_raw"))
    assert cloud.valid().all()
    assert np.abs(cloud.xyz @ [0.3, 0, 1] - 1).max() < 0.005
    assert np.abs((cloud.rgb[..., :2] - 128.0) / 80 - cloud.xyz[..., :2]).mean() < 0.005


def test_an_unknown_distortion_is_refused():
    with pytest.raises(CloudError, match="double_sphere"):
        PointCloud.from_raw(decode_images(DEPTHS["png"], info(d=(0.1, 0.5), model="double_sphere"), topic="image_raw"))


def test_the_camera_info_lies_beside_the_image():
    assert info_topic("/cam/depth/image_raw/compressedDepth") == info_topic("/cam/depth/x") == "/cam/depth/camera_info"
    assert info_topic("depth") == "camera_info"
