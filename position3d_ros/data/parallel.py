"""Independent jobs are spread over the CPU's cores here."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def for_each(
    job: Callable[[Item], Outcome], items: Sequence[Item], label: str, jobs: int | None = None
) -> list[Outcome]:
    """Return what `job` gives for each item, in any order. By default, a handful of items start no processes."""
    pool = Parallel(n_jobs=jobs or (-1 if len(items) > 16 else 1), return_as="generator_unordered")
    return list(tqdm(pool(map(delayed(job), items)), label, total=len(items), disable=not items))
