"""The config holds Position3D's sizes and switches."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from position3d_ros.errors import ModelError

Neighbours = Annotated[tuple[PositiveInt | Literal["all"], ...], Field(min_length=1)]


@dataclass(frozen=True)
class Position3DConfig:
    """The defaults are the paper's (section 4.2). Every count is clamped to the number of tokens."""

    width: PositiveInt = 256  # d
    heads: PositiveInt = 8
    feed_forward: PositiveInt = 1024
    relation_width: PositiveInt = 128  # the hidden layer of Rel(.)
    context_blocks: PositiveInt = 3
    proxies: PositiveInt = 256  # N_key
    queries: PositiveInt = 128  # N_q
    proxy_neighbours: PositiveInt = 32  # K_s
    decoder_neighbours: Neighbours = (128, 64, 32, 16)  # m, one for each decoder layer

    # The ablations of Tables 3 and 4.
    local_context: bool = True
    spatial_interaction: bool = True
    deformable: bool = True
    relation_in_queries: bool = True
    relation_in_decoder: bool = True

    # Beyond the paper.
    pair_features: int = 0  # further inputs to the decoder's Rel(.), for each pair of tokens
    match_channels: int = 0  # phrase matches, which bias the decoder's attention
    rich_relations: bool = False  # the decoder's Rel(.) reads the text, and feeds the values and the masks too

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ModelError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
