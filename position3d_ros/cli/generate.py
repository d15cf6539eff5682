"""`position3d generate` writes a synthetic data set."""

from argparse import Namespace

from position3d_ros.data.dataset import scene_names
from position3d_ros.data.generator.generate import generate


def run(options: Namespace) -> None:
    generate(options.dir, options.scenes, options.seed, options.style or "cluttered", options.rooms, options.furniture)
    print(f"{options.dir} holds {len(scene_names(options.dir)):,} scenes")
