"""This module outlines what lies at given places of a picture, with a frozen SAM 2.1."""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import Sam2Config, Sam2Model

from position3d_ros.encoders.pretrained import SAM, loading
from position3d_ros.nn.devices import encoder_dtype

SIZE = 512  # pixels each way; a quarter of the work of the 1024 that it was trained at
MASK_SIZE = SIZE // 4
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CPU_PROMPTS = 4  # in a batch; a larger one outgrows the cache


class Outlines(NamedTuple):
    """There are three for each prompt: roughly a whole, a part, and a part of that."""

    logits: np.ndarray  # [3 P, MASK_SIZE, MASK_SIZE]
    quality: np.ndarray  # [3 P], the IoU that the model expects of each


class SegmentAnything:
    def __init__(self, device: torch.device) -> None:
        self.device, self.dtype, folder = device, encoder_dtype(device), SAM.folder()
        with loading(folder):
            config = Sam2Config.from_pretrained(folder)
            config.prompt_encoder_config.image_size = SIZE
            config.vision_config.backbone_feature_sizes = [[SIZE // stride] * 2 for stride in (4, 8, 16)]
            model = Sam2Model.from_pretrained(folder, config=config, dtype=self.dtype, use_safetensors=True)
        self.model = model.eval().requires_grad_(False).to(device)

    @torch.inference_mode()
    def embed(self, rgb: np.ndarray) -> list[Tensor]:
        """The features of a uint8 picture [H, W, 3], which is stretched to a square."""
        square = np.array(Image.fromarray(rgb).resize((SIZE, SIZE), Image.Resampling.BILINEAR))
        pixels = (torch.from_numpy(square) / 255 - torch.tensor(_MEAN)) / torch.tensor(_DEVIATION)
        return self.model.get_image_embeddings(pixels.permute(2, 0, 1)[None].to(self.device, self.dtype))

    @torch.inference_mode()
    def outline(self, features: list[Tensor], places: np.ndarray) -> Outlines:
        """`places` [P, 2] are across and down, each from 0 to 1."""
        prompts = torch.from_numpy(places * SIZE - 0.5).to(self.device, torch.float32)
        outputs = [
            self.model(image_embeddings=features, input_points=batch[None, :, None])
            for batch in prompts.split(_CPU_PROMPTS if self.device.type == "cpu" else len(prompts))
        ]
        logits = torch.cat([output.pred_masks[0].flatten(0, 1) for output in outputs])
        quality = torch.cat([output.iou_scores.flatten() for output in outputs])
        return Outlines(logits.float().cpu().numpy(), quality.float().cpu().numpy())
