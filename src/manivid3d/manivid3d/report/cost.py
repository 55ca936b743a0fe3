"""What a policy costs: parameters, arithmetic, latency and training time."""

import time
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from manivid3d.report.runs import Row
from manivid3d.report.success import heading
from manivid3d.report.table import Cell, Table
from manivid3d_motion.actions import resting_action
from manivid3d_perception.camera import Frame
from manivid3d_policy.agent import agent_for
from manivid3d_policy.bundle import AnyBundle, Bundle, ColourBundle
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.sensors.colour import ColourCamera
from manivid3d_sim.task import find_task

_EPISODES = 3
_PASSES = 20


def sizes(bundle: AnyBundle) -> dict[str, Cell]:
    """Parameters, and the FLOPs of one pass, of the networks that the agent runs."""
    cells: dict[str, Cell] = {"Actor parameters": _parameters(bundle.actor)}
    if isinstance(bundle, ColourBundle):
        seeing, image = bundle.new_agent(), bundle.settings.image
        frame = np.zeros((3 + image.depth, image.size, image.size), np.uint8)
        return cells | {
            "Actor MFLOPs": _flops(lambda: seeing.decide(frame, seeing.control.home)) / 1e6
        }
    agent, settings = agent_for(bundle), bundle.settings
    joints = agent.control.home[None]
    tool = agent.control.tool_state(joints)
    observer = bundle.new_observer(settings, bundle.robot)
    points, body = observer.observe([], tool, resting_action(tool), joints)
    # A plain actor is deployed in NumPy, which the counter cannot see; a diffusion's is not plain.
    flops = _flops(lambda: agent._choose(points[0], body[0]))
    flops = flops or _flops(lambda: bundle.actor(torch.tensor(points), torch.tensor(body)))
    cells["Actor MFLOPs"] = flops / 1e6
    if settings.align.pose == "viewnet":
        cells["ViewNet parameters"] = _parameters(bundle.viewnet.network)
        cells["ViewNet MFLOPs"] = _flops(_viewnet_pass(bundle)) / 1e6
    return cells


def latencies(bundle: AnyBundle) -> dict[str, Cell]:
    """Milliseconds, as the agent plays a few episodes on `paper` views."""
    torch.set_num_threads(1)
    task = find_task(bundle.task, bundle.settings.layout, bundle.robot)
    sim, steps = BatchSim(task, 1, "paper", bundle.settings.control), []
    agent: Any = agent_for(bundle) if isinstance(bundle, Bundle) else bundle.new_agent()
    colour = None if isinstance(bundle, Bundle) else ColourCamera(sim)
    for episode in range(_EPISODES + 1):
        sim.reset([0], rngs := [episode_rng(Purpose.EVALUATION, 0, episode)])
        agent.reset()
        if colour:
            colour.reset([0], rngs)
        # The first episode only loads the kernels.
        while not (sim.success[0] or sim.out_of_time[0] or (not episode and sim.seconds[0] > 0.3)):
            depth, lens, joints = sim.capture(0), sim.intrinsics(0), sim.state.joints[0]
            image, began = colour.capture(0) if colour else sim.image(0), time.thread_time()
            if colour:
                scene = agent.perceive({"image": image, "depth": depth, "intrinsics": lens})
            else:
                pose = sim.base_from_camera[0, Camera.RANDOM]
                frame = Frame.from_depth(depth, lens, sim.seconds[0], image)
                scene = agent.perceive(frame, joints, pose).scene
            perceived = time.thread_time()
            action = agent.decide(scene, joints)
            ended = time.thread_time()
            steps += [(ended - began, ended - perceived, scene is not None)] * bool(episode)
            sim.step(action[None])
    whole, deciding, asked = np.array(steps).T
    cells: dict[str, Cell] = {}
    cells["Actor, ms"] = 1e3 * float(deciding[asked > 0].mean()) if asked.any() else None
    if isinstance(bundle, Bundle) and bundle.settings.align.pose == "viewnet":
        run, began = _viewnet_pass(bundle), time.thread_time()
        with torch.inference_mode():
            for _ in range(_PASSES):
                run()
        cells["ViewNet, ms"] = 1e3 * (time.thread_time() - began) / _PASSES
    cells["Whole step, ms"] = 1e3 * float(whole.mean())
    return cells | {"Slowest step, ms": 1e3 * float(whole.max())}


def cost_table(rows: Sequence[Row], measured: dict[str, dict[str, Cell]], machine: str) -> Table:
    """`measured` holds `sizes` and `latencies`, by `str(row)`."""
    lines = []
    for row in rows:
        seconds = [run.seconds for run in row.runs if run.seconds is not None]
        cpu = [run.cpu_seconds for run in row.runs if run.cpu_seconds is not None]
        steps = row.recipe.get("steps")
        cells: dict[str, Cell] = {"Steps": steps if isinstance(steps, int) else None}
        cells["Training, s"] = fmean(seconds) if seconds else None
        cells["Training, CPU s"] = fmean(cpu) if len(cpu) == len(row.runs) else None
        cells |= measured.get(str(row), {})
        lines += [heading(row) | cells] * any(cell is not None for cell in cells.values())
    notes = ["Training is a mean over seeds, on whatever machine and load each run had."]
    if any(row.recipe.get("teacher") for row in rows):
        notes.append("A run that borrowed its teacher counts that stage's steps, but not its time.")
    if measured:
        notes.append(
            "The actor's parameters include its encoder with both heads, but no critic. FLOPs are "
            "one decision's matrix products and convolutions, two to a multiply-add. Pooling, "
            "neighbour searches, preprocessing and registration are not counted."
        )
    if any("Whole step, ms" in cells for cells in measured.values()):
        notes.append(
            f"Latencies are CPU time of one thread, on {machine}: means over {_EPISODES} episodes. "
            "A whole step goes from the image to the action, and the actor's part includes "
            "its observer. With refinement on, ViewNet runs only when the camera must be found, as "
            "on a first frame."
        )
    decimals = {"Training, s": 0, "Training, CPU s": 0, "Actor MFLOPs": 2, "Actor, ms": 2}
    return Table(
        "cost", "Size, speed and training time", lines, notes, decimals | {"ViewNet, ms": 2}
    )


def _parameters(network: nn.Module) -> int:
    return sum(weight.numel() for weight in network.parameters())


def _flops(run: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        run()
    return int(counter.get_total_flops())


def _viewnet_pass(bundle: Bundle) -> Callable[[], object]:
    viewnet = bundle.viewnet
    cloud = torch.rand(1, viewnet.settings.points, 3, generator=torch.Generator().manual_seed(0))
    context = torch.from_numpy(viewnet.posture(np.array(bundle.robot.home))[1])[None]
    return lambda: viewnet.network(cloud, context)
