"""Check the CUDA kernels against the CPU's and, on a GPU, time them. Status 1: they differ."""

import argparse
import json
import sys

from manivid3d.bench.cuda import check, describe
from manivid3d_core.errors import ManividError


def main() -> int:
    parser = argparse.ArgumentParser("python -m manivid3d.bench.cuda", description=__doc__)
    parser.add_argument("--worlds", type=int, help="default: 512, or 1 in the simulator")
    parser.add_argument("--backend", default="mujoco", help="the physics engine")
    parser.add_argument("--device", default="cuda", help="cuda, cuda:1 and so on")
    parser.add_argument("--seconds", type=float, default=2.0, help="to time each stage for")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    try:
        result = check(options.worlds, options.backend, options.device, options.seconds)
    except ManividError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    print(json.dumps(result) if options.json else describe(result))
    return 0 if result["agrees"] else 1


if __name__ == "__main__":
    sys.exit(main())
