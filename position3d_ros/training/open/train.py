"""Training `position3d-open`: the groupings and the room network, then the decoder on their segments."""

import re
import shutil
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data import dataset
from position3d_ros.data.generator.language import grammar, vocabulary
from position3d_ros.data.generator.rooms.kinds import NAMES
from position3d_ros.data.parallel import for_each
from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.models.open.model import DECODER_FILE, GROUPING_FILES, REFERENCE_FILE, ROOMS_FILE, SHIPPED_FOLDER
from position3d_ros.nn.checkpoints import load_network, write_tensors
from position3d_ros.nn.devices import choose_device
from position3d_ros.segmentation.grouping import GroupingConfig, GroupingNetwork
from position3d_ros.segmentation.rooms.network import RoomConfig, RoomNetwork
from position3d_ros.training.loop import Machines, fit
from position3d_ros.training.open import decoder, grouping, rooms
from position3d_ros.training.open.graphs import cache_graph, read_graph
from position3d_ros.training.open.segmented_scenes import Stage, build_stage
from position3d_ros.training.runs import GRAPHS_FOLDER, Job, open_run

_PHRASES_FILE = "phrases.safetensors"
_MAX_STAGES = 4000  # of each kind


def train_open(job: Job, machines: Machines) -> None:
    """A network for whose kind of scene the data set has none keeps the shipped weights."""
    cache, device = job.run / GRAPHS_FOLDER, choose_device(machines.device)
    tables, spaces = (
        [
            [name for name in job.index[split] if name.startswith(dataset.ROOM_PREFIX) == room]
            for split in dataset.SPLITS
        ]
        for room in (False, True)
    )
    with open_run(job, {}):
        cache.mkdir(exist_ok=True)
        missing = [name for split in job.index.values() for name in split if not (cache / f"{name}.npz").exists()]
        for_each(partial(_cache, job.data, cache), missing, "graphs")
        if not (job.run / REFERENCE_FILE).exists():
            write_reference(job.run / REFERENCE_FILE, device)
        if spaces[0] and not (cache / _PHRASES_FILE).exists():
            rooms.write_phrases(cache / _PHRASES_FILE, device)
        for name in [*GROUPING_FILES * (not tables[0]), *[ROOMS_FILE] * (not spaces[0])]:
            shutil.copyfile(SHIPPED_FOLDER / name, job.run / name)

    for member, name in zip(grouping.ENSEMBLE, GROUPING_FILES, strict=True) if tables[0] else ():
        task = grouping.grouping_task(cache, member.share_of(tables[0]), tables[1], member)
        fit(task, job.limited(member.schedule), machines, job.run / name)
    if spaces[0]:
        task = rooms.room_task(cache, spaces[0], spaces[1], cache / _PHRASES_FILE, device)
        fit(task, job.limited(rooms.SCHEDULE), machines, job.run / ROOMS_FILE)

    for_tables = load_network(job.run / GROUPING_FILES[0], GroupingNetwork, GroupingConfig)
    for_rooms = load_network(job.run / ROOMS_FILE, RoomNetwork, RoomConfig).to(device)
    stages, held_out = (
        _stages(cache, own_tables, for_tables) + _stages(cache, own_rooms, for_rooms)
        for own_tables, own_rooms in zip(tables, spaces, strict=True)
    )
    fit(
        decoder.decoder_task(stages, held_out, device),
        job.limited(decoder.SCHEDULE),
        machines,
        job.run / DECODER_FILE,
    )


def _cache(data: Path, cache: Path, name: str) -> None:
    cache_graph(dataset.read_scene(data, name), cache)


def _stages(cache: Path, names: list[str], network: GroupingNetwork | RoomNetwork) -> list[Stage]:
    return [
        build_stage(read_graph(cache, name), network, np.random.default_rng(list(name.encode())))
        for name in tqdm(names[:_MAX_STAGES], "segments", disable=not names)
    ]


def write_reference(path: Path, device: torch.device) -> None:
    """Embed the everyday nouns against which crops are calibrated, and list the familiar words."""
    encoder = ImageTextEncoder(device, exact=True)
    nouns = list(dict.fromkeys(vocabulary.NOUNS + vocabulary.MASS_NOUNS))
    embeddings = [encoder.phrases(nouns[at : at + 32]) for at in tqdm(range(0, len(nouns), 32), "reference")]
    facts = {"words": familiar_words(), "nouns": [noun.lower() for noun in nouns]}
    write_tensors(path, {"nouns": torch.cat(embeddings).half().cpu()}, facts)


def familiar_words() -> list[str]:
    """Those that a slip of spelling is taken for."""
    things = [vocabulary.NOUNS, vocabulary.MASS_NOUNS, vocabulary.FURNISHINGS, *NAMES.values()]
    plurals = [vocabulary.plural(noun) for noun in chain(vocabulary.NOUNS, *NAMES.values()) if noun[-1] != "s"]
    places = [
        *grammar.RELATIONS.values(),
        *grammar.PLACES.values(),
        grammar.BETWEEN,
        *chain(*grammar.EXTREMES.values()),
    ]
    others = [COLOUR_NAMES, vocabulary.MODIFIERS, *vocabulary.ORDINALS.values()]
    return sorted(set(re.findall("[a-z]{3,}", " ".join(chain(*things, plurals, *places, *others)).lower())))
