"""`position3d bench` measures time and memory on this machine."""

import json
import subprocess
import sys
from argparse import Namespace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import Position3DError
from position3d_ros.evaluation.random_models import unselective_run, untrained_run, use_random_encoders
from position3d_ros.evaluation.sparse_timing import furnished_room, time_unet
from position3d_ros.evaluation.timing import SENTENCES, describe_machine, time_command, time_library
from position3d_ros.evaluation.workloads import WORKLOADS
from position3d_ros.models.loading import PAPERS
from position3d_ros.models.runs import NAME
from position3d_ros.nn.devices import choose_device


def run(options: Namespace) -> None:
    clouds, device = {str(path): PointCloud.read(path) for path in options.clouds}, choose_device(options.device)
    options.device = str(device)  # "auto" could fall back to the CPU, whose times would go under the GPU's name
    if options.unet:
        points = {label: cloud.select(cloud.valid()).xyz for label, cloud in clouds.items()} or {
            "room": furnished_room()
        }
        report = {"clouds": {label: time_unet(xyz, device, options.repeats) for label, xyz in points.items()}}
    else:
        with TemporaryDirectory() as folder:
            report = _time(options, clouds, Path(folder))
    machine = describe_machine(device)
    if options.json:
        print(json.dumps({"machine": machine} | report))
        return
    print(_unet_table(report["clouds"]) if options.unet else "\n\n".join(_tables(report)))
    print("\n" + ", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in machine.items()))


def _time(options: Namespace, clouds: dict[str, PointCloud], folder: Path) -> dict[str, Any]:
    has_ros = find_spec("rclpy") and find_spec("position3d_ros.srv")
    interfaces = options.only or ["library", "command", *["service"] * bool(has_ros and not clouds)]
    if "service" in interfaces and not has_ros:
        raise Position3DError("timing the service needs ROS 2 and this package's build: use scripts/run")
    model, sentences, report = options.model, list(chain(*SENTENCES)), dict[str, Any]()
    if options.random_encoders:
        use_random_encoders(folder, sentences)
        model = str(unselective_run(folder / NAME)) if model == NAME else model
    if model in PAPERS:
        model = str(untrained_run(model, folder, sentences))
    if "library" in interfaces:
        report["clouds"] = {
            label: time_library(model, options.device, clouds[label] if clouds else WORKLOADS[label](), options.repeats)
            for label in tqdm(clouds or WORKLOADS, "clouds")
        }
    if "command" in interfaces:
        if not clouds:
            WORKLOADS["640x480"]().write(folder / "table.ply")
        report["command"] = time_command(model, options.device, options.clouds[0] if clouds else folder / "table.ply")
    if "service" in interfaces:
        parameters = [f"{name}:={json.dumps(value)}" for name, value in (("model", model), ("device", options.device))]
        program = [sys.executable, "-m", "position3d_ros.ros.tools.stress.timing", str(options.repeats), *parameters]
        report["service"] = json.loads(subprocess.run(program, check=True, stdout=subprocess.PIPE).stdout)
    return report


def _tables(report: dict[str, Any]) -> list[str]:
    def in_ms(seconds: dict[str, float]) -> dict[str, int]:
        return {f"{name} (ms)": round(1000 * value) for name, value in seconds.items()}

    sections = {}
    if "clouds" in report:
        sections["library"] = {
            label: {name: x for name, x in entry.items() if name != "seconds"} | in_ms(entry["seconds"])
            for label, entry in report["clouds"].items()
        }
    if "command" in report:
        sections["command"] = {"": in_ms(report["command"])}
    if service := report.get("service"):
        loads = {f"{name} (% of a core)": round(load) for name, load in service["percent of a core"].items()}
        sections["service, 640x480 at 30 Hz"] = {
            "": in_ms(*service["seconds"]) | loads | {"peak memory (MB)": service["peak memory (MB)"]}
        }
    tables = []
    for title, columns in sections.items():
        rows = [
            [name, *(column.get(name) for column in columns.values())]
            for name in dict.fromkeys(chain(*columns.values()))
        ]
        tables.append(tabulate(rows, [title, *columns], intfmt=","))
    return tables


def _unet_table(timed: dict[str, Any]) -> str:
    rows = [
        [label, entry["voxels"], name, *back_end.values()]
        for label, entry in timed.items()
        for name, back_end in entry["back_ends"].items()
    ]
    return str(tabulate(rows, ["", "voxels", "back end", "threads", "seconds"], intfmt=",", floatfmt=".3f"))
