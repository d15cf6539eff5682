"""A stopped run resumes from one safetensors file, because Lightning's own checkpoints are pickles."""

from pathlib import Path
from time import monotonic
from typing import Any

from lightning.pytorch import Callback, Trainer
from torch import nn

from position3d_ros.errors import ModelError
from position3d_ros.nn.checkpoints import read_facts, read_provenance, read_tensors, save_network, write_tensors

_MIN_SAVE_INTERVAL = 30.0  # s between saves
_WORK_PER_SAVE = 30  # times as long as the last save took


class ResumeCheckpoint(Callback):
    """This saves the weights at `path` and the state beside them: at the end, at each validation, and now and then."""

    def __init__(self, network: nn.Module, path: Path, provenance: dict[str, Any]) -> None:
        self.provenance = provenance
        self.network, self.path, self.state_path = network, path, path.with_suffix(".state")
        if path.exists() and not self.state_path.exists():
            raise ModelError(f"{self.state_path} is gone, so training would overwrite {path}; choose another folder")
        self.start: int = read_facts(self.state_path)["step"] if self.state_path.exists() else 0
        self._saved, self._due = self.start, monotonic() + _MIN_SAVE_INTERVAL

    def load_weights(self) -> None:
        if self.start:
            tensors = read_tensors(self.state_path)[0]
            try:
                self.network.load_state_dict({key: x for key, x in tensors.items() if not key.startswith("optimiser/")})
            except RuntimeError as error:
                raise ModelError(f"{self.path.parent} holds a run of another network; choose another folder") from error
            # It may have been stopped between the two writes.
            if not self.path.exists() or self.path.stat().st_mtime < self.state_path.stat().st_mtime:
                save_network(self.path, self.network, self.network.config, read_provenance(self.state_path))

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        if not self.start:
            return
        (tensors, facts), state = read_tensors(self.state_path), trainer.optimizers[0].state_dict()
        for key in [key for key in tensors if key.startswith("optimiser/")]:
            _, index, name = key.split("/")
            state["state"].setdefault(int(index), {})[name] = tensors[key]
        trainer.optimizers[0].load_state_dict(state)
        if facts.get("scaler"):
            trainer.precision_plugin.load_state_dict(facts["scaler"])

    def on_train_batch_end(self, trainer: Trainer, _: Any, __: Any, ___: Any, number: int) -> None:
        if (number + 1) % trainer.accumulate_grad_batches == 0 and monotonic() > self._due:
            self._save(trainer)

    def on_validation_start(self, trainer: Trainer, _: Any) -> None:
        self._save(trainer)

    def on_train_end(self, trainer: Trainer, _: Any) -> None:
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        step, began = self.start + trainer.global_step, monotonic()
        if not trainer.is_global_zero or step == self._saved:
            return
        moments = trainer.optimizers[0].state_dict()["state"]
        flat = {f"optimiser/{index}/{name}": x for index, state in moments.items() for name, x in state.items()}
        facts = {"step": step, "scaler": trainer.precision_plugin.state_dict()}
        write_tensors(self.state_path, self.network.state_dict() | flat, facts, self.provenance)
        save_network(self.path, self.network, self.network.config, self.provenance)
        self._saved, self._due = step, monotonic() + max(_MIN_SAVE_INTERVAL, _WORK_PER_SAVE * (monotonic() - began))
