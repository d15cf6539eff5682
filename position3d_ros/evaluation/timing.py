"""Time by stage."""

import resource
from statistics import median
from typing import Any

import numpy as np
import torch
from cpuinfo import get_cpu_info
from tqdm import tqdm

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.grounder import Grounder
from position3d_ros.nn.devices import encoder_dtype
from position3d_ros.scene.stopwatch import Stopwatch

_SENTENCES = ("the banana", "the mug left of the bowl", "the bottle between the ball and the red mug")


def time_cloud(grounder: Grounder, cloud: PointCloud, repeats: int, label: str) -> dict[str, Any]:
    """Median seconds of each stage, of a whole new frame, and of a sentence on the kept scene."""
    runs = []
    for _ in tqdm(range(repeats + 1), label):
        stopwatch = Stopwatch()
        scene = grounder.encode(cloud)
        stopwatch.lap("new frame")
        for text in _SENTENCES:
            grounder.ground(scene, text)
        stopwatch.lap("sentence")
        stopwatch.laps["sentence"] /= len(_SENTENCES)
        runs.append(scene.timings | stopwatch.laps)
    seconds = {stage: median(run[stage] for run in runs[1:]) for stage in runs[0]}  # the first run warms up
    return {"points": int(np.sum(cloud.valid())), "tokens": scene.token_count, "seconds": seconds}


def describe_machine(device: torch.device) -> dict[str, Any]:
    """The hardware, and this process's peak memory so far."""
    return {
        "cpu": get_cpu_info().get("brand_raw", "unknown"),
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "encoder_dtype": str(encoder_dtype(device)).removeprefix("torch."),
        "torch": torch.__version__,
        "peak_memory_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
    }
