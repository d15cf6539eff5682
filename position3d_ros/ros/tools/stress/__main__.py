"""This command runs the chosen stress trials, and prints a line of JSON for each."""

import argparse
import json
import sys

from position3d_ros.ros.tools.isolation import isolate
from position3d_ros.ros.tools.stress import abuse, fuzzing, live, sizes

_TRIALS = {"soak": live.soak, "moves": live.moves, "abuse": abuse.abuse, "fuzz": fuzzing.fuzz, "sizes": sizes.sizes}


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m position3d_ros.ros.tools.stress", description="Stress the grounding node."
    )
    parser.add_argument("--only", nargs="+", choices=_TRIALS, default=list(_TRIALS))
    parser.add_argument("--scale", type=float, default=1.0, help="of each trial's length; default: 1, about an hour")
    parser.add_argument("-p", dest="parameters", action="append", default=[], metavar="NAME:=VALUE", help="the node's")
    options = parser.parse_args()
    isolate()
    passed = True
    for name in options.only:
        metrics = _TRIALS[name](options.scale, options.parameters)
        print(json.dumps({"trial": name, **metrics}), flush=True)
        passed &= metrics["passed"]
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
