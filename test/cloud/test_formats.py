import os
from io import BytesIO

import laspy
import numpy as np
import OpenEXR
import pytest
import trimesh
from PIL import Image

from position3d_ros import CloudError, PointCloud
from position3d_ros.cli.inputs import read_input
from position3d_ros.cli.main import parser

RNG = np.random.default_rng(0)
DEPTH, PICTURE = RNG.integers(500, 900, (18, 24)).astype("u2"), RNG.integers(0, 256, (18, 24, 3), np.uint8)
CLOUD = PointCloud.from_depth(DEPTH, [[30, 0, 11.5], [0, 30, 8.5], [0, 0, 1]], PICTURE)
XYZ, RGB = CLOUD.xyz.reshape(-1, 3).astype(float), PICTURE.reshape(-1, 3)
NORMALS, INTENSITY = XYZ / np.linalg.norm(XYZ, axis=1)[:, None], RNG.integers(0, 256, len(XYZ))
PACKED = RGB @ [1 << 16, 1 << 8, 1]
FACES = np.arange(len(XYZ)).reshape(-1, 3)
UV = np.indices((18, 24))[::-1].reshape(2, -1).T / [23, -17] + [0, 1]
UTM = np.array([512345.0, 5412345.0, 300.0])


def command(*arguments):
    return read_input(parser().parse_args(["view", *map(str, arguments)]))


def check(cloud, xyz=XYZ, rgb=RGB):
    assert np.abs(cloud.xyz.reshape(-1, 3) - xyz).max() < 2e-4
    assert cloud.rgb is None if rgb is None else np.array_equal(cloud.rgb.reshape(-1, 3), rgb)


def text(*columns, delimiter=" "):
    np.savetxt(buffer := BytesIO(), np.column_stack(columns), "%.12g", delimiter)
    return buffer.getvalue()


def ply(names, *columns):
    properties = "".join(f"property float {name}\n" for name in ["x", "y", "z", *names.split()])
    return f"ply\nformat ascii 1.0\nelement vertex {len(XYZ)}\n{properties}end_header\n".encode() + text(*columns)


def pcd(encoding, body):
    head = f"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS {len(XYZ)}\nDATA {encoding}\n"
    return head.encode() + body


def overshooting(full):
    values = RGB * (full / 255)
    values[RGB == 255] *= 1.5
    return values


FILES = {
    "comma.ply": ply("red green blue", XYZ, RGB).replace(b".", b","),
    "to_1.ply": ply("red green blue", XYZ, overshooting(1)),
    "to_255.ply": ply("red green blue", XYZ, overshooting(255)),
    "to_65535.ply": ply("red green blue", XYZ, RGB * 257.0),
    "splat.ply": ply("f_dc_0 f_dc_1 f_dc_2 opacity", XYZ, (RGB / 255 - 0.5) * 2 * np.pi**0.5, INTENSITY),
    "number.pcd": pcd("ascii", text(XYZ, PACKED)),
    "opaque_number.pcd": pcd("ascii", text(XYZ, PACKED + (255 << 24))),
    "signed_number.pcd": pcd("ascii", text(XYZ, PACKED - (1 << 24))),
    "bits.pcd": pcd("ascii", text(XYZ, PACKED.astype("u4").view("f4"))),
    "cast.pcd": pcd("binary", np.c_[XYZ, PACKED].astype("<f4").tobytes()),
    "plain.xyz": text(XYZ, RGB),
    "floats.xyzrgb": text(XYZ, RGB / 255),
    "normals_first.xyz": text(XYZ, NORMALS, RGB),
    "normals_last.xyz": text(XYZ, RGB, NORMALS),
    "alpha.txt": text(XYZ, RGB, np.full(len(XYZ), 255), delimiter="\t"),
    "leica.pts": b"432\n" + text(XYZ, INTENSITY, RGB),
    "cloudcompare.asc": b"//X,Y,Z,R,G,B,Scalar field\n432\n" + text(XYZ, RGB, INTENSITY, delimiter=","),
    "reordered.csv": b'"Blue","Green","Red","X (m)","Y (m)","Z (m)"\n' + text(RGB[:, ::-1], XYZ, delimiter=","),
    "german.csv": b"\xef\xbb\xbfScan 1\n\n" + text(XYZ, RGB, delimiter=";").replace(b".", b",") + b";;;;;\n",
    "bytes.obj": b"".join(b"v " + line for line in text(XYZ, RGB).splitlines(True)) + b"usemtl a\nf 1 2 3\n",
    "vertices.obj": b"".join(b"v " + line for line in text(XYZ, RGB / 255).splitlines(True)),
}


