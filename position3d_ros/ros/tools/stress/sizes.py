"""This trial checks that time and memory grow no faster than the number of points."""

from itertools import pairwise

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.samples import Tabletop
from position3d_ros.evaluation.memory import peak_memory
from position3d_ros.evaluation.workloads import resampled
from position3d_ros.ros.messages import seconds
from position3d_ros.ros.node.refusal import STATUS_NAMES, Status
from position3d_ros.ros.tools.harness import LATCHED
from position3d_ros.ros.tools.stress.fixtures import Metrics, running_node

_SIZES = (300_000, 3_000_000, 20_000_000)
_IMMEDIATE = 0.1  # s


def sizes(scale: float, parameters: list[str]) -> Metrics:
    """Try each size in a new node. The last cloud is one point over the limit."""
    shot, rows = Tabletop().photograph(), []
    seen = PointCloud(shot.xyz, shot.rgb)
    counts = [round(size * scale) for size in _SIZES]
    for count in [*counts, counts[-1] + 1]:
        cloud = resampled(seen, count, 0.0004)
        with running_node([*parameters, f"max_points:={counts[-1]}"]) as (harness, process):
            harness.start_camera(LATCHED)
            idle, stamp = process.memory_info().rss, harness.publish(cloud)
            harness.ask("the banana", not_before=stamp, target_frame="nowhere")  # returns once the cloud has come
            response = harness.ask("the banana")
            peak = peak_memory(process.pid)
        rows.append((count, response.status, round(seconds(response.elapsed), 3), round((peak - idle) / 1e6)))
    linear = all(b[i] <= max(a[i], 1) * b[0] / a[0] for a, b in pairwise(rows[:-1]) for i in (2, 3))
    refused = rows[-1][1] == Status.NO_CLOUD and rows[-1][2] < _IMMEDIATE
    return {
        "passed": linear and refused and all(row[1] == Status.FOUND for row in rows[:-1]),
        "points, status, seconds, peak over idle (MB)": [[n, STATUS_NAMES[status], *rest] for n, status, *rest in rows],
    }
