"""This module compiles loops with numba. They check no index, so each first checks the shapes of its arguments."""

import inspect
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(shapes: str, **options: Any) -> Callable[[Function], Function]:
    """Compile a loop that Python calls, and raise ValueError for arguments of other shapes than it is written for.

    In "xyz: N 3, links.first: L", a number is a fixed size, and a letter is a size that must be the same wherever it
    stands. `options` are numba's.
    """

    def decorate(function: Function) -> Function:
        compiled, names = subroutine(**options)(function), list(inspect.signature(function).parameters)
        wanted = {name.strip(): sizes.split() for name, sizes in (entry.split(":") for entry in shapes.split(","))}
        getters = [
            (name, names.index(argument), attrgetter(f"{field}.shape" if field else "shape"), sizes)
            for name, sizes in wanted.items()
            for argument, _, field in [name.partition(".")]
        ]

        @wraps(function)
        def checked(*arguments: Any) -> Any:
            known: dict[str, int] = {}
            for name, position, shape_of, sizes in getters:
                shape = shape_of(arguments[position])
                if len(shape) != len(sizes) or any(
                    size != (int(symbol) if symbol.isdigit() else known.setdefault(symbol, size))
                    for symbol, size in zip(sizes, shape, strict=True)
                ):
                    raise ValueError(f"{function.__name__} takes {shapes}; but {name} has shape {shape}")
            return compiled(*arguments)

        # With this, other compiled code can call it too.
        vars(checked).update(_numba_type_=numba.typeof(compiled), shapes=wanted)
        return cast(Function, checked)

    return decorate


def subroutine(**options: Any) -> Callable[[Function], Function]:
    """Compile a function that only other compiled code calls."""

    def decorate(function: Function) -> Function:
        compiled = numba.njit(nogil=True, **options)(function)
        # Both errors mean that no folder can be written to. The function is then compiled anew in each process.
        with suppress(RuntimeError, OSError):
            try:
                compiled._cache = _Cache(function)
            except RuntimeError:
                numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = str(_private_folder())
                compiled._cache = _Cache(function)
        return compiled

    return decorate


class _Cache(FunctionCache):
    """A cache only saves time, so a file that a power cut has emptied, or a full disk, must not end the program."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)

    def _index_key(self, *arguments: Any) -> tuple:
        """numba alone would serve a loop without bounds checks to a process that sets NUMBA_BOUNDSCHECK."""
        return *super()._index_key(*arguments), bool(numba.config.BOUNDSCHECK)


def _private_folder() -> Path:
    """A temporary folder that lasts between runs. numba runs what it finds there, so nobody else may write to it."""
    folder = Path(tempfile.gettempdir()) / f"position3d-numba-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    facts = folder.lstat()
    if not stat.S_ISDIR(facts.st_mode) or facts.st_uid != os.getuid() or facts.st_mode & 0o077:
        raise PermissionError(f"{folder} is not this user's alone")
    return folder
