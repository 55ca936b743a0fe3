"""Each test runs a script with no `__main__` guard, as a user's may be."""

import os
import subprocess
import sys

import pytest

KERNELS = """
from manivid3d_core.compute import kernel
from manivid3d_core.kernels.signatures import Vector

@kernel
def first(values: Vector, factor: float) -> float:
    return values[0] * factor
"""
SCRIPT = """
import sys
import numpy as np
from numba.core.event import install_recorder
{before}
import some_kernels
from manivid3d_core import warm_up

with install_recorder("numba:compile") as compiled:
    warm_up.warm_up()
    print(some_kernels.first(np.ones(1), 2), bool(compiled.buffer))
"""
NOWHERE_TO_WRITE = """
from numba.core import caching
for locator in (caching.InTreeCacheLocator, caching.UserWideCacheLocator):
    locator.from_function = lambda *_: None
"""


@pytest.fixture
def run(tmp_path):
    """Runs the script; what it prints, and whether it shows progress."""
    (tmp_path / "some_kernels.py").write_text(KERNELS)

    def run(before=""):
        (tmp_path / "script.py").write_text(SCRIPT.format(before=before))
        env = os.environ | {"NUMBA_CACHE_DIR": ""}
        command = [sys.executable, tmp_path / "script.py"]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        return done.stdout, "compiling kernels" in done.stderr if done.stderr else None

    return run


def test_another_process_compiles_with_progress_and_a_full_cache_is_silent(run):
    assert run() == ("2.0 False\n", True)
    assert run() == ("2.0 False\n", None)


def test_an_install_with_nowhere_to_write_compiles_into_a_temporary_folder(run, tmp_path):
    assert run(NOWHERE_TO_WRITE) == ("2.0 False\n", True)
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("program", ["", "false"])
def test_the_caller_compiles_what_no_worker_can(run, program):
    assert run(f"sys.executable = {program!r}")[0] == "2.0 True\n"
