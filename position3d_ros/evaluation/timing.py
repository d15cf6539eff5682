"""Each stage's time and the peak memory are measured here, through the library and through the command."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import torch
from cpuinfo import get_cpu_info

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.encoders.int8 import serves_in_int8
from position3d_ros.evaluation.memory import peak_memory
from position3d_ros.evaluation.workloads import ADJECTIVES
from position3d_ros.grounder import Grounder
from position3d_ros.nn.devices import encoder_dtype
from position3d_ros.stopwatch import Stopwatch

# No phrase comes twice, so that none is ever remembered.
_THINGS = ("banana", "mug", "bowl", "bottle", "ball", "chair")
_FORMS = ("the {0} {1}", "the {0} {2} left of the {0} {3}", "the {0} {4} nearest the {0} {5}", "the leftmost {0} {6}")
SENTENCES = [[form.format(quality, *_THINGS, "can") for form in _FORMS] for quality in ADJECTIVES]
_LOAD_ENCODERS = """
import torch
from position3d_ros.encoders.pretrained import MINILM, SIGLIP
from position3d_ros.encoders.segment_anything import SegmentAnything
for encoder in (MINILM, SIGLIP):
    encoder.load(torch.device("cpu"), torch.float32)
SegmentAnything(torch.device("cpu"))
"""


def time_library(model: str, device: str, cloud: PointCloud, repeats: int) -> dict[str, Any]:
    """Measure, in a process of its own, the median seconds of each stage, of a new frame, and of a new sentence."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_library, model, device, cloud, repeats).result()


def _time_library(model: str, device: str, cloud: PointCloud, repeats: int) -> dict[str, Any]:
    grounder, runs = Grounder(model, device), []
    for run in range(repeats + 1):
        stopwatch = Stopwatch()
        scene = grounder.encode(cloud)
        if grounder.device.type == "cuda":
            torch.cuda.synchronize(grounder.device)
        stopwatch.lap("new frame")
        for text in SENTENCES[run % len(SENTENCES)]:
            grounder.ground(scene, text)
        stopwatch.lap("sentence")
        stopwatch.laps["sentence"] /= len(_FORMS)
        runs.append(scene.timings | stopwatch.laps)
    seconds = {stage: median(run[stage] for run in runs[1:]) for stage in runs[0]}  # the first run warms up
    sizes = {
        "points": int(np.sum(cloud.valid())),
        "tokens": scene.token_count,
        "peak memory (MB)": peak_memory() // 10**6,
    }
    return sizes | {"seconds": seconds}


def time_command(model: str, device: str, file: Path) -> dict[str, float]:
    """Return the seconds from start to exit, in the better of two runs."""
    command = [sys.executable, "-m", "position3d_ros.cli"]
    programs = {
        "--help": [*command, "--help"],
        "ground": [*command, "ground", str(file), SENTENCES[0][0], "--model", model, "--device", device],
        "loading the default encoders alone": [sys.executable, "-c", _LOAD_ENCODERS],
    }

    def once(program: list[str]) -> float:
        began = perf_counter()
        subprocess.run(program, check=True, stdout=subprocess.DEVNULL)
        return perf_counter() - began

    return {name: min(once(program), once(program)) for name, program in programs.items()}


def describe_machine(device: torch.device) -> dict[str, Any]:
    return {
        "cpu": get_cpu_info().get("brand_raw", "unknown"),
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "encoder_dtype": "int8" if serves_in_int8(device) else str(encoder_dtype(device)).removeprefix("torch."),
        "torch": torch.__version__,
    }
