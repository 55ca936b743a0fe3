"""`bench env scaling`, beside another checkout's.

    python benchmarks/stepping.py OTHER_CHECKOUT

Each checkout runs its own benchmarks, which step the same Cube Lift episodes. The two take turns,
since the machine's speed drifts. It writes results/stepping/result.json.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from learning import output
from start import import_paths, publish

ROUNDS = 3
COMMAND = "-m", "manivid3d", "bench", "env", "scaling", "--json"


def compare(other: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        paths = import_paths(other, Path(scratch))
        rounds = [
            {side: output(path, *COMMAND) for side, path in paths.items()} for _ in range(ROUNDS)
        ]
    ratios = {
        name: {side: median(each[side][name]["ratio"] for each in rounds) for side in paths}
        for name in ("env", "scaling_cores")
    }
    publish("stepping", other, {"ratios": ratios, "rounds": rounds})


if __name__ == "__main__":
    compare(Path(sys.argv[1]))
