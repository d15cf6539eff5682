"""Heat maps show where a query attends, as in the paper's Figures 3 and 4."""

from collections.abc import Callable

import numpy as np

from position3d_ros.models.model import HeatMap
from position3d_ros.models.position3d.decoder import LayerOutput


def layer_maps(layers: list[LayerOutput], query: int, to_cloud: Callable[[np.ndarray], np.ndarray]) -> list[HeatMap]:
    """Return the attention and the centre of one query of the first sentence, layer by layer."""
    maps = []
    for number, layer in enumerate(layers, 1):
        attention = layer.attention[0, :, query].mean(0).cpu().numpy()
        centre = to_cloud(layer.centres[0, query].cpu().numpy())
        maps.append(HeatMap(f"layer {number}: attention and centre", attention / attention.max(), centre))
    return maps
