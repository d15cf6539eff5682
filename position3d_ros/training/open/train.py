"""`position3d-open` trains in steps: first its segmenters' networks, and then the decoder on their candidates."""

import re
import shutil
import zlib
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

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
from position3d_ros.errors import DataError, ModelError
from position3d_ros.models.open.parts import OpenParts
from position3d_ros.models.runs import NAME, RUN_FILE, SHIPPED_FOLDER, read_calibration, read_parts, read_run
from position3d_ros.nn.checkpoints import write_tensors
from position3d_ros.nn.devices import choose_device
from position3d_ros.segmentation.pool import CandidatePool
from position3d_ros.segmentation.rooms.segmenter import RoomSegmenterConfig
from position3d_ros.segmentation.tabletop.segmenter import TabletopSegmenterConfig
from position3d_ros.training.loop import Machines, TrainingTask, fit
from position3d_ros.training.open import decoder, grouping, rooms
from position3d_ros.training.open.graphs import cache_graph, save_arrays
from position3d_ros.training.open.segmented_scenes import SegmentedScene, segment_scene
from position3d_ros.training.provenance import digest
from position3d_ros.training.runs import GRAPHS_FOLDER, Job, open_run
from position3d_ros.training.schedule import Schedule

_PHRASES_FILE = "phrases.safetensors"
_MAX_DECODER_SCENES = 4000  # of each kind
_GROUPINGS, _ROOMS, _DECODER = ("grouping-1", "grouping-2"), "rooms", "decoder"  # as `--only` names the networks
_LATER_RATE = 0.4  # of a schedule's peak rate, for a network that has been trained before
_LATER_CPU_RATE = 0.08  # the same for a CPU's batches, which are up to ten times smaller
Config = TypeVar("Config")


def train_open(job: Job, machines: Machines) -> None:
    """A network that is left out, or has no scenes of its kind, keeps the weights of `start_from` or the shipped."""
    graphs, device, start = job.run / GRAPHS_FOLDER, choose_device(machines.device), _starting_run(job)
    (tables, held_out_tables), (spaces, held_out_spaces) = (
        [
            [name for name in job.index[split] if name.startswith(dataset.ROOM_PREFIX) == room]
            for split in dataset.SPLITS
        ]
        for room in (False, True)
    )
    trained = _networks_to_train(job, bool(tables), bool(spaces))
    members = {name: member for name, member in zip(_GROUPINGS, grouping.ENSEMBLE, strict=True) if name in trained}
    settings = _settings(job, start)
    calibration = read_calibration(start, OpenCalibration) if start else OpenCalibration()
    with open_run(job, settings, calibration, read_parts(start, OpenParts) if start else OpenParts()):
        parts = read_parts(job.run, OpenParts)
        tabletop, room = _first(parts, TabletopSegmenterConfig), _first(parts, RoomSegmenterConfig)
        files = dict(zip(_GROUPINGS, tabletop.checkpoints, strict=False))
        files |= {_ROOMS: room.checkpoint, _DECODER: parts.decoder.checkpoint}
        graphs.mkdir(exist_ok=True)
        needed = (tables + held_out_tables) * bool(members) + (spaces + held_out_spaces) * (_ROOMS in trained)
        missing = [name for name in needed if not (graphs / f"{name}.npz").exists()]
        for_each(partial(_cache_graph, job.data, graphs, tabletop, room), missing, "graphs")
        given = {path.name for path in start.glob("*.safetensors")} if start else set(files.values())
        for name in given - {file for network, file in files.items() if network in trained}:
            shutil.copyfile((start or SHIPPED_FOLDER) / name, job.run / name)
        if not (job.run / REFERENCE_FILE).exists():
            write_reference(job.run / REFERENCE_FILE, device)
        if _ROOMS in trained and not (graphs / _PHRASES_FILE).exists():
            rooms.write_phrases(graphs / _PHRASES_FILE, device)

    def fit_network(name: str, task: TrainingTask, schedule: Schedule) -> None:
        later = _LATER_RATE if device.type == "cuda" else _LATER_CPU_RATE
        schedule = replace(schedule, rate=schedule.rate * (later if start else 1)).limited(job.max_steps)
        fit(task, schedule, machines, job.run / files[name], job.data_description, start and start / files[name])

    for name in sorted(members.keys() & files.keys()):
        member = members[name]._replace(batch=grouping.GPU_BATCH) if device.type == "cuda" else members[name]
        own = member.share_of(tables) if len(members) > 1 else tables
        fit_network(name, grouping.grouping_task(graphs, own, held_out_tables, member), member.schedule)
    if _ROOMS in trained:
        task = rooms.room_task(graphs, spaces, held_out_spaces, graphs / _PHRASES_FILE, device)
        fit_network(_ROOMS, task, rooms.SCHEDULE)
    if _DECODER not in trained:
        return

    # Candidates are kept for as long as the networks that found them stay the same.
    weights = b"".join((job.run / name).read_bytes() for name in (*tabletop.checkpoints, room.checkpoint))
    folder = graphs / f"candidates-{zlib.crc32(weights + repr(parts).encode()):08x}"
    with open_run(job, settings, calibration, parts):
        scenes, held_out = (
            _segmented(job, folder, own_tables[:_MAX_DECODER_SCENES] + own_rooms[:_MAX_DECODER_SCENES])
            for own_tables, own_rooms in ((tables, spaces), (held_out_tables, held_out_spaces))
        )
    task = decoder.decoder_task(scenes, held_out, read_calibration(job.run, OpenCalibration).labels, device)
    fit_network(_DECODER, task, decoder.SCHEDULE)


def _starting_run(job: Job) -> Path | None:
    if not job.start_from:
        return None
    folder = SHIPPED_FOLDER if job.start_from == NAME else Path(job.start_from).expanduser()
    if not (folder / RUN_FILE).is_file() or read_run(folder)["model"] != NAME:
        raise ModelError(f"cannot start from {str(job.start_from)!r}: give {NAME}, or the folder of a run of it")
    if folder.resolve() == job.run.resolve():
        raise ModelError(f"{job.run} cannot start from itself; choose another folder")
    return folder


def _networks_to_train(job: Job, has_tabletops: bool, has_rooms: bool) -> set[str]:
    has_scenes = dict.fromkeys(_GROUPINGS, has_tabletops) | {_ROOMS: has_rooms, _DECODER: True}
    for name in job.only:
        if name not in has_scenes:
            raise ModelError(f"unknown network {name!r}: choose among {', '.join(has_scenes)}")
        if not has_scenes[name]:
            raise DataError(f"{job.data} holds no {'rooms' if name == _ROOMS else 'tabletops'} to train {name} on")
    return set(job.only or filter(has_scenes.get, has_scenes))


def _settings(job: Job, start: Path | None) -> dict[str, Any]:
    """A starting run is known by its weights, so it may be moved, but may not change, before this run has ended."""
    settings = {"start_from": start and digest(*sorted(start.glob("*.safetensors"))), "only": sorted(set(job.only))}
    return {name: value for name, value in settings.items() if value}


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
