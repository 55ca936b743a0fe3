"""What benchmarks share: interleaved timing, and finding their peers and data."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from manivid3d_core.compute import cores
from manivid3d_core.errors import ManividError, MissingDependencyError

Result = dict[str, Any]
Results = dict[str, Result]
Work = Callable[[], object]
"""Does the same work, such as a pass over some frames, at every call."""

_TURNS = 7
_OVERRUN = 5  # a peer may need seconds for one call; it then gets fewer turns


@dataclass(frozen=True)
class Bench:
    threads: int = 1
    """For each side."""
    seconds: float = 4.0
    """Roughly how long one comparison is timed for; with 0, each side is timed just once."""
    cpu_time: bool = False
    """Count the process's CPU time, not the wall clock's: steadier on a busy machine."""

    def time(self, *sides: Work) -> list[float]:
        """Each side's seconds a call: the median of alternating turns, after a warm-up."""
        for side in sides:
            side()
        share, start, times = self.seconds / _TURNS / len(sides), time.monotonic(), []
        for _ in range(_TURNS):
            times.append([self._turn(side, share) for side in sides])
            if time.monotonic() - start > _OVERRUN * self.seconds:
                break
        return [statistics.median(column) for column in zip(*times, strict=True)]

    def compare(self, ours: Work, peers: Mapping[str, Work], unit: str, items: float = 1) -> Result:
        """Rates in `unit`, of which a call does `items`. The quickest peer is the baseline."""
        mine, *theirs = self.time(ours, *peers.values())
        best, peer = min(zip(theirs, peers, strict=True))
        figures = {"ours": items / mine, "baseline": items / best, "ratio": best / mine}
        return {**figures, "unit": unit, "peer": peer}

    def _turn(self, side: Work, seconds: float) -> float:
        clock = time.process_time if self.cpu_time else time.perf_counter
        start, calls, spent = clock(), 0, 0.0
        while spent <= seconds:
            side()
            calls, spent = calls + 1, clock() - start
        return spent / calls


def skipped(reason: object) -> Result:
    return {"ours": None, "baseline": None, "unit": None, "ratio": None, "skipped": str(reason)}


def attempt(measure: Callable[[], Result]) -> Result:
    """One result of several, which a missing peer or data folder must not take with it."""
    try:
        return measure()
    except ManividError as error:
        return skipped(error)


def peer(module: str, extra: str) -> Any:
    """A peer's module, or an error that names the extra which supplies it."""
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise MissingDependencyError(
            f"{module} cannot be loaded ({error}); install the extra manivid3d[{extra}]"
        ) from None


def data_file(name: str) -> Path:
    """One of the makers' models or real frames, which are not shipped."""
    folder = os.environ.get("MANIVID3D_DATA")
    if not folder or not Path(folder, name).exists():
        raise MissingDependencyError(f"set MANIVID3D_DATA to a folder that holds {name}")
    return Path(folder, name)


def hardware() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return f"{model[1] if model else platform.processor()} ({platform.machine()}), {cores()} cores"
