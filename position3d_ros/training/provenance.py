"""A checkpoint records where it came from: the code, the seed and the data set."""

import json
import subprocess
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import position3d_ros

_CHECKOUT = Path(__file__).parents[2]


def provenance(seed: int, data: dict[str, Any]) -> dict[str, Any]:
    return {"release": position3d_ros.__version__, "commit": _commit(), "seed": seed, "data": data}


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
