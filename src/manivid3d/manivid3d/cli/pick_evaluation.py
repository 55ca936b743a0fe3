"""`eval pick`."""

import math
from pathlib import Path

from manivid3d.cli.common import progress_bar, report
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK

_MOST_EPISODES = 1_000_000
_LINES = """\
pick on {robot}: {successes} of {episodes} ({success_rate:.1%}; \
95% interval {ci95[0]:.1%} to {ci95[1]:.1%})
  at the first try: {first_try:.1%}; median seconds of a success: {median_seconds}
  another thing was touched: {touched_other:.1%}; one moved 2 cm: {moved_other:.1%}
  it wrongly said succeeded: {wrongly_succeeded:.1%}; failed: {wrongly_failed:.1%}"""


def evaluate_pick(
    policy: Path | None,
    robot: str | None,
    objects: Path | None,
    payload: float | None,
    episodes: int,
    seed: int,
    as_json: bool,
) -> None:
    if not 1 <= episodes <= _MOST_EPISODES:
        raise InputError(f"--episodes must be from 1 to {_MOST_EPISODES:,}, not {episodes}")
    if objects and not objects.is_dir():
        raise InputError(f"--objects must be a folder, and {objects} is none; unpack an archive")
    from manivid3d_core.bundles import locate_for

    folder = locate_for(PICK, policy)
    import torch

    from manivid3d_core.compute import keep_freed_memory
    from manivid3d_policy.pick.agent import PickAgent
    from manivid3d_policy.retarget import bundle_for
    from manivid3d_sim.evaluation.pick import run_episode, summary
    from manivid3d_sim.grasping.episodes import Stock
    from manivid3d_sim.objects.scans import read_scans, scan_files

    keep_freed_memory()
    torch.set_num_threads(1)
    agent, scans, played = PickAgent.load(bundle_for(folder, robot)), [], []
    if objects:
        with progress_bar(len(scan_files(objects)), "object", "reading") as bar:
            scans = read_scans(objects, bar.update)
    stock = Stock(agent.bundle.robot, scans, payload or math.inf)
    agent.warm_up()
    with progress_bar(episodes, "episode", PICK) as bar:
        for index in range(episodes):
            played.append(run_episode(agent, stock, seed, index))
            bar.update()
    result = {"task": PICK, "robot": agent.bundle.robot.name, "seed": seed, "payload": payload}
    result |= {"policy": policy and str(policy), "objects": objects and objects.name}
    result |= (counts := summary(played))
    causes = [f"  {count:>4}  {cause}" for cause, count in counts["causes"].items()]
    report(result, as_json, "\n".join([_LINES.format(**result), *causes]))
