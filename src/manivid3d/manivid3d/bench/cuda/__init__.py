"""Checks the CUDA kernels against the CPU's and, on a GPU, times them. See docs/how-to/gpu.md."""

from typing import Any

import numba
import torch

from manivid3d.bench.cuda.agreement import agreement
from manivid3d.bench.cuda.timing import timings
from manivid3d.bench.cuda.trial import Trial
from manivid3d.bench.harness import hardware
from manivid3d_core.compute import cores
from manivid3d_core.cuda import MAX_BATCH, SIMULATED, find_card
from manivid3d_core.errors import InputError


def check(
    worlds: int | None = None, backend: str = "mujoco", device: str = "cuda", seconds: float = 2.0
) -> dict[str, Any]:
    """Each kernel's error and its limit under `kernels`, and whether all pass under `agrees`.

    On a GPU there are 512 worlds by default, and also `milliseconds` for each stage and `env`,
    each timed for about `seconds`. The simulator checks one tiny world, and times nothing.
    """
    worlds = (1 if SIMULATED else 512) if worlds is None else worlds
    if not 1 <= worlds <= MAX_BATCH // 2:
        raise InputError(f"worlds must be from 1 to {MAX_BATCH // 2}, not {worlds}")
    if not 0 <= seconds <= 3600:
        raise InputError(f"seconds must be from 0 to 3600, not {seconds}")
    card = find_card(device)
    trial = Trial(worlds, backend, card, tiny=SIMULATED)
    kernels = agreement(trial)
    result = {
        "device": "Numba's CUDA simulator" if SIMULATED else torch.cuda.get_device_name(card),
        "versions": {"numba": numba.__version__, "torch": str(torch.__version__)},
        "worlds": worlds,
        "cameras": 2,
        "image": list(trial.sim.sensor.shape),
        "agrees": all(kernel["agrees"] for kernel in kernels.values()),
        "kernels": kernels,
    }
    if SIMULATED:
        return result
    host = {"physics": backend, "threads": cores(), "hardware": hardware()}
    return result | host | timings(trial, seconds, lambda: torch.cuda.synchronize(card))


def describe(result: dict[str, Any]) -> str:
    """`check`'s result as text."""
    height, width = result["image"]
    lines = [f"{result['device']}: {result['worlds']} × 2 cameras of {width}×{height}", ""]
    for name, kernel in result["kernels"].items():
        verdict = "agrees " if kernel["agrees"] else "DIFFERS"
        figures = f"{kernel['error']:.1e} (limit {kernel['limit']:.0e})"
        lines.append(f"{name:<16}{verdict}  {figures}  {kernel['measure']}")
    if "env" not in result:
        return "\n".join([*lines, "", "Nothing is timed in the simulator."])
    lines += ["", *(f"{name:<16}{ms:8.2f} ms" for name, ms in result["milliseconds"].items()), ""]
    lines.append(
        f"env: {result['env']['ours']:,.0f} {result['env']['unit']}, with {result['physics']} "
        f"physics on {result['hardware']}"
    )
    return "\n".join(lines)
