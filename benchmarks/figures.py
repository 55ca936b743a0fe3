"""Runs the commands behind the published figures, and keeps each output as results/GROUP/NAME.json.

    MANIVID3D_DATA=FOLDER scripts/ros-env python benchmarks/figures.py [GROUP[/START OF NAME] ...]

Run it from the repository's root on an idle machine. Trainings go to runs/, which must not hold
them already; only sweeps and teachers go on from what they find. The groups `tasks`, `arms`,
`viewnets`, `carried-over` and `pick` need the makers' models unpacked there, as runs/airbot_play
and so on, and `pick` needs the scans, as runs/ycb. `grasps` needs the extra `pybullet`.
`meta-world` needs a virtual environment with that benchmark, as runs/metaworld, and `recipe` needs
`pip install benchmarks/plain_tasks`.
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
from manivid3d_core.provenance import commit
from manivid3d_sim.sweep.results import PAPER_RATES
from manivid3d_sim.task import find_task

RESULTS = Path(__file__).parent / "results"

PAPER = "--views paper"
ORBIT = "--views orbit"
VIEWS = {"paper": PAPER, "orbit": ORBIT}
PROTOCOL = {**VIEWS, "blind": f"{PAPER} --blind"}
ON_MANISKILL = {f"maniskill-{name}": f"{view} --backend maniskill" for name, view in VIEWS.items()}
MESHES = "runs/airbot_play/models/mjcf/manipulator/airbot_play_force/_play_force.urdf"
ROBOTS = {task: find_task(task).robot for task in PAPER_RATES}
AIRBOT_TASKS = [task for task, robot in ROBOTS.items() if robot == "airbot-play"]
# The recipes were chosen on the episodes of seed 11.
TASK_EVALUATIONS = (
    "views=orbit",
    "views=orbit,yaw=165,episodes=40",
    "views=paper,episodes=40",
    "views=paper,blind=true,episodes=40",
)
AMONG_CLUTTER = f"views=orbit,scene=hard,robot_model={MESHES},episodes=40"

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
    "algo=dexpoint,losses.weight=0",
    MANIWHERE := "algo=maniwhere-3d,views=paper",
)
TEACHER_STEPS = {"cube-lift": 72_000, "pick-place": 120_000, "laptop-close": 120_000}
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
UNREFINED = "--set align.refine=false --set align.min_confidence=0"
# Where the views of a moment still differ after alignment, so that Eq. 2 to 6 have work to do.
UNLIKE_VIEWS = {
    "viewnet-alone": f"{UNREFINED} --set scene=clean --eval views=orbit",
    "whole-cloud": " ".join([UNREFINED, *(f"--set {each}" for each in WHOLE.split(","))])
    + " --set scene=clean --eval views=orbit",
    "half-hidden": "--set scene=occlude-object --set clean_share=0 "
    "--eval views=orbit,scene=occlude-object,episodes=60",
}
PROBED = {"with": "default", "without": "losses.weight=0", "unaligned": UNALIGNED}

ARMS = {
    "so101": "runs/so101/so101_new_calib.urdf",
    "panda": "runs/franka_emika_panda/panda.xml",
    "xarm7": "runs/ufactory_xarm7/xarm7.xml",
    "airbot": MESHES,
    "ur5e": "runs/ur5e/ur5e.xml+runs/robotiq_2f85/2f85.xml",
}

PAYLOADS = {"panda": 3, "airbot": 1.5, "so101": 0.5}  # kilograms

ONE_THREAD = "--set threads=1"
IMAGE_METHODS = {
    "sac-image": "--algo sac-image",
    "sac-imagenet": "--algo sac-imagenet",
    "rl3d": "--algo rl3d --set pretrained=runs/scene",
    "maniwhere": "--algo maniwhere",
}
RL3D_TASKS = ("push", "peg-in-box")
IMAGE_YAWS = (0, 15, 30, 45, 60, 90)
IMAGES_REPORT = (
    f"report reach {' '.join(f'runs/images/{name}' for name in IMAGE_METHODS)} "
    "benchmarks/results/images --max-simulated 5 --out runs/images.html --export runs/images-tables"
    " --rename 'shipped->ManiVID-3D, shipped, 28k steps'"
) + "".join(f" --rename 'algo={name}->{name}, small, 32k steps'" for name in IMAGE_METHODS)

META_WORLD = "metaworld:Meta-World/MT1 --python runs/metaworld/bin/python"
META_WORLD_TASKS = "basketball", "box-close", "coffee-push", "hammer", "drawer-open", "window-open"


def meta_world() -> Iterator[tuple[str, str]]:
    """The recipe was chosen while looking at the episodes of seed 0."""
    for task in META_WORLD_TASKS:
        options = f"--option env_name={task}-v3 --config config/meta-world.yaml"
        yield f"{task}.train", f"train-gym {META_WORLD} {options} --out runs/meta-world/{task}"
        evaluate = f"eval-gym {META_WORLD} --policy runs/meta-world/{task} --seed 1"
        yield f"{task}.orbit", evaluate
        yield f"{task}.blind", f"{evaluate} --blind --episodes 40"


def three_seeds(task: str) -> str:
    evaluations = [*TASK_EVALUATIONS, *[AMONG_CLUTTER] * (task in AIRBOT_TASKS)]
    options = " ".join(f"--eval {each},seed=5" for each in evaluations)
    return f"sweep {task} --seeds 0,1,2 --out runs/tasks/{task} --set algo=distil {options}"


def without_parts() -> Iterator[tuple[str, str]]:
    """The seeds and the episodes are those of `tasks`, whose results are the whole recipe's."""
    common = "--seeds 0,1,2 --set algo=distil " + " ".join(
        f"--eval {each},seed=5" for each in TASK_EVALUATIONS[:2]
    )
    for part in ("sketched=0", "scout=false"):
        name = f"cube-lift.{part.partition('=')[0]}"
        yield name, f"sweep cube-lift --out runs/recipe/{name} {common} --set {part}"
    among_clutter = f"--eval {AMONG_CLUTTER},seed=5"
    for task in ("cube-lift", "button-press"):
        for name in (f"{task}-without-funnel", f"{task}-without-risk"):
            yield name, f"sweep {name} --out runs/recipe/{name} {common} {among_clutter}"


