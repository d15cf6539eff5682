"""The node must survive floods, clients that vanish, cameras that restart, bags that loop, and signals."""

import array
import signal
import time
from collections import Counter

import numpy as np
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from position3d_ros.cloud.messages.pointcloud2 import pack
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.samples import Tabletop
from position3d_ros.ros.node.refusal import STATUS_NAMES, Status
from position3d_ros.ros.tools.harness import FRAME, LATCHED, RELIABLE, Harness
from position3d_ros.ros.tools.stress.fixtures import NAMESPACE, Metrics, noisy_frames, running_node

_FLOOD = 1000
_GRACE = 5.0  # s that launch allows after SIGINT
_TEXT = "the banana"


def abuse(scale: float, parameters: list[str]) -> Metrics:
    rng, table, survived = np.random.default_rng(2), Tabletop(), {}
    frames = noisy_frames(table, rng, 2)
    del table.things["yellow banana"]
    without = noisy_frames(table, rng, 2)
    with running_node(parameters) as (harness, process):

        def answers(status: int = Status.FOUND, age: float = 0.0) -> bool:
            return bool(harness.ask(_TEXT, not_before=harness.stamp(age)).status == status)

        harness.stream(frames)
        answers()
        calls = [harness.send(_TEXT) for _ in range(round(_FLOOD * scale))]
        flood = Counter(STATUS_NAMES[harness.wait(call).status] for call in calls)
        survived["flood"] = set(flood) <= {"FOUND", "BUSY"} and answers()

        with Harness(NAMESPACE) as other:
            for _ in range(8):
                other.send(_TEXT, not_before=other.stamp(-0.5))
            other.pause(0.2)
        survived["a client that vanishes"] = answers()

        small = frames[0].select(np.flatnonzero(frames[0].valid())[::5])
        for name, qos, cloud in (
            ("best effort", qos_profile_sensor_data, small),
            ("latched", LATCHED, frames[0]),
            ("reliable", RELIABLE, small),
        ):
            harness.stream([])
            harness.start_camera(qos)
            harness.stream([_padded(cloud)], 10)
            survived[f"a camera that restarts, {name}"] = answers()

        for age, clouds, status in ((0.0, frames, Status.FOUND), (1.2, without, Status.NOT_FOUND)) * 2:
            harness.stream(clouds, age=age)
            harness.pause(0.5)
            survived["a bag that loops"] = survived.get("a bag that loops", True) and answers(status, age)

        harness.stream(frames)
        calls = [harness.send(_TEXT, not_before=harness.stamp()) for _ in range(4)]
        harness.pause(0.2)
        signalled = time.monotonic()
        process.send_signal(signal.SIGINT)
        last = {harness.wait(call).status for call in calls}
        code, exit_time = process.wait(60), time.monotonic() - signalled
        survived["Ctrl-C in mid-request"] = (
            last <= {Status.FOUND, Status.NOT_READY} and code == 0 and exit_time < _GRACE
        )
    return {"passed": all(survived.values()), "flood": flood, "exit (s)": round(exit_time, 2), "unharmed": survived}


def _padded(cloud: PointCloud) -> PointCloud2:
    """In a Kinect's layout: 32 bytes a point, with the colour at 16."""
    packed, offsets = pack(cloud.xyz, cloud.rgb), [0, 4, 8, 16]
    names = packed.dtype.names or ()
    records = packed.astype(np.dtype({"names": names, "formats": ["<f4"] * 4, "offsets": offsets, "itemsize": 32}))
    return PointCloud2(
        header=Header(frame_id=FRAME),
        height=records.shape[0],
        width=records.shape[1],
        fields=[
            PointField(name=n, offset=o, datatype=PointField.FLOAT32, count=1)
            for n, o in zip(names, offsets, strict=True)
        ],
        point_step=32,
        row_step=32 * records.shape[1],
        data=array.array("B", records.tobytes()),
    )
