"""This module stores a network as one safetensors file, whose metadata holds the format version and the config."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from position3d_ros.errors import ModelError, first_line

VERSION = "1"
Network = TypeVar("Network", bound=nn.Module)


def write_tensors(
    path: Path, tensors: dict[str, Tensor], facts: dict[str, Any], provenance: dict[str, Any] | None = None
) -> None:
    """Replace `path` in one step, so that an interrupted write loses nothing."""
    partial = path.with_name(f"{path.name}.partial")
    metadata = {"version": VERSION, "facts": json.dumps(facts), "provenance": json.dumps(provenance or {})}
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, partial, metadata)
    partial.chmod(0o644)
    partial.replace(path)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read the tensors and the metadata that `write_tensors` stored."""
    with _opened(path) as (file, facts):
        return {name: file.get_tensor(name) for name in file.keys()}, facts  # noqa: SIM118 - not a dict


def read_facts(path: Path) -> dict[str, Any]:
    with _opened(path) as (_, facts):
        return facts


def read_provenance(path: Path) -> dict[str, Any]:
    """Return the commit, the seed and the data that it was trained with. It is empty if they were not recorded."""
    with _opened(path) as (file, _):
        return json.loads(file.metadata().get("provenance", "{}"))


def write_blend(tuned: Path, start: Path, share: float, target: Path) -> None:
    """Move fine-tuned weights back towards their start by this share, so that less of what they knew is lost."""
    (tensors, facts), earlier = read_tensors(tuned), read_tensors(start)[0]
    mixed = {name: x.lerp(earlier[name].to(x), share) if x.is_floating_point() else x for name, x in tensors.items()}
    write_tensors(target, mixed, facts, read_provenance(tuned) | {"share_of_start": share})


def copy_in_half_precision(source: Path, target: Path) -> None:
    """A batch norm's running variance stays as it is, since it may outgrow the format."""
    tensors, facts = read_tensors(source)
    halved = {name: x.half() if x.is_floating_point() and "running" not in name else x for name, x in tensors.items()}
    write_tensors(target, halved, facts, read_provenance(source))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    if not path.exists():
        raise ModelError(f"{path} is missing; if its run was stopped early, the same `position3d train` continues it")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (version := metadata.get("version")) != VERSION:
                raise ModelError(f"{path} has checkpoint version {version}, but this release reads {VERSION}")
            yield file, json.loads(metadata["facts"])
    except (OSError, SafetensorError) as error:
        raise ModelError(f"cannot read the checkpoint {path}: {first_line(error)}") from error


def save_network(path: Path, network: nn.Module, config: Any, provenance: dict[str, Any] | None = None) -> None:
    """Store the weights with the dataclass that the network was built from."""
    write_tensors(path, network.state_dict(), asdict(config), provenance)


def load_weights(path: Path, network: nn.Module, config: Any) -> None:
    """Give `network` the weights at `path`, which must have been stored with the `config` that it was built from."""
    tensors, stored = read_tensors(path)
    for name, value in json.loads(json.dumps(asdict(config))).items():
        if stored.get(name, value) != value:
            raise ModelError(f"{path} does not fit its network: it has {name}={stored[name]}, and not {value}")
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise ModelError(f"{path} does not fit its network: {first_line(error)}") from error


def load_network(path: Path, build: Callable[[Any], Network], config_type: type) -> Network:
    """Rebuild a network that `save_network` stored, ready for inference."""
    tensors, config = read_tensors(path)
    try:
        network = build(config_type(**{key: tuple(v) if isinstance(v, list) else v for key, v in config.items()}))
        network.load_state_dict(tensors)
    except (TypeError, RuntimeError) as error:
        raise ModelError(f"{path} does not fit its network: {first_line(error)}") from error
    return network.eval()
