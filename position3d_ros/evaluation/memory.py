"""A process's peak memory is read from Linux's /proc."""

from pathlib import Path


def peak_memory(process: int | str = "self") -> int:
    """Return the peak resident bytes. `getrusage` would count a new process's parent too."""
    return int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
