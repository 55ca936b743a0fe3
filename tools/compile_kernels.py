"""Compiles the kernels that most tests and nodes use, so that none of them does it twice."""

from manivid3d_core.bundles import locate
from manivid3d_perception.pose.aligner import Aligner
from manivid3d_policy.bundle import Bundle
from manivid3d_sim.evaluation.protocol import EvalSettings, run_episodes

if __name__ == "__main__":
    bundle = Bundle.load(locate("cube-lift"))
    Aligner(bundle.viewnet, bundle.settings.align).warm_up()
    for scene in ("clean", "hard"):
        run_episodes(bundle, EvalSettings(scene=scene), [0])