def student(task: str, seed: int, out: str, variants: Iterable[str], evaluations: str) -> str:
    """A sweep whose runs share a teacher: its steps see no camera, so no row could change them."""
    return (
        f"sweep {task}:{seed} --out runs/{out} --set algo=distil "
        f"--set steps={TEACHER_STEPS[task] * 5 // 4} "
        "--set scene=clean --set sketched=0 --set losses.weight=0.002 "
        f"--set teacher_share=0.8 --set teacher=runs/teachers/{task}-{seed} {evaluations} "
        + " ".join(f"--variant {variant}" for variant in variants)
    )


def trained(
    name: str, task: str, options: str, evaluations: Mapping[str, str], episodes: int = 100
) -> dict[str, str]:
    """A training into runs/NAME, then each evaluation of its policy."""
    return {f"{name}.train": f"train {task} --out runs/{name} {options}"} | {
        f"{name}.{label}": f"eval {task} --policy runs/{name} {flags} --episodes {episodes}"
        for label, flags in evaluations.items()
    }


def other_arms() -> Iterator[tuple[str, str]]:
    """Empty the cache of ViewNets first, so that Cube Lift's time includes its arm's."""
    for task, arms in (("cube-lift", ARMS), ("pick-place", ("so101", "airbot"))):
        for arm in arms:
            name, robot = f"{task}.{arm}", f"--robot {ARMS[arm]}"
            # Cube Lift's recipe was chosen while looking at the episodes of seeds 0 and 1.
            yield from trained(name, task, robot, {"orbit": f"{ORBIT} --seed 2"}).items()


def imitation(name: str, options: str, views: str = "paper") -> dict[str, str]:
    shown = "--scene clean --set demonstrations=runs/imitation/shown"
    return trained(name, "cube-lift", f"{shown} {options}", {views: f"--views {views}"})


def turned(name: str, policy: str) -> dict[str, str]:
    """Reach, from the reference camera's height and distance."""
    return {
        f"{name}.{yaw}": f"eval reach {policy} --views reference --yaw {yaw}" for yaw in IMAGE_YAWS
    }


