"""Makes the imported kernels ready before their first call, so that no control loop waits for one.

Numba compiles under a lock, so more cores take more processes, which leave their work in the cache
on disk. They come from a fresh `python -m` of this module, so the caller's threads are never forked
and the caller's script is never run again.
"""

import fcntl
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from numba import config
from tqdm import tqdm

from manivid3d_core.compute import cores
from manivid3d_core.kernels.dispatch import DECLARED, Kernel
from manivid3d_core.kernels.shortcuts import only_fill_the_cache

_MOST_WORKERS = 8  # more would only wait for the largest kernel
_LOG_INTERVAL = 5.0  # seconds between two lines of progress, where there is no terminal


def warm_up() -> None:
    """Load each imported kernel that declares its signature, compiling any that is missing."""
    with warming_up():
        pass


@contextmanager
def warming_up() -> Iterator[None]:
    """As `warm_up`, while the body runs. Kernels that the body imports are made ready too."""
    with ExitStack() as cleanup:
        compiler = _Compiler(cleanup)
        compiler.ask_for_missing()
        yield
        compiler.ask_for_missing()
        compiler.wait()
    for kernel in DECLARED:  # What no worker could compile is compiled here, with its error.
        kernel.compile(kernel.declared or ())


class _Compiler:
    """The caller's side of the process that compiles. It starts once a kernel is missing."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._asked: dict[str, Kernel] = {}
        self._process: Any = None
        self._bar: Any = None

    def ask_for_missing(self) -> None:
        missing = [k for k in DECLARED if not (k in self._asked.values() or k.load())]
        missing.sort(key=_size, reverse=True)  # Then the workers finish at about the same time.
        names = [f"{kernel.__module__}:{kernel.py_func.__name__}" for kernel in missing]
        self._asked.update(zip(names, missing, strict=True))
        with suppress(OSError):  # There is no Python to start, or the process has died.
            if names:
                self._process = self._process or self._start()
                self._bar.total = len(self._asked)
                self._process.stdin.write(f"{' '.join(names)}\n".encode())

    def wait(self) -> None:
        if self._process:
            self._process.stdin.close()
            for line in self._process.stdout:
                if kernel := self._asked.pop(line.decode(errors="replace").strip(), None):
                    kernel.load()
                    self._bar.update()
                if not self._asked:
                    break

    def _start(self) -> subprocess.Popen[bytes]:
        cache = str(config.CACHE_DIR)  # type: ignore[attr-defined]
        shared = {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": cache}
        process = subprocess.Popen(
            [sys.executable or "", "-P", "-m", __name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | shared | {"OPENBLAS_NUM_THREADS": "1"},
            process_group=0,
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(_stop, process.pid)
        self._bar = self._cleanup.enter_context(_progress_bar(len(self._asked)))
        return process


def _stop(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)  # Numba writes its cache atomically.


def _size(kernel: Kernel) -> int:
    """Bytes of bytecode, with those of the kernels that it calls: a measure of its compile time."""
    function = kernel.py_func
    called = [function.__globals__.get(name) for name in function.__code__.co_names]
    inner = [each for each in called if isinstance(each, Kernel) and each is not kernel]
    return len(function.__code__.co_code) + sum(map(_size, inner))


def _progress_bar(total: int) -> Any:
    return tqdm(
        total=total,
        bar_format="compiling kernels, on this first start only: {n} of {total} [{elapsed}]",
        miniters=1,
        mininterval=0.2 if sys.stderr and sys.stderr.isatty() else _LOG_INTERVAL,
        disable=not sys.stderr,
    )


def _serve() -> None:
    """Compile the kernels that standard input names, and print the name of each that is done."""
    gc.disable()  # The collector would take a tenth of the time, and this process is short-lived.
    only_fill_the_cache()
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(min(cores(), _MOST_WORKERS), context) as pool:
        for line in sys.stdin:
            # The workers fork at the first task, and share these imports.
            for name in line.split():
                with suppress(Exception):
                    _find(name).targetctx.refresh()
            for name in line.split():
                pool.submit(_compile, name)


def _find(name: str) -> Any:
    module, _, function = name.partition(":")
    return getattr(import_module(module), function)


def _compile(name: str) -> None:
    """An error stays in the task's future. The caller meets it again, and can report it."""
    kernel = _find(name)
    # Nodes that start together ask for the same kernels, and only one need compile each.
    with Path(kernel.stats.cache_path, f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kernel.compile(kernel.declared)
    os.write(sys.stdout.fileno(), f"{name}\n".encode())


if __name__ == "__main__":
    _serve()
