"""`position3d prepare` converts ScanNet or a user's labelled clouds into a data set."""

from argparse import Namespace
from dataclasses import fields

from position3d_ros.data.dataset import read_index, source_of
from position3d_ros.data.preparation.prepare import Preparation, prepare


def run(options: Namespace) -> None:
    prepare(Preparation(**{field.name: getattr(options, field.name) for field in fields(Preparation)}))
    for split, counts in read_index(options.out).items():
        print(f"{split}: {len(counts):,} scenes, {sum(counts.values()):,} sentences")
    print(f"2D features: {source_of(options.out).get('image_encoder', 'none')}")
