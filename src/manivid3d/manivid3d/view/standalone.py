"""`manivid3d view`: the page and a simulated cell in one process."""

import gc
import signal
import sys
from contextlib import suppress
from pathlib import Path

from manivid3d.view.gate import Gate
from manivid3d_core.compute import keep_freed_memory


def serve(bundle: Path, robot: str | None, port: int, seed: int, captures: Path) -> None:
    """Until Ctrl-C or SIGTERM. The link goes to standard output once the page is ready."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The gate comes first, so that a port in use is refused before the slow imports.
    with suppress(KeyboardInterrupt), Gate(port) as gate:
        print("loading the simulation", file=sys.stderr)
        from manivid3d_core.warm_up import warming_up

        with warming_up():
            from manivid3d.view.server import Server
            from manivid3d.view.simulated import SimulatedCell
        keep_freed_memory()
        cell = SimulatedCell(bundle, robot, seed)
        with Server(cell, gate, captures):
            gc.freeze()  # A collection would otherwise walk all that was imported, between ticks.
            print(f"Open {gate.link}", flush=True)
            print("Whoever has that link can move the arm. Ctrl-C ends it.", file=sys.stderr)
            cell.run()
