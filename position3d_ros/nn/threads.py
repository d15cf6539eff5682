"""This module keeps NumPy's BLAS threads from competing with torch's."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  (it brings a second OpenBLAS, which must be loaded to be found)
from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager:
    """Limit OpenBLAS to one thread until the block ends. Its threads spin after each product, on cores torch needs."""
    return _pools().limit(limits=1)


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas").select(threading_layer="pthreads")
