"""The command line is parsed here. A subcommand is imported only when it runs, so that help and errors come at once."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from position3d_ros import __version__
from position3d_ros.errors import Position3DError, require
from position3d_ros.evaluation.choices import FORMS, JITTER, PARTS

_DEFAULT_MODEL = "position3d-open"
_NEEDS = {
    "view": ("viser", "matplotlib"),
    "bench": ("cpuinfo", "psutil", "open3d", "joblib"),
    **dict.fromkeys(["generate", "prepare", "train"], ("lightning", "tensorboard", "joblib", "open3d")),
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        require(*_NEEDS.get(options.command, ()))
        import_module(f"position3d_ros.cli.{options.command}").run(options)
    except (Position3DError, OSError) as error:
        print(f"position3d: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def _below_one(what: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        with suppress(ValueError):
            if 0 < float(text) < 1:
                return float(text)
        raise argparse.ArgumentTypeError(f"must be {what}, above 0 and below 1, not {text!r}")

    return number


def _setting(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="position3d", description="Find the object that a sentence means in a point cloud."
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True)
    serving = argparse.ArgumentParser(add_help=False)
    serving.add_argument("--model", default=_DEFAULT_MODEL, metavar="NAME|RUN", help="default: %(default)s")
    serving.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    reporting = argparse.ArgumentParser(add_help=False, parents=[serving])
    reporting.add_argument("--json", action="store_true", help="print JSON")
    reading = argparse.ArgumentParser(add_help=False)
    reading.add_argument(
        "cloud", type=Path, help="a PCD, PLY, LAS, XYZ, OBJ, GLB or NPY file, a bag, or with --intrinsics a depth image"
    )
    reading.add_argument("--up", type=float, nargs=3, metavar=("X", "Y", "Z"), help="default: estimated")
    reading.add_argument("--viewpoint", type=float, nargs=3, metavar=("X", "Y", "Z"), help="default: estimated")
    reading.add_argument("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="of a depth image")
    reading.add_argument("--color", type=Path, metavar="IMAGE", help="the picture that is aligned with the depth image")
    units = partial(reading.add_mutually_exclusive_group().add_argument, type=float, metavar="M")
    units("--scale", help="metres per unit of a cloud, such as 0.001 for millimetres; default: 1")
    units("--depth-scale", help="metres per unit of a depth image, also in a bag; default: 0.001, or 1 for floats")

    reading.add_argument("--topic", help="a bag's clouds or depth images, if it has several")
    reading.add_argument("--color-topic", metavar="TOPIC", help='its pictures, if it has several; "" for none')
    reading.add_argument(
        "--at", type=float, metavar="SECONDS", help="from the start of a bag; default: its first cloud"
    )

    ground = commands.add_parser("ground", parents=[reading, reporting], help="answer a sentence, and any replies")
    ground.add_argument("text", help='such as "the mug left of the kettle"')
    ground.add_argument(
        "--then", action="append", default=[], metavar="TEXT", help='a reply, such as "the left one"; may be repeated'
    )
    ground.add_argument("--picture", type=Path, metavar="OUT.png", help="save a picture of the answer")
    ground.add_argument(
        "--explain",
        nargs="?",
        const=True,
        type=Path,
        metavar="OUT.png",
        help="save where the model looked; default: in the --picture, or explain.png",
    )
    ground.add_argument("--out", type=Path, metavar="OBJECT.ply", help="save the object's points, if it is found")

    listing = commands.add_parser("list", parents=[reading, reporting], help="name each object in a cloud")
    listing.add_argument(
        "--labels", nargs="+", action="extend", metavar="LABEL", help="those to choose from; default: everyday nouns"
    )

    view = commands.add_parser("view", parents=[reading, serving], help="try sentences on a cloud, in the browser")
    view.add_argument("--port", type=_at_least(0), default=8080, help="default: %(default)s, or the next free one")
    view.add_argument("--no-browser", action="store_true", help="only print the address")

    download = commands.add_parser("download", help="fetch the encoders, so that serving needs no network")
    download.add_argument("--to", type=Path, metavar="DIR", help="copy them there, for another machine")

    doctor = commands.add_parser("doctor", parents=[reporting], help="check the device, the model, ROS, topics and TF")
    doctor.add_argument("--topic", help="of clouds or depth images; default: all that it finds")

    evaluate = commands.add_parser("evaluate", parents=[reporting], help="score a model on a labelled folder")
    evaluate.add_argument("data", type=Path)
    evaluate.add_argument("--part", choices=PARTS, default="all", help="every third scene is held out")
    evaluate.add_argument("--form", choices=FORMS, help="of camera frames or fused scenes; default: all they have")
    evaluate.add_argument(
        "--jitter",
        type=_below_one("in metres"),
        nargs="?",
        const=JITTER,
        metavar="METRES",
        help=f"answer again under this much depth noise ({JITTER} if no number follows), and report what changes",
    )
    evaluate.add_argument("--failures", type=Path, metavar="OUT.png", help="save a contact sheet of the worst answers")
    evaluate.add_argument("--trust", type=Path, metavar="OUT.png", help="plot precision against coverage")
    evaluate.add_argument("--protocol", action="store_true", help="score as the papers do; default for prepared data")
    evaluate.add_argument("--shuffled", action="store_true", help="the same with the sentences shuffled: chance")

    calibrate = commands.add_parser("calibrate", parents=[reporting], help="fit how sure FOUND must be to your scenes")
    calibrate.add_argument("data", type=Path, nargs="+", help="labelled folders, as for `evaluate`")
    calibrate.add_argument("--out", type=Path, required=True, metavar="RUN", help="a new folder for the calibrated run")
    calibrate.add_argument(
        "--wrong",
        type=_below_one("a share"),
        default=0.04,
        metavar="SHARE",
        help="of FOUND answers; default: %(default)s",
    )
    calibrate.add_argument("--part", choices=PARTS, default="all", help="every third scene is held out")

    prepare = commands.add_parser("prepare", help="make a data set of ScanNet's scans or your own labelled clouds")
    prepare.add_argument("source", type=Path, help="ScanNet's folder, or one with expressions.jsonl and clouds")
    prepare.add_argument("out", type=Path)
    prepare.add_argument(
        "--annotations",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="of ScanRefer, Multi3DRefer, Nr3D or Sr3D",
    )
    prepare.add_argument(
        "--image-encoder",
        metavar="NAME|DIR|none",
        help="for 2D features; default: the paper's CLIP, if there are frames",
    )
    prepare.add_argument("--frame-step", type=_at_least(1), default=10, metavar="N", help="default: every 10th frame")
    prepare.add_argument(
        "--up", type=float, nargs=3, metavar=("X", "Y", "Z"), help="of your clouds; default: estimated"
    )
    prepare.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    prepare.add_argument("--jobs", type=_at_least(1), metavar="N", help="processes; default: one for each core")

    generate = commands.add_parser("generate", help="write generated scenes and sentences")
    generate.add_argument("dir", type=Path)
    generate.add_argument("--scenes", type=_at_least(0), default=3000, metavar="N", help="tabletops; default: 3000")
    generate.add_argument("--rooms", type=_at_least(0), default=0, metavar="N", help="default: none")
    generate.add_argument("--furniture", type=Path, metavar="DIR", help="Sweet Home 3D libraries, for real shapes")
    generate.add_argument("--seed", type=_at_least(0), default=0, metavar="S", help="default: %(default)s")
    style = partial(generate.add_mutually_exclusive_group().add_argument, action="store_const", dest="style")
    style("--plain", const="plain", help="small, clean tabletops for `train --preset small`")
    style("--twins", const="twins", help="tabletops with two identical things, to measure AMBIGUOUS on")

    train = commands.add_parser("train", help="train a model, or continue a stopped run")
    train.add_argument(
        "--model", default=_DEFAULT_MODEL, metavar="NAME", help="%(default)s (default), position3d or refmask3d"
    )
    train.add_argument("--data", type=Path, required=True, metavar="DIR", help="from `generate` or `prepare`")
    train.add_argument("--out", type=Path, required=True, metavar="RUN")
    train.add_argument("--max-steps", type=_at_least(1), metavar="N", help="shorten each network's schedule to N steps")
    train.add_argument(
        "--start-from", metavar="RUN", help=f"begin with this run's weights, or {_DEFAULT_MODEL}'s, at a lower rate"
    )
    train.add_argument(
        "--only", nargs="+", default=[], metavar="NETWORK", help="of grouping-1, grouping-2, rooms and decoder"
    )
    train.add_argument("--preset", choices=("paper", "small"), help="the paper's sizes (default), or narrow for a CPU")
    train.add_argument(
        "--set", type=_setting, nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="change options"
    )
    train.add_argument("--backbone", type=Path, metavar="FILE", help="SPFormer's or SSTNet's weights, for position3d")
    train.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    train.add_argument("--devices", type=_at_least(1), default=1, metavar="N", help="GPUs or processes on each machine")
    train.add_argument("--nodes", type=_at_least(1), default=1, metavar="N", help="machines")
    train.add_argument(
        "--precision", choices=("32-true", "16-mixed", "bf16-mixed"), help="default: 16-mixed on a GPU, else 32-true"
    )

    bench = commands.add_parser("bench", parents=[reporting], help="time the library, the command and the service")
    bench.add_argument("clouds", type=Path, nargs="*", help="files of clouds; default: generated tabletops and rooms")
    bench.add_argument("--repeats", type=_at_least(1), default=5, metavar="N", help="default: %(default)s")
    bench.add_argument("--only", nargs="+", choices=("library", "command", "service"), help="default: all that can run")
    bench.add_argument("--random-encoders", action="store_true", help="for a machine that has no copy of the real ones")
    bench.add_argument("--unet", action="store_true", help="time Position3D's U-Net on each sparse back end instead")
    return top
