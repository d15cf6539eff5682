from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from position3d_ros import CloudError, PointCloud
from position3d_ros.cli.inputs import read_input
from position3d_ros.cli.main import main, parser
from position3d_ros.cloud.io.bags import read_bag
from position3d_ros.cloud.messages.images import decode_images
from position3d_ros.cloud.messages.pointcloud2 import pack

STORE = get_typestore(Stores.ROS2_JAZZY)
K = np.array([[50.0, 0, 19.5], [0, 50, 14.5], [0, 0, 1]])
RNG = np.random.default_rng(0)
DEPTH, RGB = RNG.integers(500, 900, (30, 40)).astype(np.uint16), RNG.integers(0, 255, (30, 40, 3)).astype(np.uint8)
CLOUD = PointCloud.from_depth(DEPTH, K, RGB)


def make(name, *values):
    package = {"Time": "builtin_interfaces", "Header": "std_msgs"}.get(name, "sensor_msgs")
    return STORE.types[f"{package}/msg/{name}"](*values)


def header(second, frame="optical"):
    return make("Header", make("Time", second, 0), frame)


def points(cloud, second=0):
    records = pack(cloud.xyz, cloud.rgb)
    fields = [make("PointField", name, 4 * i, 7, 1) for i, name in enumerate(records.dtype.names)]
    data = np.frombuffer(records.tobytes(), np.uint8)
    return make("PointCloud2", header(second), *records.shape, fields, False, 16, 16 * records.shape[1], data, False)


