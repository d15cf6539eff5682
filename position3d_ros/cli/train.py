"""`position3d train` trains a model on a data set."""

import shlex
from argparse import Namespace

from lightning.pytorch.utilities import rank_zero_only

from position3d_ros.training.loop import Machines
from position3d_ros.training.runs import Job
from position3d_ros.training.train import train


def run(options: Namespace) -> None:
    only = tuple(options.only)
    job = Job(options.model, options.data, options.out, options.max_steps, options.backbone, options.start_from, only)
    machines = Machines(options.device, options.devices, options.nodes, options.precision)
    train(job, machines, options.preset, dict(options.set))
    rank_zero_only(print)(f"Serve it with --model {shlex.quote(str(options.out))}")
