"""This module turns an image into a grid of patch features, with any Hugging Face image encoder."""

import math
import shutil
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import ImageProcessingMixin

from position3d_ros.encoders.pretrained import fetch, load_encoder, loading
from position3d_ros.errors import ModelError, first_line
from position3d_ros.nn.devices import encoder_dtype

_PREPROCESSOR = "preprocessor_config.json"


class PatchEncoder:
    """Encodes a whole image, resized to the encoder's square, since a crop would leave points unseen."""

    def __init__(self, name: str | Path, device: torch.device) -> None:
        folder, self.device, self.dtype = fetch(name), device, encoder_dtype(device)
        model = load_encoder(folder, self.dtype)
        self.model = getattr(model, "vision_model", model).to(device)
        try:
            settings = ImageProcessingMixin.get_image_processor_dict(folder)[0]
            size = settings.get("crop_size") or settings["size"]
            self.size = min(size.values()) if isinstance(size, dict) else size
            self.mean, self.deviation = (torch.tensor(settings[key]) for key in ("image_mean", "image_std"))
            self.width: int = self(np.zeros((8, 8, 3), np.uint8)).shape[2]
        except (OSError, KeyError, TypeError, ValueError, AttributeError) as error:
            raise ModelError(f"{name} does not work as an image encoder: {first_line(error)}") from error

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray) -> Tensor:
        """The features [h, w, width] of a picture [H, W, 3], on the CPU."""
        square = np.array(Image.fromarray(rgb).resize((self.size, self.size), Image.Resampling.BICUBIC))
        pixels = ((torch.from_numpy(square) / 255 - self.mean) / self.deviation).permute(2, 0, 1)
        hidden = self.model(pixel_values=pixels[None].to(self.device, self.dtype)).last_hidden_state[0].float().cpu()
        if hidden.ndim == 3:  # a convolutional network
            return hidden.permute(1, 2, 0)
        side = math.isqrt(len(hidden))  # class and register tokens come first
        return hidden[-(side**2) :].unflatten(0, (side, side))


def copy_patch_encoder(name: str, destination: Path) -> None:
    folder = fetch(name)
    model = load_encoder(folder, torch.float32)
    with loading(folder):
        model.save_pretrained(destination)
    shutil.copyfile(folder / _PREPROCESSOR, destination / _PREPROCESSOR)
