"""The live page, which shows a `Cell` and takes a person's orders for it.

    browser ⇄ gate ⇄ server ⇄ desk → cell: `SimulatedCell`, or the ROS graph in `nodes/view.py`
                       ↑                 │
                    painter ←── sights ──┘

The arm's loop only ever leaves its latest sight and takes queued orders, so it waits for no page.
"""

from importlib.util import find_spec

from manivid3d_core.errors import MissingDependencyError

PORT = 8765
CAPTURES = "runs/captures"


def require_viser() -> None:
    if find_spec("viser") is None:
        raise MissingDependencyError("the live page needs viser; install the extra manivid3d[view]")
