"""This module checks that a file is the expected one, either quickly from samples of it or from every byte."""

import hashlib
from pathlib import Path
from typing import NamedTuple

_BLOCK, _BLOCKS = 2**16, 64  # a fingerprint reads this many blocks of so many bytes


class Checksum(NamedTuple):
    sha256: str  # of the whole file
    fingerprint: str  # of its size and of evenly spaced blocks, which is quick enough for every start

    @classmethod
    def of(cls, path: Path) -> "Checksum":
        return cls(_sha256(path), _fingerprint(path))

    def matches(self, path: Path, thorough: bool) -> bool:
        """The fingerprint catches other weights, or a truncated or blank file; only `thorough` catches any change."""
        try:
            return _fingerprint(path) == self.fingerprint and (not thorough or _sha256(path) == self.sha256)
        except OSError:
            return False


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(16 * _BLOCK):
            digest.update(block)
    return digest.hexdigest()


def _fingerprint(path: Path) -> str:
    size = path.stat().st_size
    digest, last = hashlib.sha256(str(size).encode()), max(size - _BLOCK, 0)
    with path.open("rb") as file:
        for start in sorted({last * number // (_BLOCKS - 1) for number in range(_BLOCKS)}):
            file.seek(start)
            digest.update(file.read(_BLOCK))
    return digest.hexdigest()[:16]
