"""The D435-like sensor model beside real RealSense frames, into results/sensor-noise/result.json.

MANIVID3D_DATA=FOLDER python benchmarks/sensor_noise.py
"""

from pathlib import Path

import numpy as np
from PIL import Image

from manivid3d.bench.harness import data_file
from manivid3d.cli.common import RESULT
from manivid3d_core.provenance import commit
from manivid3d_perception.readers.camera import read_camera
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.sensors.depth_models import MODELS
from manivid3d_sim.sensors.statistics import patch_noise, simulated_noise
from manivid3d_sim.task import find_task

PATCHES = {  # model-labelled from the depth images
    "a near panel": np.s_[510:700, 10:160],
    "the left wall": np.s_[20:420, 10:140],
    "the far wall": np.s_[150:450, 900:1150],
}

if __name__ == "__main__":
    folder = data_file("depth/xarm")
    focal, rows = read_camera(folder / "camera_info.yaml").intrinsics[0, 0], {}
    frames = {path.name: np.array(Image.open(path)) / 1000 for path in sorted(folder.glob("*.png"))}
    for name, patch in PATCHES.items():
        real = [patch_noise(depth[patch], focal) for depth in frames.values()]
        ours = simulated_noise("d435", MODELS["d435"].noise[1], frames["depth_0.png"][patch], focal)
        rows[name] = {"real": [each._asdict() for each in real], "noisiest_model": ours._asdict()}
    sim = BatchSim(find_task("cube-lift"), 50, scene="d435+room+clutter")
    sim.reset(range(50), [episode_rng(Purpose.EVALUATION, 0, index) for index in range(50)])
    missing = {
        "real": [float((depth == 0).mean()) for depth in frames.values()],
        "model": float(np.mean([(sim.capture(world) == 0).mean() for world in range(50)])),
    }
    content = {"commit": commit(), "patches": rows, "pixels_without_depth": missing}
    RESULT.write_json(Path(__file__).parent / "results/sensor-noise/result.json", content)
