from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from position3d_ros import CloudError, PointCloud
from position3d_ros.cloud.messages.pointcloud2 import decode, pack

CODES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8}
XYZ = {"x": ("f4", 0), "y": ("f4", 4), "z": ("f4", 8)}
LAYOUTS = {
    "zed": (16, XYZ | {"rgb": ("f4", 12)}),
    "realsense": (20, XYZ | {"rgb": ("f4", 16)}),
    "gazebo": (24, XYZ | {"rgb": ("f4", 16)}),
    "kinect": (32, XYZ | {"rgb": ("f4", 16), "intensity": ("f4", 20)}),
    "uint rgba": (16, XYZ | {"rgba": ("u4", 12)}),
    "channels": (15, XYZ | {"r": ("u1", 12), "g": ("u1", 13), "b": ("u1", 14)}),
    "float channels": (24, XYZ | {"r": ("f4", 12), "g": ("f4", 16), "b": ("f4", 20)}),
    "doubles, reordered": (29, {"rgb": ("u4", 1), "z": ("f8", 5), "y": ("f8", 13), "x": ("f8", 21)}),
}
RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(6, 8, 3)).astype(np.float32)
COLOURS = RNG.integers(0, 256, (6, 8, 3), np.uint8)


def message(layout="zed", big_endian=False, padding=0, **changes):
    """Written one value at a time. Alpha is 255, so that many float colours spell NaN."""
    step, fields = LAYOUTS[layout]
    order, row_step = ">" if big_endian else "<", 8 * step + padding
    data = bytearray(6 * row_step)
    for row, column in np.ndindex(6, 8):
        r, g, b = map(int, COLOURS[row, column])
        for name, (kind, offset) in fields.items():
            if name in ("rgb", "rgba"):
                value = np.array(0xFF << 24 | r << 16 | g << 8 | b, order + "u4")
            elif name in "rgb":
                value = np.array(COLOURS[row, column, "rgb".index(name)] / (255 if kind == "f4" else 1), order + kind)
            else:
                value = np.array(POINTS[row, column, "xyz".find(name)], order + kind)
            start = row * row_step + column * step + offset
            data[start : start + value.nbytes] = value.tobytes()
    described = [
        SimpleNamespace(name=name, offset=at, datatype=CODES[kind], count=1) for name, (kind, at) in fields.items()
    ]
    attributes = {"height": 6, "width": 8, "point_step": step, "row_step": row_step, "is_bigendian": big_endian}
    attributes["header"] = SimpleNamespace(frame_id="camera")
    return SimpleNamespace(**attributes | {"fields": described, "data": bytes(data)} | changes)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize(("padding", "changes"), [(0, {}), (12, {}), (0, {"row_step": 99999}), (12, {"row_step": 0})])
def test_every_layout_gives_the_same_cloud(layout, big_endian, padding, changes):
    cloud = PointCloud.from_raw(decode(message(layout, big_endian, padding, **changes)))
    assert np.array_equal(cloud.xyz, POINTS)
    assert np.array_equal(cloud.rgb, COLOURS)


@pytest.mark.parametrize(
    ("frame", "forward", "turned"),
    [("rgbd_optical_frame", 0, True), ("rgbd_optical_frame", 2, False), ("link", 0, False)],
)
def test_points_with_x_forward_are_turned_if_their_frame_is_called_optical(frame, forward, turned):
    xyz = POINTS.copy()
    xyz[..., forward] = np.abs(xyz[..., forward]) + 0.1
    cloud = PointCloud.from_raw(
        decode(message(data=pack(xyz, COLOURS).tobytes(), header=SimpleNamespace(frame_id=frame)))
    )
    assert np.array_equal(cloud.xyz, xyz[..., [1, 2, 0]] * [-1, -1, 1] if turned else xyz)


def test_one_row_is_unorganised_and_colour_is_optional():
    cloud = PointCloud.from_raw(decode(message(height=1, width=48, fields=message().fields[:3])))
    assert np.array_equal(cloud.xyz, POINTS.reshape(-1, 3))
    assert cloud.rgb is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data": message().data[:-5]}, "truncated: 763 bytes, for height 6, width 8, point_step 16"),
        ({"height": 1, "width": 8}, "wrong length"),
        ({"width": 0}, "empty"),
        ({"fields": message().fields[1:]}, "needs fields x, y and z"),
        ({"fields": message("gazebo").fields}, "does not fit in point_step"),
        ({"width": 2**32 - 1}, "over the limit of 20,000,000"),
    ],
)
def test_malformed_messages_name_their_fault(changes, cause):
    with pytest.raises(CloudError, match=cause):
        PointCloud.from_raw(decode(message(**changes)))


sizes = st.one_of(st.integers(0, 50), st.sampled_from([128, 768, 2**31, 2**32 - 1]))
fields = st.builds(SimpleNamespace, name=st.sampled_from([*"xyzrgb", "rgb"]), offset=sizes, datatype=st.integers(0, 9))


@given(
    st.dictionaries(st.sampled_from(["height", "width", "point_step", "row_step"]), sizes), st.lists(fields, max_size=3)
)
def test_any_header_gives_a_cloud_or_a_cloud_error(changes, extra):
    mangled = message(fields=message().fields + extra, **changes)
    try:
        assert len(PointCloud.from_raw(decode(mangled))) == mangled.height * mangled.width
    except CloudError as error:
        assert "\n" not in str(error)


def test_pack_writes_what_decode_reads():
    records = pack(POINTS, COLOURS)
    cloud = PointCloud.from_raw(decode(message(data=records.tobytes())))
    assert records.shape == (6, 8)
    assert np.array_equal(cloud.xyz, POINTS)
    assert np.array_equal(cloud.rgb, COLOURS)
