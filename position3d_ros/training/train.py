"""`position3d train`: from a generated data set to a folder that can be served."""

import json
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from position3d_ros.data import dataset
from position3d_ros.data.generator import vocabulary
from position3d_ros.data.parallel import for_each
from position3d_ros.errors import DataError, ModelError
from position3d_ros.models.loading import RUN_FILE, RUN_VERSION
from position3d_ros.models.open.model import DECODER_FILE, GROUPING_FILE, NAME, REFERENCE_FILE
from position3d_ros.nn.checkpoints import write_tensors
from position3d_ros.nn.devices import choose_device
from position3d_ros.nn.image_encoder import ImageTextEncoder
from position3d_ros.training import decoder, grouping
from position3d_ros.training.graphs import cache_graph, read_graph
from position3d_ros.training.loop import Schedule
from position3d_ros.training.retelling import build_stage

_GRAPHS = "graphs"


def train(model: str, data: Path, run: Path, max_steps: int | None = None) -> None:
    """Train the grouping, then the decoder, each for at most `max_steps`. Run again, it continues where it stopped."""
    if model != NAME:
        raise ModelError(f"unknown model {model!r}: this release trains {NAME}")
    names = dataset.scene_names(data)
    if not names:
        raise DataError(f"{data} holds no scenes; make some with `position3d generate`")
    cache = _open_run(run, data)

    def limited(schedule: Schedule) -> Schedule:
        return replace(schedule, steps=min(schedule.steps, max_steps or schedule.steps))

    missing = [name for name in names if not (cache / f"{name}.npz").exists()]
    for_each(partial(cache_graph, data, cache=cache), missing, "graphs")
    network = grouping.train_grouping(cache, names, run / GROUPING_FILE, limited(grouping.SCHEDULE))
    stages = [
        build_stage(read_graph(cache, name), dataset.read_scene(data, name).instances, network, random.Random(name))
        for name in tqdm(names, "segments")
    ]
    decoder.train_decoder(stages, run / DECODER_FILE, limited(decoder.SCHEDULE))
    if not (run / REFERENCE_FILE).exists():
        write_reference(run / REFERENCE_FILE)
    (run / RUN_FILE).write_text(json.dumps({"version": RUN_VERSION, "model": model}) + "\n")


def write_reference(path: Path) -> None:
    """Embed the everyday nouns against which crops are calibrated."""
    encoder = ImageTextEncoder(choose_device("auto"))
    nouns = list(dict.fromkeys(vocabulary.NOUNS + vocabulary.MASS_NOUNS))
    embeddings = [encoder.phrases(nouns[at : at + 32]) for at in tqdm(range(0, len(nouns), 32), "reference")]
    write_tensors(path, {"nouns": torch.cat(embeddings).half().cpu()}, {})


def _open_run(run: Path, data: Path) -> Path:
    """The run's cache of graphs. It holds the data set's manifest, so that a run continues only on its own data."""
    cache, manifest = run / _GRAPHS, (data / dataset.MANIFEST).read_bytes()
    if (cache / dataset.MANIFEST).exists():
        if (cache / dataset.MANIFEST).read_bytes() != manifest:
            raise ModelError(f"{run} was trained on another data set; choose another folder")
    elif run.exists() and any(run.iterdir()):
        raise ModelError(f"{run} is not empty and is not a run that can be continued; choose another folder")
    cache.mkdir(parents=True, exist_ok=True)
    (cache / dataset.MANIFEST).write_bytes(manifest)
    return cache
