"""`position3d download` fetches the pretrained encoders."""

import shlex
from argparse import Namespace

from position3d_ros.encoders.pretrained import ENCODERS
from position3d_ros.grounder import Grounder
from position3d_ros.tracking.watch import Watch


def run(options: Namespace) -> None:
    if options.to is None:
        for encoder in ENCODERS:
            encoder.repair()
        Watch(Grounder(device="cpu")).warm_up()  # which also compiles the kernels
        print("This machine is ready, and needs no network from now on.")
        return
    folders = {encoder.variable: encoder.copy_into(options.to.resolve()) for encoder in ENCODERS}
    print(f"# Copy {shlex.quote(str(options.to))} to the robot, and set these there to where it lies:")
    print("\n".join(f"export {variable}={shlex.quote(str(folder))}" for variable, folder in folders.items()))
