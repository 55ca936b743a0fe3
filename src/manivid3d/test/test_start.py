"""What happens before the first action, and before a command's work."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import manivid3d
from manivid3d_core.bundles import shipped
from manivid3d_core.kernels.dispatch import Kernel

REFUSED = {
    "preprocess missing.pcd": "cannot read missing.pcd",
    "align a.png --robot airbot-play --joints=0 --camera-info missing.yaml": "read missing.yaml",
    "align a.png --robot missing.urdf --joints=0": "cannot read missing.urdf",
    "inspect a.png --robot airbot-ply --joints=0": "did you mean 'airbot-play'",
    "calibrate a.png missing.png --robot airbot-play --joints=0": "cannot read missing.png",
    "demo --policy missing": "missing is neither",
    "eval cube-lfit": "did you mean 'cube-lift'",
    "probe reach --policy missing": "missing is neither",
    "eval-viewnet airbot-play --viewnet missing": "cannot read missing",
    "check reach --config missing.yaml": "cannot read missing.yaml",
    "train reach --out run --algo dqn": "unknown learner",
    "train-viewnet ur99 --out run": "unknown robot",
    "sweep raech:0 --out sweep": "did you mean 'reach'",
    "report missing": "missing is neither",
    "replay missing.mcap": "cannot read missing.mcap",
    "import-demos reach missing.mcap --out demos": "cannot read missing.mcap",
    "import-lerobot reach missing --out demos": "missing is not a folder",
    "export-lerobot missing --out set": "cannot read missing",
    "export missing --out policy.onnx": "missing is neither",
    "ros-demo --policy missing": "missing is neither",
    "settings sacc": "did you mean 'sac'",
}
# One of each robot, with one object or two, and with a jointed one.
TASKS = ("cube-lift", "drawer-open", "reach-dex", "pick-place-dex", "hand-over-dual")
RUN_COMMANDS = """
import contextlib, sys
from manivid3d.cli import main
assert "pydantic" not in sys.modules
for line in sys.argv[1:]:
    sys.argv = ["manivid3d", *line.split(), "--json"]
    with contextlib.suppress(SystemExit):
        main()
    assert not {"mujoco", "numba", "scipy", "torch"} & set(sys.modules), line
"""


def test_missing_files_and_unknown_names_are_refused_before_the_heavy_imports(tmp_path):
    (tmp_path / "a.png").touch()
    output = subprocess.check_output([sys.executable, "-c", RUN_COMMANDS, *REFUSED], cwd=tmp_path)
    for words, line in zip(REFUSED.values(), output.splitlines(), strict=True):
        assert words in json.loads(line)["error"]


def test_load_imports_no_simulator_and_no_later_action_waits_for_a_kernel(tmp_path):
    """The frames are replayed in a new process, where nothing else has loaded a kernel first."""
    from manivid3d_sim.gym_env import TaskEnv

    for task in TASKS:
        size, steps = ({"width": 640, "height": 480}, 12) if task == "cube-lift" else ({}, 2)
        env = TaskEnv(task, "paper", "d435+room+clutter", policy=shipped()[task], **size)
        rise = np.resize([0, 0, 0.3, 0, 1], env.action_space.shape)
        frames = [env.reset(seed=0)[0], *(env.step(rise)[0] for _ in range(steps))]
        np.savez(tmp_path / task, **{key: [obs[key] for obs in frames] for key in frames[0]})
    result = json.loads(subprocess.check_output([sys.executable, __file__, tmp_path]))
    assert result["late"] == []
    assert result["acted"] > len(TASKS)


def other_types(obs):
    """The same view in other types and layouts."""
    yield {name: np.broadcast_to(value, value.shape) for name, value in obs.items()}  # read-only
    yield {name: value.tolist() for name, value in obs.items()}
    yield {name: np.asfortranarray(value, np.float64) for name, value in obs.items()}
    yield {name: value.astype(np.float32) for name, value in obs.items()}
    yield obs | {"depth": obs["depth"].astype(np.float16)}


def odd_frames(obs):
    """Frames that show little or nothing."""
    depth, noise = obs["depth"], np.random.default_rng(0).uniform(0.3, 1.9, (120, 160))
    for other in (depth[:, ::-1], noise, depth * 0 + 1, depth * np.nan):
        yield obs | {"depth": other}
    for other in (depth[240:241], depth[:, 320:321], depth[240:241, 320:321]):
        yield obs | {"depth": other}


def replay(folder):
    """The kernels that `act` compiled or read from the disk, and how many actions were no hold."""
    added, late, acted, add_overload = [], [], 0, Kernel.add_overload

    def note(kernel, result):
        added.append(f"{kernel.__name__}{result.signature}")
        add_overload(kernel, result)

    Kernel.add_overload = note
    for task in TASKS:
        agent, stored = manivid3d.load(task), dict(np.load(folder / f"{task}.npz"))
        added.clear()
        assert not {"manivid3d_sim", "mujoco", "rclpy"} & set(sys.modules)
        frames = [dict(zip(stored, row, strict=True)) for row in zip(*stored.values(), strict=True)]
        for obs in frames:
            agent.act(obs)
            acted += not agent.holding
        agent.targets(frames[-1])
        if task == "cube-lift":
            for obs in other_types(frames[-1]):
                agent.act(obs)
            for obs in odd_frames(frames[0]):
                agent.reset()
                agent.act(obs)
        late += added
    return {"late": late, "acted": acted}


if __name__ == "__main__":
    print(json.dumps(replay(Path(sys.argv[1]))))
