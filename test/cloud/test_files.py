import numpy as np
import open3d as o3d
import pytest
from hypothesis import given
from support import rngs

from position3d_ros import CloudError, PointCloud

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(300, 3)).round(1).astype(np.float32)
COLOURS = RNG.integers(0, 4, (300, 3), np.uint8) * 80
WRITERS = {
    "ascii.pcd": {"write_ascii": True},
    "binary.pcd": {},
    "compressed.pcd": {"compressed": True},
    "ascii.ply": {"write_ascii": True},
    "binary.ply": {},
}
ORGANISED_PCD = """# .PCD v.7
FIELDS x y z _ rgb _
SIZE 4 4 4 1 4 1
TYPE F F F U U U
COUNT 1 1 1 2 1 1
WIDTH 2
HEIGHT 2
VIEWPOINT 1 2 3 1 0 0 0
POINTS 4
DATA ascii
1 2 3 0 0 16711680 0
nan nan nan 0 0 65280 0
4 5 6 0 0 255 0
7 8 9 0 0 4278190080 0
"""
MESH_PLY = """ply
format ascii 1.0
comment a mesh
element vertex 3
property float x
property float y
property float z
property float red
property float green
property float blue
element face 1
property list uchar int vertex_indices
end_header
1 2 3 1 0 0
4 5 6 0 1 0
7 8 9 0 0 1
3 0 1 2
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(POINTS))
    cloud.colors = o3d.utility.Vector3dVector(COLOURS / 255)
    for name, options in WRITERS.items():
        o3d.io.write_point_cloud(str(folder / name), cloud, **options)
    return folder


@pytest.mark.parametrize("name", WRITERS)
def test_reads_what_open3d_writes(files, name):
    cloud = PointCloud.read(files / name)
    assert np.allclose(cloud.xyz, POINTS)
    assert np.array_equal(cloud.rgb, COLOURS)


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(files, name, tmp_path):
    data = (files / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(CloudError, match="truncated"):
        PointCloud.read(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_the_limit_is_checked_from_the_header(files, name):
    with pytest.raises(CloudError, match="300 points, over the limit of 299"):
        PointCloud.read(files / name, max_points=299)


@pytest.mark.parametrize("name", WRITERS)
@given(rng=rngs)
def test_a_corrupted_file_gives_a_cloud_or_a_one_line_error(files, name, rng):
    data = np.frombuffer((files / name).read_bytes(), np.uint8).copy()
    data[rng.integers(320, size=2)] = rng.choice(list(b"0123456789 -\nxF\xff"), 2)
    (files / f"bad_{name}").write_bytes(data.tobytes())
    try:
        assert PointCloud.read(files / f"bad_{name}").xyz.shape[-1] == 3
    except CloudError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("save", [str, lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text + "\n\n"])
def test_text_files_as_editors_save_them(tmp_path, save):
    (tmp_path / "a.PCD").write_bytes(save(ORGANISED_PCD).encode())
    cloud = PointCloud.read(tmp_path / "a.PCD")
    assert cloud.valid().tolist() == [True, False, True, True]
    assert cloud.rgb.tolist() == [[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [0, 0, 0]]]
    assert cloud.viewpoint.tolist() == [1, 2, 3]
    (tmp_path / "a.ply").write_bytes(save(MESH_PLY).encode())
    cloud = PointCloud.read(tmp_path / "a.ply")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert np.array_equal(cloud.rgb, 255 * np.eye(3))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pcd", None, "No such file"),
        ("a.pcd", b"", "header lacks"),
        ("a.ply", b"\x89PNG", "no PLY header"),
        ("a.e57", b"", "only .pcd and .ply"),
    ],
)
def test_unreadable_files(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(CloudError, match=cause):
        PointCloud.read(tmp_path / name)


def test_open3d_reads_what_we_write(tmp_path):
    PointCloud(POINTS, COLOURS).write(tmp_path / "out.ply")
    cloud = o3d.io.read_point_cloud(str(tmp_path / "out.ply"))
    assert np.allclose(cloud.points, POINTS)
    assert np.allclose(cloud.colors, COLOURS / 255)


VERTICES = b"element vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
FACES = b"element face 2\nproperty list uchar int vertex_indices\n"
CORNERS = np.arange(12).reshape(4, 3)
LITTLE, TEXT = CORNERS.astype("<f4").tobytes(), b"0 1 2\n3 4 5\n6 7 8 \n9 10 11\n"
TRIANGLE_AND_QUAD = b"\x03" + np.arange(3, dtype="<i4").tobytes() + b"\x04" + np.arange(4, dtype="<i4").tobytes()


@pytest.mark.parametrize(
    ("encoding", "header", "body"),
    [
        (b"binary_big_endian", VERTICES, CORNERS.astype(">f4").tobytes()),
        (b"binary_little_endian", VERTICES, LITTLE + b"\n"),
        (b"binary_little_endian", b"comment C:\\Users\\J\xf6rg\n" + VERTICES, LITTLE),
        (b"binary_little_endian", VERTICES + FACES, LITTLE + TRIANGLE_AND_QUAD),
        (
            b"binary_little_endian",
            VERTICES + b"element face 0\nelement camera 1\nproperty float a\n",
            LITTLE + bytes(4),
        ),
        (b"binary_little_endian", b"element camera 1\nproperty float a\n" + VERTICES, bytes(4) + LITTLE),
        (b"ascii", b"element camera 1\nproperty float a\n" + VERTICES, b"7\n" + TEXT),
        (b"ascii", VERTICES + b"property uchar quality\n", TEXT.replace(b"\n", b" 255.0\n")),
        (b"ascii", VERTICES + FACES, TEXT + b"3 0 1 2\n4 0 1 2 3\n"),
    ],
    ids=[
        "big-endian",
        "trailing newline",
        "latin-1",
        "mixed faces",
        "PCL",
        "VCG",
        "VCG ascii",
        "savetxt",
        "mixed ascii faces",
    ],
)
def test_ply_as_other_tools_write_it(tmp_path, encoding, header, body):
    (tmp_path / "a.ply").write_bytes(b"ply\nformat " + encoding + b" 1.0\n" + header + b"end_header\n" + body)
    assert np.array_equal(PointCloud.read(tmp_path / "a.ply").xyz, CORNERS)
