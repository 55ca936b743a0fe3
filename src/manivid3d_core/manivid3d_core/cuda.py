"""How CUDA kernels are built and launched on PyTorch tensors. See docs/how-to/gpu.md.

Under `NUMBA_ENABLE_CUDASIM=1` the same kernels run in Numba's simulator, on CPU tensors.
"""

import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
import torch
from numba import cuda
from numpy.typing import ArrayLike, DTypeLike
from torch import Tensor

from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.weights import find_device

F = TypeVar("F", bound=Callable[..., Any])

SIMULATED = bool(numba.config.ENABLE_CUDASIM)  # type: ignore[attr-defined]
THREADS = 4 if SIMULATED else 256
"""In a block. The simulator starts a Python thread for each, so there they are few."""
MAX_BATCH = 65_535
"""Images or clouds in one launch: CUDA's limit on a grid's second axis."""

_MAX_BLOCKS = 2 if SIMULATED else 128  # for each image or cloud

# The few cameras that start an episode together make a small grid, and rightly so.
warnings.filterwarnings("ignore", r".*Grid size \d+ will likely result in GPU under-utilization")


def find_card(name: str = "cuda") -> torch.device:
    """The device that kernels' tensors must be on: that GPU, or under the simulator the CPU."""
    if SIMULATED:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise MissingDependencyError(
            f"PyTorch {torch.__version__} sees no CUDA device; without one, set "
            "NUMBA_ENABLE_CUDASIM=1 to run the CUDA kernels in Numba's simulator"
        )
    if getattr(cuda, "implementation", "") != "NVIDIA" or not cuda.is_available():
        raise MissingDependencyError(
            "the CUDA kernels need numba-cuda and NVVM; install the extra manivid3d[cuda]"
        )
    return find_device(name)


def device_function(function: F) -> F:
    """Compile a function that kernels call. It must leave `numba.cuda` to them."""
    return function if SIMULATED else cast(F, cuda.jit(device=True)(function))


class Kernel:
    """A kernel over a batch: `blockIdx.y` is the image or cloud, and x strides over its elements.

    So any number of blocks and threads gives the same result.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function, self._compiled = function, cuda.jit(function)

    def __call__(self, batch: int, elements: int, *arguments: Any, shared: int = 0) -> None:
        """Queue it on PyTorch's current stream, with `shared` bytes of shared memory a block.

        Tensors are passed without a copy. Floats become float32: one float64 would spread through
        a kernel, and most cards are 64 times slower at those.
        """
        if batch > MAX_BATCH:
            raise InputError(f"a batch holds at most {MAX_BATCH:,} frames, not {batch:,}")
        if batch and elements:
            grid = min(-(-elements // THREADS), _MAX_BLOCKS), batch
            self.launch(grid, shared, [_argument(value) for value in arguments])

    def launch(self, grid: tuple[int, int], shared: int, arguments: list[Any]) -> None:
        devices = {value.device for value in arguments if isinstance(value, Tensor)}
        device, wanted = next(iter(devices)), "cpu" if SIMULATED else "cuda"
        if len(devices) > 1 or device.type != wanted:
            found = " and ".join(sorted(map(str, devices)))
            raise InputError(f"the tensors must be on one {wanted} device, not on {found}")
        if SIMULATED:
            views = [v.numpy() if isinstance(v, Tensor) else v for v in arguments]
            interval = sys.getswitchinterval()
            # The simulator spins on the GIL while it awaits its threads.
            sys.setswitchinterval(2e-4)
            try:
                self._compiled[grid, THREADS, 0, shared](*views)
            finally:
                sys.setswitchinterval(interval)
            return
        with cuda.gpus[device.index]:
            stream = _stream(torch.cuda.current_stream(device).cuda_stream)
            views = [
                cuda.as_cuda_array(v, sync=False) if isinstance(v, Tensor) else v for v in arguments
            ]
            self._compiled[grid, THREADS, stream, shared](*views)


def _argument(value: Any) -> Any:
    if isinstance(value, Tensor):
        tensor = value.detach().contiguous()  # outputs are new tensors, so they are never copied
        return tensor.view(torch.uint8) if tensor.dtype == torch.bool else tensor
    return np.float32(value) if isinstance(value, float) else value


@cache  # Numba keeps launch configurations by their stream object
def _stream(handle: int) -> Any:
    return cuda.external_stream(handle) if handle else 0


def upload(array: ArrayLike, device: torch.device, dtype: DTypeLike = np.float32) -> Tensor:
    """A copy on the card. It goes through pinned memory, so that the host need not wait."""
    tensor = torch.from_numpy(np.array(array, dtype, order="C"))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def check_tensor(
    name: str, tensor: Tensor, shape: tuple[int | None, ...], dtype: torch.dtype = torch.float32
) -> None:
    """Kernels check no bounds, so refuse what is not of `shape` (None: any length but 0)."""
    fits = tensor.ndim == len(shape) and all(
        got > 0 and want in (None, got) for want, got in zip(shape, tensor.shape, strict=True)
    )
    if not fits or tensor.dtype != dtype:
        wanted = ", ".join("N" if size is None else str(size) for size in shape)
        raise InputError(
            f"{name} must be {dtype} of shape ({wanted}) and not empty, "
            f"not {tensor.dtype} of shape {tuple(tensor.shape)}"
        )
