"""A schedule says how long and how fast a network learns."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt


@dataclass(frozen=True)
class Schedule:
    """These are the settings of AdamW and of its learning rate."""

    steps: PositiveInt | None = None  # of the optimiser
    rate: PositiveFloat = 1e-3  # at its peak
    backbone_rate: NonNegativeFloat | None = None  # a share of that; by default 0.01 if it is pretrained, else 1
    weight_decay: NonNegativeFloat = 0.02
    second_moment: Annotated[float, Field(gt=0, lt=1)] = 0.98  # beta 2
    clip: NonNegativeFloat = 1.0  # of the gradient's norm; 0 for none
    warm_up: NonNegativeInt = 300  # steps, and at most a tenth of them
    decay: Literal["late", "polynomial", "cosine"] = "late"  # late: level for half of the steps, then straight down
    power: PositiveFloat = 4.0  # of the polynomial
    accumulate: PositiveInt = 1  # batches in a step, over all devices
    validate_every: PositiveInt = 1000  # steps
    seed: NonNegativeInt = 0

    def limited(self, max_steps: int | None) -> "Schedule":
        assert self.steps
        return replace(self, steps=min(self.steps, max_steps or self.steps))

    def rate_at(self, step: int) -> float:
        assert self.steps
        done, warm_up = min(step / self.steps, 1), min(self.warm_up, math.ceil(self.steps / 10))
        decays = {
            "late": min(1, 2 * (1 - done)),
            "polynomial": (1 - done) ** self.power,
            "cosine": (1 + math.cos(math.pi * done)) / 2,
        }
        return self.rate * min((step + 1) / max(warm_up, 1), decays[self.decay])
