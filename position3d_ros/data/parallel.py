"""Independent jobs on every core."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

Item = TypeVar("Item")


def for_each(job: Callable[[Item], None], items: Sequence[Item], label: str) -> None:
    """Run `job` on each item, with a progress bar. A handful is not worth starting processes for."""
    pool = Parallel(n_jobs=-1 if len(items) > 16 else 1, return_as="generator_unordered")
    for _ in tqdm(pool(map(delayed(job), items)), label, total=len(items), disable=not items):
        pass