def image_methods() -> Iterator[tuple[str, str]]:
    for name, options in IMAGE_METHODS.items():
        yield f"{name}.train", f"train reach --out runs/images/{name} {options} {ONE_THREAD}"
        yield from turned(name, f"--policy runs/images/{name}").items()
    yield from turned("manivid3d", "").items()
    yield "rl3d.views", "novel-views runs/images/rl3d"
    yield "rl3d.ros", "ros-demo --policy runs/images/rl3d"
    yield "report", IMAGES_REPORT


def probes() -> Iterator[tuple[str, str]]:
    """Of Cube Lift's seed 1, whose folders only its sweep's result names."""
    runs = RESULT.read_json(RESULTS / "ablations/cube-lift-1.json")["output"]["runs"]
    folders = {run["variant"]: f"runs/ablations/cube-lift-1/{run['policy']}" for run in runs}
    for name, variant in PROBED.items():
        yield name, f"probe cube-lift --policy {folders[variant]} --episodes 60"


def ablation(task: str, seed: int, rows: tuple[str, ...]) -> dict[str, str]:
    name, teacher = f"{task}-{seed}", f"runs/teachers/{task}-{seed}"
    resume, steps = " --resume" * Path(teacher).exists(), TEACHER_STEPS[task] + 32
    return {
        f"{name}.teacher": f"train {task} --out {teacher} --algo distil --seed {seed} "
        f"--scene clean --steps {steps} --set teacher_share=0.9995{resume}",
        name: student(task, seed, f"ablations/{name}", rows, BOTH_VIEWS),
    }


