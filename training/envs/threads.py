"""Shares a batch of envs, or of other work, among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

MAX_THREADS = 256
_MIN_ENVS_A_THREAD = 128  # fewer are stepped sooner than a thread wakes


def in_threads(
    work: Callable[[NDArray[np.int64]], T],
    items: NDArray[np.int64],
    threads: int,
    least_each: int = _MIN_ENVS_A_THREAD,
) -> list[T]:
    count = min(threads, len(items) // least_each)
    if count < 2:
        return [work(items)]
    own, *others = (
        items[len(items) * part // count : len(items) * (part + 1) // count] for part in range(count)
    )
    futures = [_pool().submit(work, part) for part in others]
    try:
        first = work(own)
    finally:  # even after Ctrl-C, no thread may still be writing
        rest = [future.result() for future in futures]
    return [first, *rest]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "envs")


os.register_at_fork(after_in_child=_pool.cache_clear)
