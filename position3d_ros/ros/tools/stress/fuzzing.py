"""This trial feeds corrupt PointCloud2 messages to the node, and corrupt files to the parsers."""

import array
import re
import tempfile
import time
import tracemalloc
from collections import Counter
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.random import Generator
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from tqdm import trange

from position3d_ros.cloud.messages.pointcloud2 import pack
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.samples import Tabletop
from position3d_ros.errors import CloudError
from position3d_ros.ros.messages import cloud_message, seconds
from position3d_ros.ros.node.refusal import ANSWERED, STATUS_NAMES, Status
from position3d_ros.ros.tools.harness import FRAME
from position3d_ros.ros.tools.stress.fixtures import Metrics, running_node

_MESSAGES, _FILES = 300, 20_000
_NUMBERS = [0, 1, 2, 3, 7, 12, 16, 255, 65_536, 19_999_999, 2**31 - 1, 2**32 - 1]
_LARGE = 500e6  # bytes


def fuzz(scale: float, parameters: list[str]) -> Metrics:
    rng, shot = np.random.default_rng(3), Tabletop().photograph(width=48)
    cloud = PointCloud(shot.xyz, shot.rgb)
    with running_node(parameters) as (harness, process):
        harness.ask_about(cloud, "the bowl")
        before = peak = process.memory_info().rss
        responses = []
        for _ in trange(round(_MESSAGES * scale), desc="messages"):
            responses.append(harness.ask_about(_corrupt_message(rng, cloud), "the bowl"))
            peak = max(peak, process.memory_info().rss)
    files = _fuzz_files(rng, cloud, round(_FILES * scale))
    harmless = all(response.status in (*ANSWERED, Status.NO_CLOUD) for response in responses)
    return {
        "passed": harmless and peak - before < _LARGE and files["largest allocation (MB)"] < _LARGE / 1e6,
        "messages": Counter(STATUS_NAMES[response.status] for response in responses),
        "longest (s)": round(max(seconds(response.elapsed) for response in responses), 2),
        "growth (MB)": round((peak - before) / 1e6),
        "files": files,
    }


def _corrupt_message(rng: Generator, cloud: PointCloud) -> PointCloud2:
    message = cloud_message(cloud, Header(frame_id=FRAME))
    for _ in range(rng.integers(1, 4)):
        field, number = message.fields[rng.integers(len(message.fields))], int(rng.choice(_NUMBERS))
        match rng.integers(7):
            case 0:
                setattr(message, str(rng.choice(["width", "height", "point_step", "row_step"])), number)
            case 1:
                field.offset = number
            case 2:
                field.datatype, field.count = int(rng.integers(10)), number
            case 3:
                field.name = str(rng.choice(["x", "z", "rgb", "rgba", "r", ""]))
            case 4:
                message.is_bigendian = True
            case 5:
                message.width, message.height = message.height, message.width
            case _:
                message.data = array.array("B", _corrupt_bytes(rng, bytes(message.data)))
    return message


def _corrupt_bytes(rng: Generator, data: bytes) -> bytes:
    if rng.random() < 0.2 or not data:
        return data[: rng.integers(len(data) + 1)]
    corrupt, places = np.frombuffer(data, np.uint8).copy(), rng.integers(len(data), size=rng.choice([1, 30, 10_000]))
    corrupt[places] = rng.integers(256, size=len(places))
    return corrupt.tobytes()


def _fuzz_files(rng: Generator, cloud: PointCloud, count: int) -> Metrics:
    """Any error but a CloudError ends the trial."""
    outcomes, longest = Counter[str](), 0.0
    with tempfile.TemporaryDirectory() as folder:
        originals = _files(cloud.select(np.flatnonzero(cloud.valid())[:60]), Path(folder))
        tracemalloc.start()
        for _ in trange(count, desc="files"):
            suffix, data = originals[rng.integers(len(originals))]
            numbers = list(re.finditer(rb"\d+", data[:300]))
            start, end = numbers[rng.integers(len(numbers))].span()
            recounted = data[:start] + b"%d" % (rng.choice(_NUMBERS) * rng.choice([1, 1, -1, 10**6])) + data[end:]
            path = Path(folder) / f"spoiled{suffix}"
            path.write_bytes(recounted if rng.random() < 0.5 else _corrupt_bytes(rng, data))
            started = time.monotonic()
            try:
                PointCloud.read(path)
                outcomes["read"] += 1
            except CloudError:
                outcomes["refused"] += 1
            longest = max(longest, time.monotonic() - started)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return {**outcomes, "longest (s)": round(longest, 3), "largest allocation (MB)": round(peak / 1e6, 1)}


def _files(cloud: PointCloud, folder: Path) -> list[tuple[str, bytes]]:
    """The cloud in each encoding of PCD and PLY, with the suffix."""
    cloud.write(folder / "cloud.ply")
    records, count = pack(cloud.xyz, cloud.rgb)[0], len(cloud)
    pcd = f"VERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH {count}\nHEIGHT 1\n"
    pcd += f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA "
    ply = f"ply\nformat ascii 1.0\nelement vertex {count}\n" + "".join(f"property float {name}\n" for name in "xyzw")
    text = "".join(f"{x} {y} {z} 0\n" for x, y, z in cloud.xyz)
    compressed = imagecodecs.lzf_encode(records.view("<f4").reshape(-1, 4).T.tobytes())
    lengths = np.array([len(compressed), records.nbytes], "<u4").tobytes()
    return [
        (".ply", (folder / "cloud.ply").read_bytes()),
        (".ply", f"{ply}end_header\n{text}".encode()),
        (".pcd", f"{pcd}ascii\n{text}".encode()),
        (".pcd", f"{pcd}binary\n".encode() + records.tobytes()),
        (".pcd", f"{pcd}binary_compressed\n".encode() + lengths + bytes(compressed)),
    ]
