"""Every network is trained by this one loop, on Lightning.

A batch and its randomness depend on its number alone, so a stopped run ends where an unbroken one does.
"""

import logging
import math
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from position3d_ros.errors import ModelError
from position3d_ros.nn.checkpoints import load_weights
from position3d_ros.nn.devices import choose_device
from position3d_ros.training.provenance import provenance
from position3d_ros.training.schedule import Schedule
from position3d_ros.training.state import ResumeCheckpoint

_MAX_WORKERS = 14
_MAX_VALIDATION_BATCHES = 100
_LOG_STEPS = 20


@dataclass(frozen=True)
class Machines:
    device: str = "auto"
    devices: int = 1  # on each machine: GPUs, or processes on the CPU
    nodes: int = 1
    precision: str | None = None  # Lightning's name; by default mixed on a GPU, and float32 on a CPU

    def batches_each(self, schedule: Schedule) -> int:
        """Return how many batches each process takes in one step."""
        return math.ceil(schedule.accumulate / self.processes)

    @property
    def processes(self) -> int:
        return self.devices * self.nodes

    def trainer_options(self) -> dict[str, Any]:
        device = choose_device(self.device)
        first, on_gpu = device.index or 0, device.type == "cuda"
        if on_gpu:
            choose_device(f"cuda:{first + self.devices - 1}")
        return {
            "accelerator": device.type,
            "devices": list(range(first, first + self.devices)) if on_gpu else self.devices,
            "num_nodes": self.nodes,
            "strategy": "ddp_find_unused_parameters_true" if self.processes > 1 else "auto",
            "precision": self.precision or ("16-mixed" if on_gpu else "32-true"),
        }


@dataclass(frozen=True)
class TrainingTask:
    """A task gives one network its batches and its loss terms."""

    network: nn.Module  # with its `config`
    batch: Callable[[int], Any]  # tensors in tuples and lists
    terms: Callable[[Any], dict[str, Tensor]]  # of a batch; in training, their sum is minimised
    validation_batch: Callable[[int], Any]
    validation_batches: int
    workers: bool = True  # whether other processes may make the batches


