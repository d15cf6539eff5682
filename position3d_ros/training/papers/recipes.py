"""A run starts from its paper's settings, which a preset and then the user may override."""

from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt, TypeAdapter, ValidationError

from position3d_ros.encoders.pretrained import MINILM
from position3d_ros.errors import ModelError
from position3d_ros.models.loading import PAPERS
from position3d_ros.models.voxel.network import VoxelConfig
from position3d_ros.training.schedule import Schedule


@dataclass(frozen=True)
class Recipe(Schedule):
    epochs: PositiveInt = 1  # unless `steps` is set
    scenes: PositiveInt = 2  # in a batch
    sentences: PositiveInt = 8  # on each of them, at most

    jitter: NonNegativeFloat = 0.1  # of each entry of the scene's matrix
    flip: bool = True
    colour_shift: NonNegativeFloat = 0.1
    elastic: bool = True


# fmt: off
_PUBLISHED: dict[str, dict[str, Any]] = {
    "position3d": {"epochs": 50, "rate": 1e-4, "decay": "polynomial", "weight_decay": 5e-4, "clip": 0.1},
    "refmask3d": {
        "epochs": 20, "rate": 4e-5, "decay": "cosine", "weight_decay": 0.01, "clip": 0,
        # Each sentence has a U-Net's upsampling path of its own, so a batch of 16 is made up of smaller ones.
        "scenes": 1, "sentences": 2, "accumulate": 8,
    },
}
_BY_DATA_SET = {("position3d", "multi3drefer"): {"epochs": 70, "decoder_neighbours": ("all", 128, 64, 32)}}
_SMALL: dict[str, Any] = {
    "text_encoder": MINILM.name, "text_layers": 1, "tune_text": False, "width": 64, "heads": 4, "feed_forward": 128,
    "jitter": 0.03, "colour_shift": 0.03, "elastic": False,
    "rate": 2e-3, "decay": "late", "warm_up": 100, "second_moment": 0.98, "clip": 1.0, "validate_every": 500,
}
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {"position3d": {}, "refmask3d": {}},
    "small": {
        "position3d": _SMALL | {
            "unit": 0.2, "backbone_widths": (16, 32, 48), "backbone_blocks": 1, "relation_width": 32,
            "context_blocks": 1, "proxies": 64, "queries": 32, "proxy_neighbours": 8,
            "decoder_neighbours": (64, 64, 32),
            "superpoint_least": 12, "superpoint_colour": 0.01, "superpoint_threshold": 0.3,
            "steps": 5000, "rate": 1.5e-3, "scenes": 2, "sentences": 12,
            # With the paper's weights, so few steps do not tie the words to colours.
            "mask_weight": 2.0, "confidence_weight": 3.0, "contrastive_weight": 1.0, "selection_weight": 20.0,
        },
        "refmask3d": _SMALL | {
            "unit": 0.5, "stem_width": 16, "stem_size": 1, "backbone_widths": (16, 32, 48, 64, 48, 32, 16, 16),
            "backbone_blocks": (1,) * 8, "repeats": 1, "primitives": 8, "objects": 2, "groups": 32, "group_size": 8,
            "steps": 6000, "scenes": 2, "sentences": 4, "accumulate": 1,
            # With the paper's weight, so few steps teach the queries to share out the table and ignore the words.
            "confidence_weight": 20.0,
        },
    },
}
# fmt: on


def settings(model: str, preset: str, source: dict[str, Any], changes: dict[str, str]) -> tuple[VoxelConfig, Recipe]:
    """`source` is the data set's source. `changes` are as typed: a tuple's values have commas between them."""
    config_type = PAPERS[model][1]
    values = {"warm_up": 0, "second_moment": 0.999} | _PUBLISHED[model]
    values |= _BY_DATA_SET.get((model, source.get("name", "")), {}) | PRESETS[preset][model]
    if config_type().superpoint_rule() and changes.get("image_encoder") != "none":
        values |= {key: source[key] for key in ("image_encoder", "image_width") if source.get(key)}
    defaults = {field.name: field.default for kind in (config_type, Recipe) for field in fields(kind)}
    for name, text in changes.items():
        if name not in defaults:
            like = get_close_matches(name, defaults, 1)
            raise ModelError(f"{model} has no option {name!r}" + (f"; did you mean {like[0]}?" if like else ""))
        if name.startswith("image_"):
            if (name, text) != ("image_encoder", "none"):
                raise ModelError("`position3d prepare` chooses the 2D features; image_encoder=none leaves them out")
        elif isinstance(defaults[name], tuple):
            values[name] = [part.strip() for part in text.strip("[]{}()").split(",")]
        else:
            values[name] = None if text == "none" and defaults[name] is None else text
    if "epochs" in changes and "steps" not in changes:
        values["steps"] = None
    return _validated(config_type, values), _validated(Recipe, values)


def _validated(kind: type, values: dict[str, Any]) -> Any:
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise ModelError(f"{first['loc'][0]}={first['input']}: {cause}" if first["loc"] else cause) from error
