"""`position3d doctor` checks the installation. A finding has a level, a subject, and a description or a remedy."""

import json
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import chain

import torch

from position3d_ros.encoders.pretrained import ENCODERS
from position3d_ros.errors import EXTRAS, Position3DError, first_line
from position3d_ros.grounder import Grounder
from position3d_ros.models.runs import NAME

Finding = tuple[str, str, str]


def run(options: Namespace) -> None:
    findings = []
    for level, subject, text in chain(_device(), _model(options), _extras(), _ros(options)):
        findings.append({"level": level, "subject": subject, "text": text})
        if not options.json:
            print(f"{level:<5} {subject}: {text}", flush=True)
    if options.json:
        print(json.dumps({"findings": findings}))
    if failed := [finding["subject"] for finding in findings if finding["level"] == "FAIL"]:
        raise Position3DError(f"to be mended: {', '.join(dict.fromkeys(failed))}")


def _device() -> Iterator[Finding]:
    if torch.cuda.is_available():
        try:
            yield "ok", "device", f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
        except RuntimeError as error:
            yield "warn", "device", f"torch {torch.__version__} sees a GPU, but cannot open it: {first_line(error)}"
    elif shutil.which("nvidia-smi"):
        advice = "install the CUDA build that suits the driver (pytorch.org, or NVIDIA's for a Jetson)"
        yield "warn", "device", f"there is an NVIDIA driver, but torch {torch.__version__} sees no GPU: {advice}"
    else:
        yield "ok", "device", f"the CPU, with {torch.get_num_threads()} threads, torch {torch.__version__}"


def _model(options: Namespace) -> Iterator[Finding]:
    try:
        encoders = ENCODERS if options.model == NAME else ()
        if missing := [encoder.name for encoder in encoders if not encoder.local_folder(thorough=True)]:
            yield "FAIL", "model", f"this machine lacks {' and '.join(missing)}: run `position3d download`"
            return
        grounder = Grounder(options.model, options.device)
        grounder.warm_up()
    except (Position3DError, RuntimeError) as error:
        yield "FAIL", "model", first_line(error) if isinstance(error, RuntimeError) else str(error)
    else:
        yield "ok", "model", f"{options.model} answers on {grounder.device}, without a network"
        if grounder.device_note:
            yield "warn", "device", grounder.device_note


def _extras() -> Iterator[Finding]:
    missing = sorted({extra for module, extra in EXTRAS.items() if not find_spec(module)})
    yield (
        "ok",
        "extras",
        f"not installed, and not needed to serve: {', '.join(missing)}" if missing else "all installed",
    )


def _ros(options: Namespace) -> Iterator[Finding]:
    if not find_spec("rclpy"):
        yield "warn", "ROS", "it is not sourced; only the node needs it: `source /opt/ros/DISTRO/setup.bash`"
    elif not find_spec("position3d_ros.srv"):
        yield (
            "FAIL",
            "ROS",
            "the package is not built or sourced: run `make setup` and use scripts/run, or `colcon build`",
        )
    else:
        program = [sys.executable, "-m", "position3d_ros.ros.tools.doctor", *filter(None, [options.topic])]
        done = subprocess.run(program, capture_output=True, text=True, check=False)
        crashed = [("FAIL", "ROS", f"it does not start: {(done.stderr.strip().splitlines() or [''])[-1]}")]
        yield from crashed if done.returncode else json.loads(done.stdout.splitlines()[-1])
