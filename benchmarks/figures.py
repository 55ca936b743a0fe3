"""Runs the commands behind the published figures, and keeps each one's output in results/.

    MANIVID3D_DATA=FOLDER scripts/ros-env python benchmarks/figures.py [GROUP ...]

Run it from the repository's root on an idle machine. Trainings go to runs/, which must not hold
them already; only sweeps and teachers go on from what they find. The groups `tasks` and `hard`
need the maker's model unpacked there, as runs/airbot_play.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from manivid3d.bench.harness import hardware
from manivid3d.cli.common import RESULT
from manivid3d.sweep.results import PAPER_RATES
from manivid3d_core.provenance import commit
from manivid3d_sim.task import find_task

RESULTS = Path(__file__).parent / "results"


def train(name: str, options: str) -> dict[str, str]:
    return {f"{name}.train": f"train cube-lift --out runs/{name} {options}"}


def evaluate(name: str, **variants: str) -> dict[str, str]:
    """200 episodes of each variant, unless it says otherwise."""
    start = "eval cube-lift" + ("" if name == "shipped" else f" --policy runs/{name}")
    return {
        f"{name}.{variant}": f"{start} {options}"
        + " --episodes 200" * ("--episodes" not in options)
        for variant, options in variants.items()
    }


QUICK_SAC = "--scene clean --steps 36000"
PAPER, ORBIT = "--views paper", "--views orbit"
VIEWS = {"paper": PAPER, "orbit": ORBIT}
PROTOCOL = {**VIEWS, "blind": f"{PAPER} --blind"}
ON_MANISKILL = {f"maniskill-{name}": f"{view} --backend maniskill" for name, view in VIEWS.items()}
MESHES = "runs/airbot_play/models/mjcf/manipulator/airbot_play_force/_play_force.urdf"
HARD_MESHES = f"{ORBIT} --scene hard --robot-model {MESHES}"
ROBOTS = {task: find_task(task).robot for task in PAPER_RATES}
*QUICK, DEXTEROUS, DUAL = ROBOTS
SWEEP = (
    f"sweep {' '.join(QUICK)} {DEXTEROUS}:0,1 {DUAL}:0,1 --seeds 0,1,2 --out runs/tasks "
    "--set algo=distil --set scene=hard+robot-shape "
    "--eval views=paper --eval views=orbit --eval views=paper,blind=true "
    f"--eval views=orbit,scene=hard,robot=airbot-play,robot_model={MESHES}"
)

WHOLE = "align.show=whole,align.points=128,augment.rotation=0.01,augment.scale=0.01"
# With no alignment, every view must be learnt apart, so these rows get the paper's narrower range.
UNALIGNED = f"{WHOLE},align.pose=camera,views=paper"
PAPERS_ROWS = (
    "default",
    UNALIGNED,
    "losses.invariance=0",
    *(f"losses.beta_min={beta},losses.beta_max={beta}" for beta in (0, 1, 10)),
    f"{UNALIGNED},network.transformer=true",
    WHOLE,  # the control of the two rows without ViewNet
)
OUR_ROWS = (
    "losses.weight=0",
    "align.refine=false,align.min_confidence=0",
    f"{WHOLE},proprioception=false",
    "align.pose=true",
    "algo=dexpoint",
    MANIWHERE := "algo=maniwhere-3d,views=paper",
)
BOTH_VIEWS = "--eval views=paper --eval views=orbit"
YAWS = (0, 15, 30, 45, 60, 75, 90, 120, 150, 180)
# Of the rows that fall short of true poses. DexPoint does not, so it has nothing to gain.
TRIALS = ("algo=maniwhere-3d", f"{MANIWHERE},losses.weight=0.02", f"{WHOLE},align.pose=camera")
# Table IV's rows vary a light term on aligned clouds. These give it more weight, and more to do.
WEIGHTS = [
    f"{cloud},losses.weight={weight}" for cloud in (UNALIGNED, WHOLE) for weight in (0, 0.02, 0.2)
]
UNVARIED = " ".join(
    f"--set vary.{name}=0" for name in ("forget", "opening", "turn", "shift", "twist")
)
PROBED = {"with": "default", "without": "losses.weight=0", "unaligned": UNALIGNED}

ONE_THREAD = "--set threads=1"
IMAGE_METHODS = {
    "sac-image": "--algo sac-image",
    "sac-imagenet": "--algo sac-imagenet",
    "rl3d": "--algo rl3d --set pretrained=runs/scene",
    "maniwhere": "--algo maniwhere",
}
RL3D_TASKS = ("push", "peg-in-box")
IMAGE_YAWS = (15, 30, 45, 60, 90)
IMAGES_REPORT = (
    f"report reach {' '.join(f'runs/images/{name}' for name in IMAGE_METHODS)} "
    "benchmarks/results/images --max-simulated 5 --out runs/images.html --export runs/images-tables"
    " --rename 'shipped->ManiVID-3D, shipped, 20k steps'"
) + "".join(f" --rename 'algo={name}->{name}, small, 32k steps'" for name in IMAGE_METHODS)


def student(task: str, seed: int, out: str, variants: Iterable[str], evaluations: str) -> str:
    """A sweep whose runs share a teacher: its steps see no camera, so no row could change them."""
    return (
        f"sweep {task}:{seed} --out runs/{out} --set algo=distil --set steps=90000 "
        "--set scene=clean "
        f"--set teacher_share=0.8 --set teacher=runs/teachers/{task}-{seed} {evaluations} "
        + " ".join(f"--variant {variant}" for variant in variants)
    )


def imitation(name: str, options: str, views: str = "paper") -> dict[str, str]:
    policy = f"runs/imitation/{name}"
    return {
        f"imitation/{name}.train": f"train cube-lift --out {policy} --scene clean "
        f"--set demonstrations=runs/imitation/shown {options}",
        f"imitation/{name}.{views}": f"eval cube-lift --policy {policy} --views {views}",
    }


def image_method(name: str) -> dict[str, str]:
    options = f"{IMAGE_METHODS[name]} {ONE_THREAD}"
    return {f"images/{name}.train": f"train reach --out runs/images/{name} {options}"} | turned(
        name, f"--policy runs/images/{name}", (0,)
    )


def turned(name: str, policy: str, yaws: Iterable[int]) -> dict[str, str]:
    """Reach, from the reference camera's height and distance."""
    return {
        f"images/{name}.{yaw}": f"eval reach {policy} --views reference --yaw {yaw}" for yaw in yaws
    }


