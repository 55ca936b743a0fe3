"""One benchmark's process: `python -m manivid3d.bench.child NAME OPTIONS_JSON OUT_FILE`."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

from manivid3d.bench.harness import Bench, skipped
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import ManividError


def main(name: str, options: str, out: str) -> None:
    bench = Bench(**json.loads(options))
    # Not every library obeys a variable, but none can leave its cores. `scaling` picks its own.
    if name != "scaling" and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-bench.threads :])
    keep_freed_memory()  # for both sides alike
    try:
        results = import_module(f"{__package__}.{name}").measure(bench)
    except ManividError as error:
        results = {name: skipped(error)}
    Path(out).write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