def fit(
    task: TrainingTask,
    schedule: Schedule,
    machines: Machines,
    path: Path,
    data: dict[str, Any] | None = None,
    start_from: Path | None = None,
) -> None:
    """Train, or go on training, the network whose weights are kept at `path`. They record `data` as their source.

    The first step begins with the weights of the checkpoint `start_from`, if that is given.
    """
    assert schedule.steps
    state, accumulate = (
        ResumeCheckpoint(task.network, path, provenance(schedule.seed, data or {}, start_from)),
        machines.batches_each(schedule),
    )
    if start_from:
        load_weights(start_from, task.network, task.network.config)
    state.load_weights()
    if state.start < schedule.steps:
        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        module, remaining = _TaskModule(task, schedule, state.start), schedule.steps - state.start
        checks = min(task.validation_batches, _MAX_VALIDATION_BATCHES, schedule.steps)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")  # advice on settings that are made here
            trainer = Trainer(
                **machines.trainer_options(),
                max_steps=remaining,
                accumulate_grad_batches=accumulate,
                gradient_clip_val=schedule.clip or None,
                val_check_interval=min(schedule.validate_every, remaining) * accumulate,
                limit_val_batches=math.ceil(checks / machines.processes),
                num_sanity_val_steps=0,
                logger=TensorBoardLogger(path.parent, "tensorboard", path.stem, default_hp_metric=False),
                callbacks=[state, _Progress(path.stem, max(1, min(_LOG_STEPS, remaining // 100)))],
                enable_checkpointing=False,
                enable_model_summary=False,
                use_distributed_sampler=False,
                inference_mode=False,
            )
            torch.set_flush_denormal(True)  # masked attention makes many, and they are slow
            try:
                trainer.fit(module.train())
                if checks and remaining > schedule.validate_every and remaining % schedule.validate_every:
                    trainer.validate(module, verbose=False)
            finally:
                torch.set_flush_denormal(False)
    task.network.cpu().eval()


class _Progress(TQDMProgressBar):
    """To Lightning the whole run is one epoch."""

    def __init__(self, label: str, refresh_rate: int) -> None:
        super().__init__(refresh_rate)
        self.label = label

    def on_train_epoch_start(self, trainer: Trainer, *more: Any) -> None:
        super().on_train_epoch_start(trainer, *more)
        self.train_progress_bar.set_description(self.label)

    def get_metrics(self, trainer: Trainer, _: LightningModule) -> dict[str, Any]:
        return dict(trainer.progress_bar_metrics)


class _NumberedBatches(Dataset):
    def __init__(self, make: Callable[[int], Any]) -> None:
        self.make = make

    def __getitem__(self, number: int) -> tuple[int, Any]:
        return number, self.make(number)


class _TaskModule(LightningModule):
    def __init__(self, task: TrainingTask, schedule: Schedule, start: int) -> None:
        super().__init__()
        self.task, self.network, self.schedule, self.start = task, task.network, schedule, start
        self._recent: list[dict[str, Tensor]] = []
        self._checked: list[dict[str, Tensor]] = []

    @property
    def step(self) -> int:
        return self.start + self.global_step

    def configure_optimizers(self) -> torch.optim.Optimizer:
        schedule, trained = self.schedule, [(n, p) for n, p in self.network.named_parameters() if p.requires_grad]
        groups = [
            {"params": [p for name, p in trained if name.startswith("backbone.") == backbone], "share": share}
            for backbone, share in ((False, 1), (True, 1 if schedule.backbone_rate is None else schedule.backbone_rate))
        ]
        # Lightning cannot clip the scaled gradients of a fused optimiser.
        fused = self.trainer.precision == "32-true"
        betas = (0.9, schedule.second_moment)
        return torch.optim.AdamW(groups, betas=betas, weight_decay=schedule.weight_decay, fused=fused or None)

    def train_dataloader(self) -> DataLoader:
        trainer = self.trainer
        per_step = trainer.accumulate_grad_batches * trainer.world_size
        first, last = self.start * per_step, (self.start + trainer.max_steps) * per_step
        return self._loader(self.task.batch, range(first + self.global_rank, last, trainer.world_size))

    def val_dataloader(self) -> DataLoader:
        count, processes = self.task.validation_batches, self.trainer.world_size
        numbers = [(first + self.global_rank) % count for first in range(0, count, processes)]
        return self._loader(self.task.validation_batch, numbers)

    def training_step(self, numbered: tuple[int, Any]) -> Tensor:
        number, batch = numbered
        torch.manual_seed(hash((self.schedule.seed, number)))
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["share"] * self.schedule.rate_at(self.step)
        terms = self.task.terms(batch)
        loss = torch.stack([term.float() for term in terms.values()]).sum()
        if not loss.isfinite():
            raise ModelError(f"the loss is not finite at step {self.step}; lower the rate, or use --precision 32-true")
        self._recent.append({name: term.detach() for name, term in (terms | {"loss": loss}).items()})
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        if len(self._recent) >= _LOG_STEPS * self.trainer.accumulate_grad_batches or self.step == self.schedule.steps:
            rate = torch.tensor(self.schedule.rate_at(self.step - 1), device=self.device)
            self._report("train", [terms | {"rate": rate} for terms in self._recent], "loss")
            self._recent.clear()

    def validation_step(self, numbered: tuple[int, Any]) -> None:
        torch.manual_seed(numbered[0])
        self._checked.append(self.task.terms(numbered[1]))

    def on_validation_epoch_end(self) -> None:
        self._report("validation", self._checked, "miou")
        self._checked.clear()

    def _report(self, stage: str, rows: list[dict[str, Tensor]], shown: str) -> None:
        """Log the means over batches and processes, by the step of the whole run."""
        means = torch.stack([torch.stack([term.float() for term in row.values()]) for row in rows]).mean(0)
        values = dict(zip(rows[0], self.trainer.strategy.reduce(means).tolist(), strict=True))
        for logger in self.loggers:
            logger.log_metrics({f"{stage}/{name}": value for name, value in values.items()}, self.step)
        if shown in values:
            self.trainer.progress_bar_metrics[shown] = values[shown]

    def _loader(self, make: Callable[[int], Any], numbers: range | list[int]) -> DataLoader:
        spare = len(os.sched_getaffinity(0)) // self.trainer.num_devices - 1
        workers = min(spare, _MAX_WORKERS) if self.task.workers and self.device.type == "cuda" else 0
        return DataLoader(_NumberedBatches(make), None, sampler=numbers, num_workers=max(workers, 0))
