"""How speed grows with cores, and how time and memory grow with worlds and pixels."""

import ctypes
import multiprocessing
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from manivid3d.bench.harness import Bench, Result, Results, skipped
from manivid3d.bench.scenes import Episodes
from manivid3d_core.compute import cores, keep_freed_memory
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import PreprocessSettings, segment, summarise

_SHARED_WORLDS = 256
_SMALL = (4, 240, 240)
_TENFOLD = {"worlds": (40, 240, 240), "pixels": (4, 800, 720)}
_STATUS = Path("/proc/self/status")


def measure(bench: Bench) -> Results:
    results = _two_cores(bench)
    sizes = [_SMALL, *_TENFOLD.values()]
    small, *times = bench.time(*(partial(_everything, Episodes(*size)) for size in sizes))
    for name, time in zip(_TENFOLD, times, strict=True):
        results[f"scaling_{name}_time"] = _against_linear(1e3 * time, 1e3 * small, "ms")
    if platform.libc_ver()[0] != "glibc":
        return results | {"scaling_memory": skipped("measuring peak memory needs Linux with glibc")}
    # A peak never falls, so each size needs a fresh process.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        small, *peaks = pool.map(_added_peak, sizes)
    for name, peak in zip(_TENFOLD, peaks, strict=True):
        results[f"scaling_{name}_memory"] = _against_linear(peak, small, "MiB")
    return results


def _two_cores(bench: Bench) -> Results:
    """Two threads, and as the machine's own limit, two processes that share nothing."""
    if cores() < 2:
        return {"scaling_cores": skipped("this process may use only one core")}
    by_wall_clock = replace(bench, cpu_time=False)  # whole episodes, as steps differ in cost
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), keep_freed_memory) as pool:
        sides = partial(_play, 1), partial(_play, 2), lambda: list(pool.map(_play, (1, 1)))
        one, two, apart = by_wall_clock.time(*sides)
    steps = _SHARED_WORLDS * _shared(1).length
    common = {"baseline": steps / one, "unit": "steps/s", "peer": "one core", "threads": 2}
    return {
        name: {"ours": steps / seconds, "ratio": one / seconds, **common}
        for name, seconds in {"scaling_cores": two, "scaling_cores_limit": apart / 2}.items()
    }


@cache
def _shared(threads: int) -> Episodes:
    return Episodes(_SHARED_WORLDS, threads=threads)


def _play(threads: int) -> None:
    _shared(threads).run()


def _against_linear(tenfold: float, small: float, unit: str) -> Result:
    figures = {"ours": tenfold, "baseline": 10 * small, "ratio": 10 * small / tenfold}
    return {**figures, "unit": unit, "peer": "linear growth", "threads": 1}


def _everything(episodes: Episodes) -> None:
    """Step, hold every camera's image and cloud at once, and preprocess them."""
    episodes.step()
    sim, settings, rng = episodes.sim, PreprocessSettings(), np.random.default_rng(0)
    images = sim.render().reshape(-1, *sim.sensor.shape)
    for cloud in [deproject(image, sim.sensor.intrinsics) for image in images]:
        summarise(segment(cloud, settings, rng), settings, rng)


def _added_peak(size: tuple[int, int, int]) -> float:
    """MiB beyond what libraries and compiled kernels hold."""
    _everything(Episodes(1))
    ctypes.CDLL(None).malloc_trim(0)  # or what that freed would be reused, and go uncounted
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present
    before = _peak()
    _everything(Episodes(*size))
    return max(_peak() - before, 1) / 1024


def _peak() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", _STATUS.read_text())[0])
