"""This module holds small layers that several networks use."""

from torch import Tensor, nn
from torch.nn import functional as F


class Gelu(nn.Module):
    """A GELU for inputs whose number of rows differs from scene to scene.

    On a CPU, torch compiles and keeps a kernel for each shape of a contiguous input. A transpose avoids that.
    """

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x.transpose(0, -1)).transpose(0, -1)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), Gelu(), nn.Linear(hidden, outputs))