@pytest.mark.parametrize("name", FILES)
def test_every_spelling_gives_the_same_cloud(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    check(PointCloud.read(tmp_path / name))
    with pytest.raises(CloudError, match="over the limit"):
        PointCloud.read(tmp_path / name, max_points=400)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ply", ply("red green blue", XYZ, RGB * 0 + 192)),
        ("a.pcd", pcd("ascii", text(XYZ, PACKED * 0))),
        ("a.xyz", text(XYZ, np.abs(NORMALS))),
        ("a.xyz", text(XYZ, INTENSITY)),
    ],
    ids=["grey", "black", "normals", "intensity"],
)
def test_what_is_no_colour_is_not_taken_for_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    check(PointCloud.read(tmp_path / name), rgb=None)


def test_bits_that_spell_whole_numbers_by_chance_stay_bits(tmp_path):
    rgb = np.array([[128, 128, 224], [146, 186, 128]]).repeat(len(XYZ) // 2, 0)
    floats = (rgb @ [1 << 16, 1 << 8, 1] + (0x4A << 24)).astype("u4").view("f4")
    (tmp_path / "a.pcd").write_bytes(pcd("binary", np.c_[XYZ, floats].astype("<f4").tobytes()))
    check(PointCloud.read(tmp_path / "a.pcd"), rgb=rgb)


def test_text_keeps_its_digits_far_from_the_origin(tmp_path):
    (tmp_path / "a.ply").write_bytes(ply("red green blue", XYZ + UTM, RGB))
    check(command(tmp_path / "a.ply"), XYZ + UTM)


@pytest.mark.parametrize("option", ["--scale", "--depth-scale"])
def test_a_cloud_in_millimetres_is_refused_until_it_is_scaled(tmp_path, option):
    PointCloud(XYZ * 1000, RGB).write(path := tmp_path / "a.ply")
    with pytest.raises(CloudError, match="--scale"):
        command(path)
    check(command(path, option, 0.001))
    for scale in (0, -1, "nan"):
        with pytest.raises(CloudError, match="positive number of metres per unit"):
            command(path, option, scale)


@pytest.mark.parametrize(("name", "full"), [("a.las", 65535), ("a.laz", 65535), ("b.las", 255)])
def test_las(tmp_path, name, full):
    las = laspy.create(point_format=2)
    las.header.offsets, las.header.scales = UTM, [1e-4] * 3
    (las.x, las.y, las.z), (las.red, las.green, las.blue) = (XYZ + UTM).T, RGB.T.astype("u2") * (full // 255)
    las.write(path := tmp_path / name)
    check(PointCloud.read(path), XYZ + UTM)
    path.write_bytes(path.read_bytes()[:-260])
    with pytest.raises(CloudError, match="cannot read"):
        PointCloud.read(path)


@pytest.mark.parametrize(
    ("array", "rgb"),
    [
        (XYZ, None),
        (XYZ.T, None),
        (CLOUD.xyz, None),
        (np.c_[XYZ, RGB], RGB),
        (np.dstack([CLOUD.xyz, PICTURE / 255]), RGB),
    ],
)
def test_npy_points(tmp_path, array, rgb):
    np.save(tmp_path / "a.npy", array)
    check(cloud := PointCloud.read(tmp_path / "a.npy"), rgb=rgb)
    assert cloud.xyz.ndim == array.ndim


def test_npy_is_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    with pytest.raises(CloudError, match="objects"):
        PointCloud.read(tmp_path / "a.npy")
    assert not (tmp_path / "sprung").exists()


def test_a_gltf_node_places_its_mesh(tmp_path):
    pose, scene = trimesh.transformations.euler_matrix(1, 2, 3), trimesh.Scene()
    scene.graph.update("parent", matrix=trimesh.transformations.translation_matrix([1, 2, 3]))
    mesh = trimesh.Trimesh(XYZ, FACES, vertex_colors=RGB, process=False)
    scene.add_geometry(mesh, parent_node_name="parent", transform=pose)
    scene.export(tmp_path / "a.glb")
    check(PointCloud.read(tmp_path / "a.glb"), XYZ @ pose[:3, :3].T + [1, 2, 3])


def textured_obj(folder, texture):
    lines = [b"mtllib a.mtl", b"usemtl skin"] + [b"v " + line for line in text(XYZ).splitlines()]
    lines += [b"vt " + line for line in text(UV).splitlines()]
    lines += [b"f %d/%d %d/%d %d/%d" % tuple(face) for face in FACES.repeat(2, 1) + 1]
    (folder / "a.obj").write_bytes(b"\n".join(lines))
    (folder / "a.mtl").write_text(f"newmtl skin\nmap_Kd {texture}\n")
    return folder / "a.obj"


def test_textures_give_the_colours(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a b.png")
    check(PointCloud.read(textured_obj(tmp_path, "a b.png")))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(PICTURE))
    visual = trimesh.visual.TextureVisuals(UV, material)
    trimesh.Trimesh(XYZ, FACES, visual=visual, process=False).export(tmp_path / "a.glb")
    check(PointCloud.read(tmp_path / "a.glb"))
    faces = f"element face {len(FACES)}\nproperty list uchar int vertex_indices\nend_header".encode()
    mesh = ply("s t", XYZ, UV).replace(b"end_header", faces).replace(b"1.0\n", b"1.0\ncomment TextureFile a b.png\n", 1)
    (tmp_path / "a.ply").write_bytes(mesh + text(np.full(len(FACES), 3), FACES))
    check(PointCloud.read(tmp_path / "a.ply"))
    (tmp_path / "a b.png").unlink()
    for name in ("a.obj", "a.ply"):
        check(PointCloud.read(tmp_path / name), rgb=None)


def test_a_mesh_opens_nothing_outside_its_folder_and_runs_no_program(tmp_path, monkeypatch):
    (folder := tmp_path / "mesh").mkdir()
    Image.fromarray(PICTURE).save(tmp_path / "outside.png")
    check(PointCloud.read(textured_obj(folder, "../outside.png")), rgb=None)
    Image.fromarray(PICTURE).save(folder / "a.eps")
    runs = []
    monkeypatch.setattr("PIL.EpsImagePlugin.Ghostscript", lambda *arguments, **_: runs.append(arguments))
    with pytest.raises(CloudError, match="EPS"):
        PointCloud.read(textured_obj(folder, "a.eps"))
    assert not runs


def save_exr(path, **channels):
    OpenEXR.File({}, {name: pixels.astype("f4") for name, pixels in channels.items()}).write(str(path))


DEPTH_FILES = {
    "millimetres.npy": lambda path: np.save(path, DEPTH),
    "metres.npy": lambda path: np.save(path, DEPTH[..., None] / 1000),
    "z.exr": lambda path: save_exr(path, R=PICTURE[..., 0], Z=DEPTH / 1000),
    "grey.exr": lambda path: save_exr(path, **dict.fromkeys("RGB", DEPTH / 1000)),
    "a.pgm": lambda path: Image.fromarray(DEPTH).save(path),
}


@pytest.mark.parametrize("name", DEPTH_FILES)
def test_depth_files(tmp_path, name):
    DEPTH_FILES[name](tmp_path / name)
    Image.fromarray(PICTURE).save(tmp_path / "rgb.png")
    check(command(tmp_path / name, "--intrinsics", 30, 30, 11.5, 8.5, "--color", tmp_path / "rgb.png"))
    with pytest.raises(CloudError, match="--intrinsics"):
        command(tmp_path / name)


@pytest.mark.parametrize("pixels", [PICTURE, PICTURE[..., 0]])
def test_an_8_bit_picture_of_depth_is_refused(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "a.png")
    with pytest.raises(CloudError, match="8-bit"):
        command(tmp_path / "a.png", "--intrinsics", 30, 30, 11.5, 8.5)


def test_a_truncated_exr_file_prints_nothing(tmp_path, capfd):
    save_exr(path := tmp_path / "a.exr", Z=DEPTH / 1000)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(CloudError, match="truncated"):
        command(path, "--intrinsics", 30, 30, 11.5, 8.5)
    assert capfd.readouterr() == ("", "")


def test_columns_that_could_be_either_are_not_guessed(tmp_path):
    (tmp_path / "a.xyz").write_bytes(text(XYZ, INTENSITY, RGB))
    with pytest.raises(CloudError, match="which of its 7 columns"):
        PointCloud.read(tmp_path / "a.xyz")


@pytest.mark.parametrize("suffix", ["las", "laz", "xyz", "obj", "glb", "gltf", "npy", "exr", "bag", "db3"])
@pytest.mark.parametrize("content", [b"", RNG.bytes(500)], ids=["empty", "noise"])
def test_a_broken_file_gets_one_line(tmp_path, suffix, content):
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(CloudError, match=r"^cannot read .*\Z"):
        command(path, *(["--intrinsics", 1, 1, 1, 1] if suffix == "exr" else []))
