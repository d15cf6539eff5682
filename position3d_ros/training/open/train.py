"""`position3d-open` trains in steps: first its segmenters' networks, and then the decoder on their candidates."""

import re
import shutil
import zlib
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from tqdm import tqdm

from position3d_ros.calibration import OpenCalibration
from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data import dataset
from position3d_ros.data.generator.language import grammar, vocabulary
from position3d_ros.data.generator.rooms.kinds import NAMES
from position3d_ros.data.parallel import for_each
from position3d_ros.encoders.bundle import REFERENCE_FILE
from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.errors import ModelError
from position3d_ros.models.open.parts import OpenParts
from position3d_ros.models.runs import SHIPPED_FOLDER, read_calibration, read_parts
from position3d_ros.nn.checkpoints import write_tensors
from position3d_ros.nn.devices import choose_device
from position3d_ros.segmentation.pool import CandidatePool
from position3d_ros.segmentation.rooms.segmenter import RoomSegmenterConfig
from position3d_ros.segmentation.tabletop.segmenter import TabletopSegmenterConfig
from position3d_ros.training.loop import Machines, fit
from position3d_ros.training.open import decoder, grouping, rooms
from position3d_ros.training.open.graphs import cache_graph, save_arrays
from position3d_ros.training.open.segmented_scenes import SegmentedScene, segment_scene
from position3d_ros.training.runs import GRAPHS_FOLDER, Job, open_run

_PHRASES_FILE = "phrases.safetensors"
_MAX_DECODER_SCENES = 4000  # of each kind
Config = TypeVar("Config")


def train_open(job: Job, machines: Machines) -> None:
    """A network for whose kind of scene the data set has none keeps the shipped weights."""
    graphs, device = job.run / GRAPHS_FOLDER, choose_device(machines.device)
    (tables, held_out_tables), (spaces, held_out_spaces) = (
        [
            [name for name in job.index[split] if name.startswith(dataset.ROOM_PREFIX) == room]
            for split in dataset.SPLITS
        ]
        for room in (False, True)
    )
    with open_run(job, {}, OpenCalibration(), OpenParts()):
        parts = read_parts(job.run, OpenParts)
        tabletop, room = _first(parts, TabletopSegmenterConfig), _first(parts, RoomSegmenterConfig)
        graphs.mkdir(exist_ok=True)
        missing = [name for split in job.index.values() for name in split if not (graphs / f"{name}.npz").exists()]
        for_each(partial(_cache_graph, job.data, graphs, tabletop, room), missing, "graphs")
        if not (job.run / REFERENCE_FILE).exists():
            write_reference(job.run / REFERENCE_FILE, device)
        if spaces and not (graphs / _PHRASES_FILE).exists():
            rooms.write_phrases(graphs / _PHRASES_FILE, device)
        for name in [*tabletop.checkpoints * (not tables), *[room.checkpoint] * (not spaces)]:
            shutil.copyfile(SHIPPED_FOLDER / name, job.run / name)

    for member, name in zip(grouping.ENSEMBLE, tabletop.checkpoints, strict=False) if tables else ():
        task = grouping.grouping_task(graphs, member.share_of(tables), held_out_tables, member)
        fit(task, member.schedule.limited(job.max_steps), machines, job.run / name, job.data_description)
    if spaces:
        task = rooms.room_task(graphs, spaces, held_out_spaces, graphs / _PHRASES_FILE, device)
        fit(task, rooms.SCHEDULE.limited(job.max_steps), machines, job.run / room.checkpoint, job.data_description)

    # Candidates are kept for as long as the networks that found them stay the same.
    weights = b"".join((job.run / name).read_bytes() for name in (*tabletop.checkpoints, room.checkpoint))
    folder = graphs / f"candidates-{zlib.crc32(weights + repr(parts).encode()):08x}"
    with open_run(job, {}, OpenCalibration(), parts):
        scenes, held_out = (
            _segmented(job, folder, own_tables[:_MAX_DECODER_SCENES] + own_rooms[:_MAX_DECODER_SCENES])
            for own_tables, own_rooms in ((tables, spaces), (held_out_tables, held_out_spaces))
        )
    task = decoder.decoder_task(scenes, held_out, read_calibration(job.run, OpenCalibration).labels, device)
    fit(
        task,
        decoder.SCHEDULE.limited(job.max_steps),
        machines,
        job.run / parts.decoder.checkpoint,
        job.data_description,
    )


def _first(parts: OpenParts, kind: type[Config]) -> Config:
    for config in parts.segmenters:
        if isinstance(config, kind):
            return config
    raise ModelError("training needs a run whose run.json names both a tabletop and a room segmenter")


def _cache_graph(
    data: Path, graphs: Path, tabletop: TabletopSegmenterConfig, room: RoomSegmenterConfig, name: str
) -> None:
    cache_graph(dataset.read_scene(data, name), graphs, tabletop, room)


def _segmented(job: Job, folder: Path, names: list[str]) -> list[SegmentedScene]:
    folder.mkdir(exist_ok=True)
    missing = [name for name in names if not (folder / f"{name}.npz").exists()]
    for_each(partial(_cache_candidates, job.data, job.run, folder), missing, "candidates")
    scenes = []
    for name in names:
        with np.load(folder / f"{name}.npz") as arrays:
            room, instances = name.startswith(dataset.ROOM_PREFIX), dataset.read_labels(job.data, name)[0]
            scenes.append(SegmentedScene(room, instances, **arrays))
    return scenes


def _cache_candidates(data: Path, run: Path, folder: Path, name: str) -> None:
    rng = np.random.default_rng(list(name.encode()))
    fields = vars(segment_scene(dataset.read_scene(data, name), _pool(run, folder), rng))
    save_arrays(folder / f"{name}.npz", {key: x for key, x in fields.items() if isinstance(x, np.ndarray)})


@cache
def _pool(run: Path, _: Path) -> CandidatePool:
    """Each process loads it once for each folder of candidates."""
    return read_parts(run, OpenParts).load_pool(run, torch.device("cpu"))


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
