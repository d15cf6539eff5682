"""A command checks its output paths here, before the slow work."""

from pathlib import Path

from position3d_ros.errors import Position3DError, require

PICTURES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def check_output(path: Path | None, suffixes: tuple[str, ...], *inputs: Path | None) -> None:
    if path is None:
        return
    if suffixes == PICTURES:
        require("matplotlib")
    if path.suffix.lower() not in suffixes:
        raise Position3DError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise Position3DError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise Position3DError(f"will not write {path}: it is also the input")
