"""Keeps NumPy's and SciPy's BLAS to one thread.

Our products are small, and BLAS's idle threads spin against PyTorch's, which halves training speed.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  # the controller finds only the libraries that are loaded
from threadpoolctl import ThreadpoolController

_CONTROLLER = ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    with _CONTROLLER.limit(limits=1, user_api="blas"):
        yield
