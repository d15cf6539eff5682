"""`position3d bench`."""

import json
from argparse import Namespace
from typing import Any

import numpy as np
from tabulate import tabulate

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.dataset import LabelledScene
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.evaluation.forms import FORMS, in_form
from position3d_ros.evaluation.sparse_timing import furnished_room, time_unet
from position3d_ros.evaluation.timing import describe_machine, time_cloud
from position3d_ros.grounder import Grounder
from position3d_ros.nn.devices import choose_device


def run(options: Namespace) -> None:
    clouds = {str(path): PointCloud.read(path) for path in options.clouds}
    if options.unet:
        _unet(options, {label: cloud.select(cloud.valid()).xyz for label, cloud in clouds.items()})
        return
    if not clouds:
        cloud = generated_tabletop().cloud
        frame = LabelledScene("tabletop", cloud, np.zeros(cloud.shape, np.int64), [], [])
        clouds = {form: in_form(frame, form)[0].cloud for form in FORMS}
    grounder = Grounder(options.model, options.device)
    timed = {label: time_cloud(grounder, cloud, options.repeats, label) for label, cloud in clouds.items()}
    machine = describe_machine(grounder.device)
    if options.json:
        print(json.dumps({"machine": machine, "clouds": timed}))
        return
    stages = next(iter(timed.values()))["seconds"]
    rows = [[count, *(entry[count] for entry in timed.values())] for count in ("points", "tokens")]
    rows += [
        [f"{stage} (ms)", *(round(1000 * entry["seconds"][stage]) for entry in timed.values())] for stage in stages
    ]
    print(tabulate(rows, ["", *timed], intfmt=","))
    _print_machine(machine)


def _unet(options: Namespace, clouds: dict[str, np.ndarray]) -> None:
    device = choose_device(options.device)
    timed = {
        label: time_unet(xyz, device, options.repeats) for label, xyz in (clouds or {"room": furnished_room()}).items()
    }
    machine = describe_machine(device)
    if options.json:
        print(json.dumps({"machine": machine, "clouds": timed}))
        return
    rows = [
        [label, entry["voxels"], name, *back_end.values()]
        for label, entry in timed.items()
        for name, back_end in entry["back_ends"].items()
    ]
    print(tabulate(rows, ["", "voxels", "back end", "threads", "seconds"], intfmt=",", floatfmt=".3f"))
    _print_machine(machine)


def _print_machine(machine: dict[str, Any]) -> None:
    print("\n" + ", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in machine.items()))
