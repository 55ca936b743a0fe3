"""Compiles the kernels that most tests and nodes use, so that none of them does it twice."""

import manivid3d
from manivid3d_core.bundles import locate

if __name__ == "__main__":
    manivid3d.load("pick")
    manivid3d.load("cube-lift")
    from manivid3d_policy.bundle import Bundle
    from manivid3d_sim.evaluation.protocol import EvalSettings, run_episodes

    for scene in ("clean", "hard"):  # The simulator's own kernels compile at their first call.
        run_episodes(Bundle.load(locate("cube-lift")), EvalSettings(scene=scene), [0])
