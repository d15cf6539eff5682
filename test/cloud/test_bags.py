import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from position3d_ros import CloudError, PointCloud
from position3d_ros.cli.main import main
from position3d_ros.cloud.images import decode_images
from position3d_ros.cloud.io.bags import read_bag
from position3d_ros.cloud.pointcloud2 import pack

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
    records = pack(cloud)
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


def record(path, topics, storage=StoragePlugin.MCAP):
    with Writer(path, version=8, storage_plugin=storage) as bag:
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
    assert same(read_bag(bag, "points", at=2), later)
    with pytest.raises(CloudError, match=r"lasts 5\.0 s"):
        read_bag(bag, at=9)


def test_a_bag_of_images_gives_a_cloud(tmp_path):
    topics = {
        "/d/depth": [image(DEPTH, "16UC1", 1)],
        "/d/camera_info": [info()],
        "/infra": [image(RGB[..., 0], "mono8", 1)],
        "/colour": [image(RGB // 2, "rgb8", 0), image(RGB, "rgb8", 1)],
    }
    assert same(read_bag(record(tmp_path / "bag", topics)), CLOUD)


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
    assert all(same(decode_images(d, i, c), CLOUD) for d in depths for c in colours for i in (info(), doubled))
    assert decode_images(depths[0], info(), image(RGB.repeat(2, 0).repeat(2, 1), "rgb8")).rgb.shape == RGB.shape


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
        decode_images(image(DEPTH, "16UC1"), camera, colour)
