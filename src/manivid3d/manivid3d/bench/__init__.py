"""Our speed beside the peers'. docs/figures/speed.md gives each benchmark's method.

A benchmark is a module of this package with `measure(bench: Bench) -> Results`. Each runs in a
process of its own, because libraries read their thread counts and MUJOCO_GL only as they load.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from manivid3d.bench.harness import Bench, Results, hardware, skipped
from manivid3d_core.compute import cores
from manivid3d_core.errors import InputError, MissingDependencyError, unknown_name

NAMES = ("render", "preprocess", "env", "inference", "scaling", "kernels", "paper", "plan")
DEFAULT_NAMES = NAMES[:4]

_USE_OPENGL = ("render", "env")
_THREAD_VARIABLES = (
    "LP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)


def run(
    names: list[str] | None = None,
    threads: int = 1,
    seconds: float = 4.0,
    cpu_time: bool = False,
    on_start: Callable[[str], object] = lambda _: None,
    on_end: Callable[[Results], object] = lambda _: None,
) -> Results:
    """Run some benchmarks, by default those with a peer. See `Bench` for the options.

    Each result has `ours`, `baseline`, `unit`, `ratio`, `threads` and `hardware`. One that could
    not be measured has None for its figures, and says why under `skipped`. `on_end` gets
    the results so far, after each benchmark.
    """
    for name in names or ():
        if name not in NAMES:
            raise unknown_name("benchmark", name, NAMES)
    check_threads(threads)
    if not 0 <= seconds <= 3600:
        raise InputError(f"seconds must be from 0 to 3600, not {seconds}")
    bench, results = Bench(threads, seconds, cpu_time), Results()
    machine = {"threads": threads, "hardware": hardware()}
    for name in dict.fromkeys(names or DEFAULT_NAMES):
        on_start(name)
        results |= {key: machine | own for key, own in _against_best_peer(name, bench).items()}
        on_end(results)
    if all("skipped" in result for result in results.values()):
        raise MissingDependencyError(
            "; ".join(dict.fromkeys(r["skipped"] for r in results.values()))
        )
    return results


def check_threads(threads: int) -> None:
    if not 1 <= threads <= cores():
        raise InputError(f"threads must be from 1 to this machine's {cores()}, not {threads}")


def describe(results: Results) -> str:
    """`run`'s results as a table."""
    lines = [f"{'':<24}{'ours':>10}{'baseline':>10}  {'unit':<10}{'ratio':>8}  threads  against"]
    for name, result in results.items():
        if "skipped" in result:
            lines.append(f"{name:<24}skipped: {result['skipped']}")
            continue
        ours, baseline, ratio = (_figure(result[key]) for key in ("ours", "baseline", "ratio"))
        against = ", ".join(filter(None, [result.get("peer"), result.get("opengl")]))
        lines.append(
            f"{name:<24}{ours:>10}{baseline:>10}  {result['unit']:<10}{ratio:>8}  "
            f"{result['threads']:>7}  {against}".rstrip()
        )
        if "note" in result:
            lines.append(f"{'':<24}{result['note']}")
    return "\n".join([*lines, *{result["hardware"] for result in results.values()}])


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _against_best_peer(name: str, bench: Bench) -> Results:
    """MuJoCo gets whichever OpenGL back end serves it best, unless MUJOCO_GL names one."""
    if name not in _USE_OPENGL:
        return _in_child(name, bench, "disable")
    usual = ["egl", "osmesa"] if sys.platform == "linux" else [""]
    best = Results()
    for backend in [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else usual:
        for key, result in _in_child(name, bench, backend).items():
            if key not in best or (result["baseline"] or 0) > (best[key]["baseline"] or 0):
                best[key] = result | {"opengl": backend}
    return best


def _in_child(name: str, bench: Bench, opengl: str) -> Results:
    variables = dict.fromkeys(_THREAD_VARIABLES, str(bench.threads)) | {"MUJOCO_GL": opengl}
    if bench.threads == 1:
        # Mesa then draws on the caller's thread, which is quicker.
        variables["LP_NUM_THREADS"] = "0"
    environment = os.environ | variables
    environment.pop("PYOPENGL_PLATFORM", None)  # MuJoCo sets it, and refuses another back end's
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "results.json")  # not standard output, which the peers print to
        options = json.dumps(vars(bench))
        command = [sys.executable, "-m", f"{__name__}.child", name, options, str(out)]
        child = subprocess.run(command, env=environment, capture_output=True, check=False)
        if out.exists():
            return Results(json.loads(out.read_text()))
    last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return {name: skipped(f"{name} ended with status {child.returncode}: {last_words}")}
