"""Models with random weights take as long as trained ones, and need neither a hub nor a data set."""

import os
import re
import shutil
import string
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import torch
from transformers import BertConfig, BertModel, BertTokenizer, Sam2Config, Sam2Model, SiglipConfig, SiglipModel

from position3d_ros.calibration import Calibration, OpenCalibration, ReaderCalibration
from position3d_ros.encoders.pretrained import ENCODERS, MINILM, SAM, SIGLIP, UNPINNED_FILE, loading
from position3d_ros.models.loading import PAPERS
from position3d_ros.models.runs import SHIPPED_FOLDER, read_calibration, read_run, write_run
from position3d_ros.models.voxel.model import NETWORK_FILE
from position3d_ros.models.voxel.network import TEXT_FOLDER
from position3d_ros.nn.checkpoints import save_network

_MINILM_SHAPE = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}


def use_random_encoders(folder: Path, sentences: Iterable[str]) -> None:
    """Make this process and its children use random encoders. The tagger then finds any number of phrases."""
    torch.manual_seed(0)
    for encoder, model in ((SIGLIP, SiglipModel(SiglipConfig())), (MINILM, BertModel(BertConfig(**_MINILM_SHAPE)))):
        _save(model, folder / encoder.variable, sentences)
    with loading(folder):
        Sam2Model(Sam2Config()).save_pretrained(folder / SAM.variable)
    for encoder in ENCODERS:
        (folder / encoder.variable / UNPINNED_FILE).touch()
        os.environ[encoder.variable] = str(folder / encoder.variable)


def unselective_run(folder: Path) -> Path:
    """Copy the shipped run, and let its reader take every word for a description. A random encoder gives noise."""
    shutil.copytree(SHIPPED_FOLDER, folder, copy_function=shutil.copyfile)
    reader = ReaderCalibration(request=0, veto=1, any_will_do=1, unasked_reply=-100, keep=100, keep_within=100)
    write_run(folder, read_run(folder), replace(read_calibration(folder, OpenCalibration), reader=reader))
    return folder


def untrained_run(model: str, folder: Path, sentences: Iterable[str]) -> Path:
    """Write a run of one of the papers' models at its published size, with a text encoder as large as BERT-base."""
    torch.manual_seed(0)
    build, config_type = PAPERS[model]
    _save(BertModel(BertConfig()), folder / TEXT_FOLDER, sentences)
    save_network(folder / NETWORK_FILE, build(config_type(), folder), config_type())
    write_run(folder, {"model": model}, Calibration())
    return folder


def _save(model: BertModel | SiglipModel, folder: Path, sentences: Iterable[str]) -> None:
    words = sorted(set(re.findall("[a-z]{2,}", " ".join(sentences))))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *string.ascii_lowercase]
    with loading(folder):
        model.save_pretrained(folder)
        BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
