"""How compiled kernels are built, and how work is spread over cores."""

import ctypes
import os
import platform
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

from manivid3d_core.kernels.dispatch import Kernel

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

_KEEPS_INFINITY = {"nsz", "arcp", "contract", "reassoc"}  # LLVM's other fast-math flags do not


def kernel(function: F) -> F:
    """Compile a function that releases the GIL and keeps NaN and infinity meaningful.

    If `kernels.signatures` annotates all its arrays, `warm_up` compiles it before its first call.
    """
    return cast(F, Kernel(function, cached=True, nogil=True, fastmath=_KEEPS_INFINITY))


def subroutine(function: F) -> F:
    """As `kernel`, for a function that only kernels call. It needs no Python wrapper."""
    options = {"fastmath": _KEEPS_INFINITY, "no_cpython_wrapper": True}
    return cast(F, Kernel(function, cached=False, **options))


def finite_kernel(function: F) -> F:
    """As `kernel`, for finite input only. That promise lets loops with min and max vectorise."""
    return cast(F, Kernel(function, cached=True, nogil=True, fastmath=True))


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Stop glibc from returning every large temporary to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 512), (top_pad, 16), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, size << 20)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix="manivid3d")


def parallel_map(function: Callable[[T], R], items: Sequence[T], threads: int = 0) -> list[R]:
    """`map` on `threads` threads (0: all cores), for work that spends its time in kernels."""
    threads = min(threads or cores(), len(items))
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))  # shared, so that a slow item does not idle the other cores

    def work() -> None:
        for index in pending:
            results[index] = function(items[index])

    helpers = [_pool().submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        deque(pending, maxlen=0)  # after an error, the helpers must find nothing left to start
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results
