"""This module runs a compiled kernel, which releases the GIL, on several threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_MOST_THREADS = 8


def threads_for(shares: float) -> int:
    """How many threads to use for `shares` times the least work that pays for one."""
    return min(1 + int(shares), os.cpu_count() or 1, _MOST_THREADS)


def in_parallel(job: Callable[[int, int], Any], parts: int) -> None:
    """Call `job(part, parts)` for each part. Each output must belong to one, so that their number changes no result."""
    with ThreadPoolExecutor(parts) as pool:
        others = [pool.submit(job, part, parts) for part in range(1, parts)]
        job(0, parts)
        for other in others:
            other.result()
