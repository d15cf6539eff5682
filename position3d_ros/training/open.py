"""Training `position3d-open`: the grouping, and then the decoder on the segments that it finds."""

import random
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from position3d_ros.data import dataset
from position3d_ros.data.generator import vocabulary
from position3d_ros.data.parallel import for_each
from position3d_ros.models.open.model import DECODER_FILE, GROUPING_FILE, REFERENCE_FILE
from position3d_ros.nn.checkpoints import write_tensors
from position3d_ros.nn.devices import choose_device
from position3d_ros.nn.image_encoder import ImageTextEncoder
from position3d_ros.scene.grouping import GroupingNetwork
from position3d_ros.training import decoder, grouping
from position3d_ros.training.graphs import cache_graph, read_graph
from position3d_ros.training.loop import Machines, fit
from position3d_ros.training.retelling import Stage, build_stage
from position3d_ros.training.runs import GRAPHS_FOLDER, Job, open_run


def train_open(job: Job, machines: Machines) -> None:
    cache, (names, held_out) = job.run / GRAPHS_FOLDER, (list(job.index[split]) for split in dataset.SPLITS)
    with open_run(job, {}):
        cache.mkdir(exist_ok=True)
        missing = [name for name in names + held_out if not (cache / f"{name}.npz").exists()]
        for_each(partial(cache_graph, job.data, cache=cache), missing, "graphs")
        if not (job.run / REFERENCE_FILE).exists():
            write_reference(job.run / REFERENCE_FILE, choose_device(machines.device))
    lesson = grouping.grouping_lesson(cache, names, held_out)
    fit(lesson, job.limited(grouping.SCHEDULE), machines, job.run / GROUPING_FILE)

    def stages(scenes: list[str]) -> list[Stage]:
        assert isinstance(lesson.network, GroupingNetwork)
        return [
            build_stage(
                read_graph(cache, name),
                dataset.read_scene(job.data, name).instances,
                lesson.network,
                random.Random(name),
            )
            for name in tqdm(scenes, "segments", disable=not scenes)
        ]

    fit(
        decoder.decoder_lesson(stages(names), stages(held_out)),
        job.limited(decoder.SCHEDULE),
        machines,
        job.run / DECODER_FILE,
    )


def write_reference(path: Path, device: torch.device) -> None:
    """Embed the everyday nouns against which crops are calibrated."""
    encoder = ImageTextEncoder(device)
    nouns = list(dict.fromkeys(vocabulary.NOUNS + vocabulary.MASS_NOUNS))
    embeddings = [encoder.phrases(nouns[at : at + 32]) for at in tqdm(range(0, len(nouns), 32), "reference")]
    write_tensors(path, {"nouns": torch.cat(embeddings).half().cpu()}, {})
