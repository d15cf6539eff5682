"""This module defines the errors that a user can fix. Each message is one line and names the cause."""

from importlib.util import find_spec

# The extra that brings each optional library.
EXTRAS = {
    **dict.fromkeys(["rosbags", "mcap", "zstandard"], "bags"),
    **dict.fromkeys(["laspy", "OpenEXR"], "files"),
    "matplotlib": "plots",
    "viser": "view",
    **dict.fromkeys(["lightning", "joblib", "tensorboard", "open3d"], "train"),
    **dict.fromkeys(["cpuinfo", "psutil"], "bench"),
}


class Position3DError(ValueError):
    """Base of the errors that this package raises on purpose."""


class CloudError(Position3DError):
    """A cloud, a cloud file or a list of boxes cannot be used."""


class StaleError(CloudError):
    """An answer would rest on something that has long been out of view."""


class TextError(Position3DError):
    """A sentence is blank or too long."""


class ModelError(Position3DError):
    """A model, an encoder or a device cannot be had."""


class DataError(Position3DError):
    """A data set is missing or broken."""


def require(*modules: str) -> None:
    """Raise an error that gives the pip command, unless these optional libraries are installed."""
    if missing := [module for module in modules if not find_spec(module)]:
        extras = ",".join(sorted({EXTRAS[module] for module in missing}))
        raise Position3DError(f'this needs {", ".join(missing)}: run `pip install "position3d_ros[{extras}]"`')


def first_line(error: BaseException) -> str:
    """What a library's exception says, short enough to quote in a one-line message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
