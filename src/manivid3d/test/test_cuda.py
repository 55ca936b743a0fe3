"""The CUDA path. Numba picks its simulator as it is imported, so each test starts a process."""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent


def python(*arguments, simulated=False, **variables):
    environment = os.environ | variables | {"NUMBA_ENABLE_CUDASIM": str(int(simulated))}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1800)


@pytest.mark.parametrize("where", [pytest.param("simulator", marks=pytest.mark.slow), "gpu"])
def test_kernels_match_the_cpu(where):
    if where == "gpu" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no CUDA device")
    child = python("-m", "pytest", "-q", HERE / "cuda_cases.py", simulated=where == "simulator")
    assert child.returncode == 0, child.stdout + child.stderr


@pytest.mark.skipif(not find_spec("numba_cuda"), reason="no PTX without the cuda extra")
def test_every_kernel_compiles_once_and_in_float32():
    child = python(HERE / "cuda_compile.py")
    assert child.returncode == 0, child.stderr
    result = json.loads(child.stdout)
    if "unavailable" in result:
        pytest.skip(f"no PTX without the cuda extra: {result['unavailable']}")
    assert sorted(name for name, _ in result["ptx"]) == sorted(result["kernels"])
    assert [name for name, ptx in result["ptx"] if re.search(r"\.f64\b", ptx)] == []
    assert {"render", "segment", "summarise", "env"} <= set(result["stages"])


@pytest.mark.slow
def test_the_check_says_what_it_needs():
    child = python(HERE.parents[2] / "tools" / "check_cuda.py", CUDA_VISIBLE_DEVICES="")
    assert (child.returncode, child.stdout) == (2, "")
    assert "sees no CUDA device" in child.stderr and "NUMBA_ENABLE_CUDASIM=1" in child.stderr
    assert "Traceback" not in child.stderr