# Each group gives its results' names and commands, in the order in which they must run.
GROUPS: dict[str, Mapping[str, str] | Iterable[tuple[str, str]]] = {
    "tasks": {task: three_seeds(task) for task in ROBOTS},
    "shipped": {task: f"eval {task} {ORBIT} --seed 5" for task in ROBOTS},
    "recipe": dict(without_parts()),
    "rl3d-tasks": {
        name: command
        for task in RL3D_TASKS
        for name, command in trained(task, task, "", PROTOCOL).items()
    },
    "arms": dict(other_arms()),
    "pick": {
        arm: f"eval pick --robot {ARMS[arm]} --objects runs/ycb --payload {payload} "
        "--episodes 200 --seed 8"
        for arm, payload in PAYLOADS.items()
    },
    "grasps": {"vgn": "bench grasp"},
    "meta-world": dict(meta_world()),
    "carried-over": {
        arm: f"eval cube-lift --robot {robot} {ORBIT} --episodes 40" for arm, robot in ARMS.items()
    },
    "generalisation": {
        test.replace(" ", "-"): f"eval cube-lift {PAPER} --{test}"
        for test in ("instances", "clutter", "occlude robot", "occlude object")
    },
    # Cube Lift is left out, so that retraining its bundle does not outdate this group.
    "yaw": {
        f"{task}.{yaw}": f"eval {task} --yaw {yaw}"
        for yaw in YAWS
        for task in AIRBOT_TASKS
        if task != "cube-lift"
    },
    "experts": {
        f"{task}.{driver}": f"expert {task} --driver {driver}"
        for task in (*ROBOTS, *RL3D_TASKS)
        for driver in ("expert", "idle", "random")
    }
    | {f"{task}.maniskill": f"expert {task} --backend maniskill" for task in ROBOTS},
    "learners": trained("ppo", "cube-lift", "--algo ppo --scene clean", VIEWS, 200)
    | trained(
        "maniskill",
        "cube-lift",
        "--algo sac --scene clean --steps 36000 --backend maniskill",
        ON_MANISKILL | VIEWS,
        200,
    ),
    "ablations": ablation("cube-lift", 0, PAPERS_ROWS + OUR_ROWS)
    | ablation("cube-lift", 1, PAPERS_ROWS + OUR_ROWS)
    | ablation("cube-lift", 2, PAPERS_ROWS + OUR_ROWS)
    | ablation("pick-place", 0, PAPERS_ROWS)
    | ablation("laptop-close", 0, PAPERS_ROWS),
    # The runs are short, so that success stays off its ceiling, and have no sketches.
    "losses": {
        name: f"sweep cube-lift --seeds 0,1,2,3,4 --out runs/losses/{name} --set steps=18000 "
        f"--set sketched=0 --set teacher_share=0.75 {options} "
        "--variant losses.weight=0 --variant losses.weight=0.02"
        for name, options in UNLIKE_VIEWS.items()
    },
    "colour": trained("red-cube", "red-cube", "", {"orbit": f"{ORBIT} --seed 2"}, 200)
    | trained("depth-alone", "red-cube", "--set by_colour=false", {"orbit": f"{ORBIT} --seed 2"}),
    # These four need the runs of `ablations/cube-lift-1`.
    "weights": {"sweep": student("cube-lift", 1, "weights", WEIGHTS, BOTH_VIEWS)},
    "tuning": {"sweep": student("cube-lift", 1, "tuning", TRIALS, BOTH_VIEWS)},
    "probes": probes(),
    "reference": {
        views: student(
            "cube-lift", 1, f"reference/{views}", [f"views={views}"], f"--eval views={views}"
        )
        for views in ("paper", "lateral")
    },
    "critic": {
        f"cube-lift-{seed}": f"sweep cube-lift:{seed} --out runs/ablations/critic-{seed} "
        f"{BOTH_VIEWS} --set scene=clean --set steps=36000 "
        "--variant algo=sac --variant algo=sac,privileged=false"
        for seed in (0, 1, 2)
    },
    "imitation": {
        "shown": "expert cube-lift --views paper --scene clean --out runs/imitation/shown",
        **imitation("bc", "--algo bc"),
        **imitation("bc-plain", f"--algo bc {UNVARIED}"),
        **imitation("dp3", "--algo dp3"),
        **imitation(
            "dp3-calibrated", "--algo dp3 --set align.pose=true --set align.show=workspace"
        ),
        **imitation("dp3-reference", "--algo dp3 --set camera=reference", "reference"),
    },
    "paper": trained("small", "reach", "--preset paper-small", {"paper": PAPER}, 200)
    | {"size": "bench paper --seconds 20"},
    "scene": {
        "pretrain": f"pretrain --out runs/scene {ONE_THREAD}",
        "pretrained": "novel-views runs/scene --out runs/views.gif",
        "pretrained.peg-in-box": "novel-views runs/scene --task peg-in-box",
    },
    # RL3D needs the model that `scene` trains.
    "images": dict(image_methods()),
    "viewnets": {
        f"{robot}.{scene}": f"eval-viewnet {robot} --scene {scene} "
        f"--frames {500 if robot == 'airbot-play' else 100}"
        for robot in ROBOTS.values()
        for scene in ("clean", "hard")
        if scene == "hard" or robot == "airbot-play"
    }
    | {
        f"meshes.{scene}": f"eval-viewnet airbot-play --scene {scene} --robot-model {MESHES}"
        for scene in ("clean", "hard")
    },
    "speed": {
        "peers": "bench render preprocess",
        "inference": "bench inference",
        "kernels": "bench kernels",
    },
    "planning": {"motionbench": "bench plan --seconds 0.5"},
    "latency": {"result": "bench latency --seconds 600"},
    "ros": {"camera-jump": "ros-demo --camera-jump 90", "cover-lens": "ros-demo --cover-lens 1"},
    # Both need `arms/cube-lift.panda`. The shipped policy, carried over, uses its cached ViewNet.
    "ros-arms": {
        "panda": f"ros-demo --robot {ARMS['panda']} --ros2-control",
        "trained-panda": "ros-demo --policy runs/cube-lift.panda --ros2-control",
    },
    "ros-tasks": {task: f"ros-demo {task}" for task in (*AIRBOT_TASKS, "red-cube")},
}


def record(name: str, command: str) -> None:
    """Run one command, and store its result with its times and its peak memory."""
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
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_megabytes": usage.ru_maxrss // 1024,
        "output": json.loads(output),
    }
    RESULT.write_json(RESULTS / f"{name}.json", content)


if __name__ == "__main__":
    wanted = [argument.partition("/") for argument in sys.argv[1:] or GROUPS]
    if any(group not in GROUPS for group, _, _ in wanted):
        sys.exit(f"the groups are {', '.join(GROUPS)}")
    for group, _, start in wanted:
        for name, command in (commands := dict(GROUPS[group])).items():
            if name == start or (start not in commands and name.startswith(start)):
                record(f"{group}/{name}", command)
