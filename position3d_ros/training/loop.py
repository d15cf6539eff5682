"""The optimisation loop. A stopped run resumes from its last checkpoint, and ends where an unbroken one does."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from position3d_ros.errors import ModelError
from position3d_ros.nn.checkpoints import read_tensors, save_network, write_tensors

_CHECKPOINT_STEPS = 500
_WARM_UP_STEPS = 300


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float  # AdamW's, at its peak
    weight_decay: float = 0.02

    def rate_at(self, step: int) -> float:
        """A linear warm-up, a plateau, and a linear decay over the last half."""
        warm_up = min(_WARM_UP_STEPS, math.ceil(self.steps / 10))
        return self.rate * min((step + 1) / warm_up, 1, 2 * (1 - step / self.steps))


def fit(
    network: nn.Module, config: Any, losses: Callable[[int], dict[str, Tensor]], schedule: Schedule, path: Path
) -> None:
    """Minimise the sum of `losses(step)`, which must depend on nothing but the step, and keep the weights at `path`."""
    optimiser = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.98), weight_decay=schedule.weight_decay, fused=True
    )
    state_path = path.with_suffix(".state")
    start = _restore(state_path, network, optimiser) if state_path.exists() else 0
    means: dict[str, float] = {}
    network.train()
    torch.set_flush_denormal(True)  # masked attention makes many, and they are slow
    with tqdm(range(start, schedule.steps), path.stem, initial=start, total=schedule.steps, mininterval=2) as progress:
        for step in progress:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            terms = losses(step)
            optimiser.zero_grad()
            torch.stack(list(terms.values())).sum().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True, foreach=True)
            optimiser.step()
            for name, term in terms.items():
                means[name] = 0.995 * means.get(name, term.item()) + 0.005 * term.item()
            progress.set_postfix(means, refresh=False)
            if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == schedule.steps:
                save_network(path, network, config)
                _store(state_path, network, optimiser, {"step": step + 1, **asdict(schedule)})
    network.eval()


def _store(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, facts: dict[str, Any]) -> None:
    moments = optimiser.state_dict()["state"]
    flat = {f"optimiser/{index}/{name}": value for index, state in moments.items() for name, value in state.items()}
    write_tensors(path, network.state_dict() | flat, facts)


def _restore(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> int:
    tensors, facts = read_tensors(path)
    state = optimiser.state_dict()
    for key in [key for key in tensors if key.startswith("optimiser/")]:
        _, index, name = key.split("/")
        state["state"].setdefault(int(index), {})[name] = tensors.pop(key)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise ModelError(f"{path.parent} holds a run of another network; choose another folder") from error
    optimiser.load_state_dict(state)
    return int(facts["step"])
