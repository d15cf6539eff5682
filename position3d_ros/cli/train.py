"""`position3d train`."""

import shlex
from argparse import Namespace

from position3d_ros.training.train import train


def run(options: Namespace) -> None:
    train(options.model, options.data, options.out, options.max_steps)
    print(f"Serve it with --model {shlex.quote(str(options.out))}")
