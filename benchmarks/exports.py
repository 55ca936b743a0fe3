"""Every shipped bundle under ONNX Runtime: python benchmarks/exports.py

It exports each bundle, and lets its own agent play one episode. Every call of a network in that
episode is repeated on the exported file. It writes results/exchange/onnx.json.
"""

import json
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

import manivid3d
from manivid3d.cli.common import RESULT
from manivid3d.exporting.runtime import open_session
from manivid3d.exporting.writer import TOLERANCE, export_networks
from manivid3d_core.bundles import shipped
from manivid3d_core.provenance import commit
from manivid3d_core.registry import PICK
from manivid3d_sim.gym_env import TaskEnv

MOST_TICKS = 300


def compare(name: str, folder: Path) -> dict[str, Any]:
    files = export_networks(shipped()[name], folder / f"{name}.onnx")["files"]
    sessions = {file["network"]: open_session(file["file"]) for file in files}
    gaps: dict[str, list[float]] = {network: [] for network in sessions}

    def repeat(network: str, inputs: Any, outputs: Any) -> None:
        ports = sessions[network].get_inputs()
        feed = {port.name: np.asarray(value) for port, value in zip(ports, inputs, strict=True)}
        pairs = zip(sessions[network].run(None, feed), outputs, strict=True)
        gaps[network].append(
            max(np.abs(theirs - np.asarray(ours)).max(initial=0) for theirs, ours in pairs)
        )

    agent: Any = manivid3d.load(name)
    bundle = agent.bundle
    bundle.viewnet.network.register_forward_hook(lambda _, *call: repeat("viewnet", *call))
    if name == PICK:
        bundle.model.register_forward_hook(lambda _, x, y: repeat("grasps", x, [y.sigmoid()]))
    else:
        choose = agent._choose  # It runs the actor in NumPy, where no hook would see it.

        def chosen(points: Any, body: Any) -> Any:
            repeat("actor", (points[None], body[None]), [action := choose(points, body)])
            return action

        agent._choose = chosen
    env = TaskEnv("cube-lift" if name == PICK else name, "orbit")
    obs, info = env.reset(seed=0)
    agent.reset(**info["goal"])
    for _ in range(MOST_TICKS):
        if name == PICK:
            env.sim.glide(agent.targets(obs)[None], 5)
            obs |= {"depth": env.sim.capture(0), "joints": env.sim.state.joints[0].copy()}
        else:
            obs, _, *ended, _ = env.step(agent.act(obs))
        if agent.outcome or (name != PICK and any(ended)):
            break
    return {
        file["network"]: {
            "calls": len(gaps[file["network"]]),
            "max_difference": float(max(gaps[file["network"]])),
            "on_random_inputs": file["max_difference"],
        }
        for file in files
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        bundles = {name: compare(name, Path(scratch)) for name in sorted(shipped())}
    worst = max(one["max_difference"] for bundle in bundles.values() for one in bundle.values())
    result = {"commit": commit(), "onnxruntime": metadata.version("onnxruntime")}
    result |= {"max_difference": worst, "bundles": bundles}
    RESULT.write_json(Path(__file__).parent / "results/exchange/onnx.json", result)
    print(json.dumps(result, indent=1))
    sys.exit(not worst <= TOLERANCE)
