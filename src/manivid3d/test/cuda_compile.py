"""Prints, as JSON, the PTX of every CUDA kernel, or why it cannot be made. It needs no GPU.

The benchmark's stages run at full size on PyTorch's `meta` device, with each launch replaced by a
compilation for its arguments. Such tensors hold no data, so a stage that waited for one would fail.
"""

import gc
import json
import sys
from types import SimpleNamespace

import numba
import torch
from numba import cuda
from numba.cuda import dispatcher

from manivid3d.bench.cuda.timing import timings
from manivid3d.bench.cuda.trial import Trial
from manivid3d_core.cuda import Kernel

CAPABILITY = (9, 0)
compiled = {}


def numba_type(value):
    if isinstance(value, torch.Tensor):
        value = torch.empty([1] * value.ndim, dtype=value.dtype).numpy()
    return getattr(cuda, "typeof", numba.typeof)(value)


def compile_instead(kernel, grid, shared, arguments):
    assert {value.device.type for value in arguments if isinstance(value, torch.Tensor)} == {"meta"}
    key = kernel, tuple(map(numba_type, arguments))
    if key not in compiled:
        compiled[key] = cuda.compile_ptx(kernel.function, key[1], cc=CAPABILITY)[0]


def nothing():
    pass


try:
    import numba_cuda  # noqa: F401  (`find_card` refuses Numba's own, older CUDA target too)

    cuda.compile_ptx(nothing, (), cc=CAPABILITY)
except Exception as error:  # each version of Numba has its own errors for a missing library
    print(json.dumps({"unavailable": str(error).splitlines()[0]}))
    sys.exit()

# Numba asks the card which version to compile device functions for.
dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
Kernel.launch = compile_instead
result = timings(Trial(2, "mujoco", torch.device("meta"), tiny=False), 0, nothing)
kernels = [item.function.__name__ for item in gc.get_objects() if type(item) is Kernel]
ptx = [(kernel.function.__name__, text) for (kernel, _), text in compiled.items()]
print(json.dumps({"kernels": kernels, "ptx": ptx, "stages": list(result["milliseconds"])}))