def image(pixels, encoding, second=0, frame="optical", padding=0):
    rows = np.pad(np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    big = pixels.dtype.byteorder == ">"
    return make("Image", header(second, frame), *pixels.shape[:2], encoding, big, rows.shape[1], rows.ravel())


def info(matrix=K, size=(30, 40)):
    region = make("RegionOfInterest", 0, 0, 0, 0, False)
    return make(
        "CameraInfo", header(0), *size, "", np.zeros(0), matrix.ravel(), np.zeros(9), np.zeros(12), 0, 0, region
    )


def record(path, topics, storage=StoragePlugin.MCAP, compression=None):
    writer = Writer(path, version=8, storage_plugin=storage)
    if compression:
        writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer as bag:
        for topic, messages in topics.items():
            connection = bag.add_connection(topic, messages[0].__msgtype__, typestore=STORE)
            for message in messages:
                data = STORE.serialize_cdr(message, message.__msgtype__)
                bag.write(connection, (100 + message.header.stamp.sec) * 10**9, data)
    return path


def same(first, second):
    return np.allclose(first.xyz, second.xyz, atol=1e-6) and np.array_equal(first.rgb, second.rgb)


@pytest.mark.parametrize(("storage", "suffix"), [(StoragePlugin.MCAP, "mcap"), (StoragePlugin.SQLITE3, "db3")])
def test_a_bag_gives_its_first_cloud_or_a_later_one(tmp_path, storage, suffix):
    later = PointCloud(CLOUD.xyz * 2, RGB)
    bag = record(tmp_path / "bag", {"/points": [points(CLOUD), points(later, 5)]}, storage)
    assert same(PointCloud.read(bag), CLOUD)
    assert same(PointCloud.read(next(bag.glob(f"*.{suffix}"))), CLOUD)
    assert same(PointCloud.from_raw(read_bag(bag, "points", at=2)), later)
    with pytest.raises(CloudError, match=r"lasts 5\.0 s"):
        PointCloud.from_raw(read_bag(bag, at=9))


def test_a_bag_of_images_gives_a_cloud(tmp_path):
    topics = {
        "/d/depth": [image(DEPTH, "16UC1", 1)],
        "/d/camera_info": [info()],
        "/infra": [image(RGB[..., 0], "mono8", 1)],
        "/colour": [image(RGB // 2, "rgb8", 0), image(RGB, "rgb8", 1)],
    }
    assert same(PointCloud.from_raw(read_bag(record(tmp_path / "bag", topics))), CLOUD)


def test_bad_bags_name_their_cause(tmp_path, capsys):
    two = record(tmp_path / "two", {"/a": [points(CLOUD)], "/b": [points(CLOUD)]})
    assert main(["ground", str(two), "the mug"]) == 1
    assert "choose one of its topics: /a, /b" in capsys.readouterr().err
    (tmp_path / "cut.mcap").write_bytes(next(two.glob("*.mcap")).read_bytes()[:2000])
    bad = {
        record(tmp_path / "none", {"/info": [info()]}): "no PointCloud2",
        record(tmp_path / "bare", {"/d/depth": [image(DEPTH, "16UC1")]}): "/d/camera_info",
        tmp_path / "cut.mcap": "cannot read",
        tmp_path: "cannot read",
    }
    for path, cause in bad.items():
        with pytest.raises(CloudError, match=cause):
            PointCloud.read(path)


def test_every_image_layout_gives_the_same_cloud():
    alpha = np.dstack([RGB, RGB[..., 0]])
    depths = [image(DEPTH.astype(">u2"), "16UC1", padding=4), image((DEPTH / 1000).astype("f4"), "32FC1")]
    colours = [image(RGB[..., ::-1], "bgr8", padding=3), image(alpha, "rgba8")]
    doubled = info(np.array([[100.0, 0, 39.5], [0, 100, 29.5], [0, 0, 1]]), (60, 80))
    assert all(
        same(PointCloud.from_raw(decode_images(d, i, c)), CLOUD)
        for d in depths
        for c in colours
        for i in (info(), doubled)
    )
    assert (
        PointCloud.from_raw(decode_images(depths[0], info(), image(RGB.repeat(2, 0).repeat(2, 1), "rgb8"))).rgb.shape
        == RGB.shape
    )


@pytest.mark.parametrize(
    ("colour", "camera", "cause"),
    [
        (image(RGB, "rgb8", frame="other"), info(), "not aligned"),
        (image(RGB[:20], "rgb8"), info(), "not aligned"),
        (image(RGB, "yuyv"), info(), "yuyv"),
        (image(RGB, "rgba8"), info(), "do not fit"),
        (None, info(K * 0), "calibrate"),
    ],
)
def test_bad_images_name_their_cause(colour, camera, cause):
    with pytest.raises(CloudError, match=cause):
        PointCloud.from_raw(decode_images(image(DEPTH, "16UC1"), camera, colour))


def compressed(pixels, label, prefix=b""):
    Image.fromarray(pixels).save(buffer := BytesIO(), "PNG")
    return make("CompressedImage", header(0), label, np.frombuffer(prefix + buffer.getvalue(), np.uint8))


def in_frame(message, frame):
    return replace(message, header=header(0, frame))


CAMERA = {"/d/depth": [image(DEPTH, "16UC1")], "/d/camera_info": [info()], "/c/image": [image(RGB, "rgb8")]}
BARE = points(PointCloud(CLOUD.xyz, RGB * 0))
BAGS = {
    "compressed": {
        "/d/depth/compressedDepth": [compressed(DEPTH, "16UC1; compressedDepth png", bytes(12))],
        "/d/camera_info": [info()],
        "/c/image/compressed": [compressed(RGB, "rgb8; png compressed bgr8")],
    },
    "both transports": CAMERA | {"/c/image/compressed": [compressed(RGB // 2, "png")]},
    "the picture's info": {name.replace("/d/cam", "/c/cam"): messages for name, messages in CAMERA.items()},
    "a late picture": CAMERA
    | {"/d/depth": [image(DEPTH * 2, "16UC1"), image(DEPTH, "16UC1", 9)], "/c/image": [image(RGB, "rgb8", 9)]},
    "a cloud without colour": CAMERA | {"/points": [BARE]},
    "unaligned depth too": CAMERA | {"/u/depth": [image(DEPTH * 2, "16UC1", frame="depth_optical")]},
    "infrared too": CAMERA | {"/ir": [image(DEPTH, "mono16")]},
    "another camera's picture": CAMERA | {"/rear": [image(RGB // 2, "rgb8", frame="rear")]},
}


@pytest.mark.parametrize("name", BAGS)
def test_one_camera_needs_no_choice(tmp_path, name):
    assert same(PointCloud.from_raw(read_bag(record(tmp_path / "bag", BAGS[name]))), CLOUD)


def test_a_lidar_or_a_second_picture_needs_a_choice(tmp_path):
    others = {"/lidar": [in_frame(points(CLOUD), "velodyne")], "/debug": [image(RGB // 2, "rgb8")]}
    bag = record(tmp_path / "bag", CAMERA | others)
    with pytest.raises(CloudError, match=r"/lidar, /d/depth \(with --topic"):
        PointCloud.from_raw(read_bag(bag))
    with pytest.raises(CloudError, match=r"/c/image, /debug \(with --color-topic"):
        PointCloud.from_raw(read_bag(bag, "/d/depth"))
    assert same(PointCloud.from_raw(read_bag(bag, colour_topic="/c/image")), CLOUD)
    assert PointCloud.from_raw(read_bag(bag, "/d/depth", colour_topic="")).rgb is None


def test_a_picture_with_another_field_of_view_is_refused(tmp_path):
    with pytest.raises(CloudError, match="not aligned"):
        PointCloud.from_raw(
            read_bag(record(tmp_path / "bag", CAMERA | {"/c/camera_info": [info(K @ np.diag([1.5, 1.5, 1]))]}))
        )


def test_a_bag_takes_a_depth_scale(tmp_path):
    bag = record(tmp_path / "bag", CAMERA | {"/d/depth": [image(DEPTH * 10, "16UC1")], "/points": [points(CLOUD)]})
    assert same(read_input(parser().parse_args(["view", str(bag), "--depth-scale", "0.0001"])), CLOUD)


@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
@pytest.mark.parametrize("storage", StoragePlugin)
def test_a_packed_bag_needs_no_metadata(tmp_path, storage, mode):
    bag = record(tmp_path / "bag", CAMERA, storage, mode)
    (bag / "metadata.yaml").unlink()
    assert same(PointCloud.read(bag), CLOUD)
    assert same(PointCloud.read(next(bag.iterdir())), CLOUD)


def test_a_killed_recording_gives_what_was_written_whole(tmp_path):
    (file,) = record(tmp_path / "bag", {"/points": [points(CLOUD, second) for second in range(80)]}).glob("*.mcap")
    file.write_bytes(file.read_bytes()[:-100_000])
    assert same(PointCloud.from_raw(read_bag(file.parent, at=3)), CLOUD)


def test_a_split_bag_is_read_across_its_files_but_two_bags_are_not_merged(tmp_path):
    for name, topics in (("a_0", {"/points": [BARE]}), ("a_1", {"/points": [points(CLOUD, 5)]})):
        next(record(tmp_path / name, topics).glob("*.mcap")).rename(tmp_path / f"{name}.mcap")
    assert same(PointCloud.from_raw(read_bag(tmp_path, at=2)), CLOUD)
    (tmp_path / "a_1.mcap").rename(tmp_path / "b_0.mcap")
    with pytest.raises(CloudError, match="several bags"):
        PointCloud.from_raw(read_bag(tmp_path))


def test_a_ros_1_bag(tmp_path):
    store = get_typestore(Stores.ROS1_NOETIC)
    with rosbag1.Writer(tmp_path / "a.bag") as bag:
        for topic, (message,) in CAMERA.items():
            kind = message.__msgtype__
            data = STORE.cdr_to_ros1(STORE.serialize_cdr(message, kind), kind)
            bag.write(bag.add_connection(topic, kind, typestore=store), 10**9, data)
    assert same(PointCloud.read(tmp_path / "a.bag"), CLOUD)
