"""How long each CUDA stage takes, and whole environment steps."""

from collections.abc import Callable
from typing import Any

from manivid3d.bench.cuda.trial import Trial
from manivid3d.bench.harness import Bench, Work
from manivid3d_core.cuda import upload
from manivid3d_description.cuda.render import render_depth
from manivid3d_description.cuda.solids import CudaSolids
from manivid3d_perception.cuda.clouds import deproject
from manivid3d_perception.cuda.outliers import statistical_inliers
from manivid3d_perception.cuda.plane import fit_plane
from manivid3d_perception.cuda.preprocess import segment, summarise
from manivid3d_perception.cuda.sampling import farthest_points, percentile_box
from manivid3d_sim.sensors.cuda import add_noise


def timings(trial: Trial, seconds: float, wait: Callable[[], None]) -> dict[str, Any]:
    """`milliseconds` for a whole batch by stage, and the rate of `env`. `wait` drains the card."""

    def timed(work: Work) -> float:
        def finished() -> None:
            work()
            wait()

        return 1000 * Bench(seconds=seconds).time(finished)[0]

    milliseconds = {name: timed(work) for name, work in _stages(trial).items()}
    rate = 1000 * trial.sim.worlds / milliseconds["env"]
    return {"milliseconds": milliseconds, "env": {"ours": rate, "unit": "steps/s"}}


def _stages(trial: Trial) -> dict[str, Work]:
    sim, settings, generator, device = trial.sim, trial.settings, trial.generator, trial.device
    lens, shape = sim.sensor.intrinsics, sim.sensor.shape
    solids, oddities = (CudaSolids.upload(s, device) for s in (sim.solids, trial.oddities()))
    pairs, depth = upload(sim.base_from_camera, device), trial.capture()
    clouds = deproject(depth, lens)
    seen, scratch = segment(clouds, settings, generator), depth.clone()
    search = settings.plane_threshold, settings.plane_iterations, generator

    def env() -> None:
        trial.step()
        deproject(trial.capture(), lens)

    return {
        "render": lambda: render_depth(solids, pairs, lens, shape, floor=0.0),
        "meshes": lambda: render_depth(oddities, pairs, lens, shape, floor=0.0),
        "noise": lambda: add_noise(scratch, sim.sensor.noise, generator),
        "deproject": lambda: deproject(depth, lens),
        "plane": lambda: fit_plane(seen.drawn, *search),
        "segment": lambda: segment(clouds, settings, generator),
        "outliers": lambda: statistical_inliers(
            seen.dense, settings.neighbours, settings.std_ratio
        ),
        "percentiles": lambda: percentile_box(seen.dense, settings.percentile),
        "farthest": lambda: farthest_points(seen.dense, settings.points),
        "summarise": lambda: summarise(seen, settings, generator),
        "physics": trial.step,
        "env": env,
    }