def probes() -> Iterator[tuple[str, str]]:
    """Of Cube Lift's seed 1, whose folders only its sweep's result names."""
    runs = RESULT.read_json(RESULTS / "ablations/cube-lift-1.json")["output"]["runs"]
    folders = {run["variant"]: f"runs/ablations/cube-lift-1/{run['policy']}" for run in runs}
    for name, variant in PROBED.items():
        yield f"probes/{name}", f"probe cube-lift --policy {folders[variant]} --episodes 60"


def ablation(task: str, seed: int, rows: tuple[str, ...]) -> dict[str, str]:
    name, teacher = f"{task}-{seed}", f"runs/teachers/{task}-{seed}"
    return {
        f"teachers/{name}": f"train {task} --out {teacher} --algo distil --seed {seed} "
        "--scene clean --steps 72032 --set teacher_share=0.9995"
        + " --resume"
        * Path(teacher).exists(),
        f"ablations/{name}": student(task, seed, f"ablations/{name}", rows, BOTH_VIEWS),
    }


GROUPS: dict[str, Mapping[str, str] | Iterable[tuple[str, str]]] = {
    # Each shipped bundle is a copy of the sweep's seed 0, but Cube Lift's, which is of `policy`.
    "tasks": {"tasks": SWEEP},
    **{
        f"ablations-{seed}": ablation("cube-lift", seed, PAPERS_ROWS + OUR_ROWS)
        for seed in (0, 1, 2)
    },
    **{
        f"ablations-{task}": ablation(task, 0, PAPERS_ROWS)
        for task in ("pick-place", "laptop-close")
    },
    **{
        f"critic-{seed}": {
            f"ablations/critic-{seed}": f"sweep cube-lift:{seed} "
            f"--out runs/ablations/critic-{seed} {BOTH_VIEWS} "
            "--set scene=clean --set steps=36000 "
            "--variant algo=sac --variant algo=sac,privileged=false"
        }
        for seed in (0, 1, 2)
    },
    # These four need the runs of `ablations-1`.
    "weights": {"weights": student("cube-lift", 1, "weights", WEIGHTS, BOTH_VIEWS)},
    "tuning": {"tuning": student("cube-lift", 1, "tuning", TRIALS, BOTH_VIEWS)},
    "probes": probes(),
    "reference": {
        f"reference/{views}": student(
            "cube-lift",
            1,
            f"reference/{views}",
            [f"views={views}"],
            f"--eval views={views}",
        )
        for views in ("paper", "lateral")
    },
    "imitation": {
        "imitation/shown": "expert cube-lift --views paper --scene clean "
        "--out runs/imitation/shown",
        **imitation("bc", "--algo bc"),
        **imitation("bc-plain", f"--algo bc {UNVARIED}"),
        **imitation("dp3", "--algo dp3"),
        **imitation(
            "dp3-calibrated", "--algo dp3 --set align.pose=true --set align.show=workspace"
        ),
        **imitation("dp3-reference", "--algo dp3 --set camera=reference", "reference"),
    },
    "paper-small": {
        "paper-small.train": "train reach --preset paper-small --out runs/paper-small",
        "paper-small.paper": "eval reach --policy runs/paper-small --episodes 200",
    },
    "paper-size": {"bench-paper": "bench paper --seconds 20"},
    # Their shipped bundles are copies of these runs'.
    **{
        task: {
            f"{task}.train": f"train {task} --out runs/{task} --scene hard+robot-shape",
            **{
                f"{task}.{name}": f"eval {task} --policy runs/{task} {options}"
                for name, options in PROTOCOL.items()
            },
        }
        for task in RL3D_TASKS
    },
    "scene": {
        "scene/pretrain": f"pretrain --out runs/scene {ONE_THREAD}",
        "scene/pretrained": "novel-views runs/scene --out runs/views.gif",
        "scene/pretrained.peg-in-box": "novel-views runs/scene --task peg-in-box",
    },
    **{name: image_method(name) for name in IMAGE_METHODS},
    "finetuned": {"scene/finetuned": "novel-views runs/images/rl3d"},
    **{
        f"{name}-yaw": turned(name, f"--policy runs/images/{name}", IMAGE_YAWS)
        for name in IMAGE_METHODS
    },
    "manivid3d-yaw": turned("manivid3d", "", (0, *IMAGE_YAWS)),
    "images-report": {"images-report": IMAGES_REPORT},
    "ros-image": {"ros-demo.rl3d": "ros-demo --policy runs/images/rl3d"},
    "yaw": {
        f"yaw/{task}.{yaw}": f"eval {task} --yaw {yaw}"
        for yaw in YAWS
        for task, robot in ROBOTS.items()
        if robot == "airbot-play"
    },
    "experts": {
        f"experts/{task}.{driver}": f"expert {task} --driver {driver}"
        for task in ROBOTS
        for driver in ("expert", "idle", "random")
    },
    "experts-rl3d": {
        f"experts/{task}.{driver}": f"expert {task} --driver {driver}"
        for task in RL3D_TASKS
        for driver in ("expert", "idle", "random")
    },
    "experts-maniskill": {
        f"experts/{task}.maniskill": f"expert {task} --backend maniskill" for task in ROBOTS
    },
    "ros-tasks": {
        f"ros-demo.{task}": f"ros-demo {task}"
        for task, robot in ROBOTS.items()
        if robot == "airbot-play"
    },
    "policy": train("shipped", "--scene hard+robot-shape --steps 80000"),
    "alignment": {
        f"viewnet.{scene}": f"eval-viewnet airbot-play --scene {scene} --frames 500"
        for scene in ("clean", "hard")
    },
    "viewnets": {
        f"viewnet.{robot}": f"eval-viewnet {robot} --scene hard --frames 100"
        for robot in ROBOTS.values()
        if robot != "airbot-play"
    },
    "shipped": evaluate("shipped", **PROTOCOL | {"orbit": f"{ORBIT} --episodes 1000"}),
    "shipped-tasks": {
        f"shipped/{task}.{scene}": f"eval {task} {ORBIT} --scene {scene}"
        for task in (*ROBOTS, *RL3D_TASKS)
        for scene in ("clean", "hard")
        if scene == "clean" or task in ("cube-lift", "pick-place", "laptop-close")
    },
    "hard": evaluate("shipped", **{"hard-meshes": HARD_MESHES}),
    "generalisation": evaluate(
        "shipped",
        instances=f"{PAPER} --instances",
        clutter=f"{PAPER} --clutter",
        **{f"occlude-{what}": f"{PAPER} --occlude {what}" for what in ("robot", "object")},
    ),
    "sac-1": train("sac-1", f"{QUICK_SAC} --seed 1") | evaluate("sac-1", **PROTOCOL),
    "sac-2": train("sac-2", f"{QUICK_SAC} --seed 2") | evaluate("sac-2", **PROTOCOL),
    "ppo": train("ppo", "--algo ppo --scene clean") | evaluate("ppo", **VIEWS),
    "maniskill": train("maniskill", f"{QUICK_SAC} --backend maniskill")
    | evaluate("maniskill", **ON_MANISKILL, **VIEWS),
    "transfer": evaluate("shipped", **ON_MANISKILL),
    "speed": {"bench": "bench", "bench-kernels": "bench kernels"},
    "scaling": {f"bench-scaling-{run}": "bench scaling" for run in (1, 2, 3)},
    "ros": {
        "ros-demo.camera-jump": "ros-demo --camera-jump 90",
        "ros-demo.cover-lens": "ros-demo --cover-lens 1",
    },
    "latency": {"latency": "bench latency --seconds 600"},
}


def record(name: str, command: str) -> None:
    """Run one command, and store its result with its wall time and peak memory."""
    arguments = ["manivid3d", *shlex.split(command), "--json"]
    print(shlex.join(arguments), file=sys.stderr)
    started = time.monotonic()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read().replace(f"{Path.cwd()}/".encode(), b"")
        _, status, usage = os.wait4(process.pid, 0)
    if not output or "error" in json.loads(output):
        sys.exit(f"{name} failed")
    content = {
        "command": shlex.join(arguments),
        "status": os.waitstatus_to_exitcode(status),
        "commit": commit(),
        "hardware": hardware(),
        "wall_seconds": round(time.monotonic() - started, 1),
        "peak_megabytes": usage.ru_maxrss // 1024,
        "output": json.loads(output),
    }
    RESULT.write_json(RESULTS / f"{name}.json", content)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(GROUPS):
        sys.exit(f"the groups are {', '.join(GROUPS)}")
    for group in sys.argv[1:] or GROUPS:
        for name, command in dict(GROUPS[group]).items():
            record(name, command)
