"""Position3D and RefMask3D are trained from here."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.calibration import Calibration
from position3d_ros.encoders.patch_encoder import copy_patch_encoder
from position3d_ros.encoders.word_encoder import copy_word_encoder
from position3d_ros.errors import DataError, ModelError
from position3d_ros.models.loading import PAPERS
from position3d_ros.models.voxel.model import NETWORK_FILE
from position3d_ros.models.voxel.network import IMAGE_FOLDER, TEXT_FOLDER, VoxelConfig, VoxelNetwork
from position3d_ros.nn.sparse.spformer import load_spformer
from position3d_ros.nn.sparse.unet import SparseUNet
from position3d_ros.training.loop import Machines, TrainingTask, fit
from position3d_ros.training.papers.batches import Batch, Batches
from position3d_ros.training.papers.recipes import Recipe
from position3d_ros.training.runs import Job, describe_run, made_once, open_run

_PRETRAINED_RATE = 0.01


def train_paper(job: Job, config: VoxelConfig, recipe: Recipe, machines: Machines) -> None:
    if not any(job.index["train"].values()):
        raise DataError(f"{job.data} holds no sentences to train on")
    if recipe.backbone_rate is None:
        recipe = replace(recipe, backbone_rate=_PRETRAINED_RATE if job.backbone else 1.0)
    with open_run(job, describe_run(config, recipe), Calibration()):
        made_once(job.run / TEXT_FOLDER, partial(copy_word_encoder, config.text_encoder, config.text_layers))
        if config.image_width:
            made_once(job.run / IMAGE_FOLDER, partial(copy_patch_encoder, config.image_encoder))
    torch.manual_seed(recipe.seed)
    network = PAPERS[job.model][0](config, job.run)
    if job.backbone:
        _load_backbone(network, job.backbone)
    batches, checks = (
        Batches(job.data, job.index[split], network.text.split, config, recipe, split == "train")
        for split in ("train", "val")
    )
    per_step = machines.batches_each(recipe) * machines.processes
    recipe = replace(recipe, steps=recipe.steps or math.ceil(recipe.epochs * len(batches) / per_step))
    task = TrainingTask(network, batches, partial(paper_terms, network), checks, len(checks))
    fit(task, recipe.limited(job.max_steps), machines, job.run / NETWORK_FILE, job.data_description)


def paper_terms(network: VoxelNetwork, batch: Batch) -> dict[str, Tensor]:
    """Return the losses and, outside training, the mIoU over points."""
    words, several = network.read(batch.pieces)
    decoded = network.decode(network.encode(batch.scenes), batch.counts, words, batch.pieces.valid)
    terms = network.losses(decoded, batch.truth)
    terms["several"] = 0.1 * F.binary_cross_entropy_with_logits(several.float(), batch.truth.several.float())
    if network.training:
        return terms
    ious, one_each = [], (batch.truth.present.sum(1) == 1).all()
    for (masks, confidence), inside, sizes, present in zip(
        network.answers(decoded), batch.inside, batch.sizes, batch.truth.present, strict=True
    ):
        mask = (masks[confidence.argmax()[None] if one_each else confidence > 0] > 0).any(0)
        shared, found = inside[: len(mask)][mask].sum(), sizes[: len(mask)][mask].sum()
        ious.append(shared / (found + inside.sum() - shared) if present.any() else (found == 0).float())
    return terms | {"miou": torch.stack(ious).mean()}


def _load_backbone(network: VoxelNetwork, path: Path) -> None:
    if not isinstance(network.backbone, SparseUNet):
        raise ModelError("SPFormer's weights fit only position3d's backbone")
    print(load_spformer(network.backbone, path))
