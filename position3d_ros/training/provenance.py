"""A checkpoint records where it came from: the code, the seed, the data set and the weights that it began with."""

import hashlib
import json
import subprocess
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import position3d_ros
from position3d_ros.nn.checkpoints import read_provenance

_CHECKOUT = Path(__file__).parents[2]


def provenance(seed: int, data: dict[str, Any], start_from: Path | None = None) -> dict[str, Any]:
    """`start_from` is the checkpoint that training began with. Its own provenance is kept inside the new one."""
    origin = {"release": position3d_ros.__version__, "commit": _commit(), "seed": seed, "data": data}
    if start_from:
        origin["start_from"] = read_provenance(start_from) | {"sha256": digest(start_from)}
    return origin


def digest(*files: Path) -> str:
    """Return the SHA-256 of the files, laid end to end."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _commit() -> str | None:
    """A checkout with changes has "-dirty" after its commit. A copy from a wheel has none."""
    if (_CHECKOUT / ".git").exists():
        command = ["git", "-C", str(_CHECKOUT), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):  # git is missing, or distrusts the folder's owner
            return None
    origins = (installed.read_text("direct_url.json") for installed in distributions(name="position3d_ros"))
    return json.loads(next(origins, None) or "{}").get("vcs_info", {}).get("commit_id")
