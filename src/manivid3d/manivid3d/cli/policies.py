"""`demo`, `eval` and `eval-viewnet`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from manivid3d.cli.arguments import check_simulation, existing_file, existing_robot_file
from manivid3d.cli.common import (
    Config,
    Json,
    Overrides,
    Policy,
    Robot,
    RobotArgument,
    Scene,
    Seed,
    TaskOrPick,
    Views,
    progress_bar,
    report,
)
from manivid3d.cli.pick_evaluation import evaluate_pick
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK

RobotModel = Annotated[
    Path | None, Option(help="A URDF or MJCF file whose shapes the camera sees instead.")
]


def demo(
    task: TaskOrPick = PICK,
    out: Annotated[Path, Option(help="The animation to write.")] = Path("demo.gif"),
    policy: Policy = None,
    robot: Robot = None,
    episodes: Annotated[
        int | None, Option(min=1, max=50, help="Episodes to show.  [default: 4; for pick, 1]")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Animate the scene, the raw cloud and the aligned cloud as the camera circles the arm."""
    if out.suffix.lower() != ".gif":
        raise InputError(f"--out must end in .gif, not {out.name!r}")
    from manivid3d_core.bundles import locate_for

    folder = locate_for(task, policy)
    from manivid3d.demo import make_demo
    from manivid3d.demo.clearing import make_clearing
    from manivid3d_policy.retarget import bundle_for

    policy = bundle_for(folder, robot)
    episodes = episodes or (1 if task == PICK else 4)
    make = make_clearing if task == PICK else partial(make_demo, task)
    with progress_bar(episodes, "episode", task) as bar:
        result = make(policy, out, episodes, seed, bar.update)
    text = (
        "{cleared} of {things} things are in the box"
        if task == PICK
        else "{successes} of {episodes} episodes succeeded"
    )
    report(result, as_json, f"{text.format(**result)}; wrote {out}")


def evaluate(
    task: TaskOrPick,
    policy: Policy = None,
    robot: Robot = None,
    views: Annotated[
        str | None, Option(help="paper, orbit, reference or lateral.  [default: paper]")
    ] = None,
    yaw: Annotated[
        float | None, Option(help="Stand exactly so many degrees to either side of the reference.")
    ] = None,
    scene: Annotated[
        str | None, Option(help="clean, hard, or parts joined by +.  [default: clean]")
    ] = None,
    instances: Annotated[
        bool, Option("--instances", help="Use other objects, which training never sees.")
    ] = False,
    clutter: Annotated[bool, Option("--clutter", help="Add three to six other things.")] = False,
    occlude: Annotated[
        Literal["robot", "object"] | None, Option(help="Hide a part of this behind a post.")
    ] = None,
    robot_model: RobotModel = None,
    blind: Annotated[
        bool, Option("--blind", help="The control: show the policy another episode's objects.")
    ] = False,
    objects: Annotated[
        Path | None, Option(help="For pick: a folder of meshes.  [default: generated things]")
    ] = None,
    payload: Annotated[
        float | None, Option(min=0.001, help="For pick: kilograms under which a target weighs.")
    ] = None,
    episodes: Annotated[int, Option(help="Episodes to run.")] = 100,
    seed: Seed = 0,
    backend: Annotated[str | None, Option(help="mujoco or maniskill.  [default: mujoco]")] = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Count successes from depth images alone, under the evaluation protocol.

    A training config, or --set, may give the robot, the layout, the views, the scene and the
    engine.
    """
    from manivid3d_core.bundles import locate_for

    if task == PICK:
        given = views, yaw, scene, occlude, robot_model, backend, config
        if any(each is not None for each in given) or instances or clutter or blind or overrides:
            raise InputError(
                "`eval pick` has one protocol; it takes only --policy, --robot, --objects, "
                "--payload, --episodes and --seed"
            )
        return evaluate_pick(policy, robot, objects, payload, episodes, seed, as_json)
    if objects or payload:
        raise InputError("--objects and --payload are for `eval pick`; a task has its own objects")
    if policy:
        locate_for(task, policy)
    existing_robot_file(robot_model)
    check_simulation(views, scene, backend)
    from manivid3d_policy.retarget import bundle_for
    from manivid3d_sim.evaluation import protocol
    from manivid3d_sim.training.recipe import world_settings

    flags = {"robot": robot, "views": views, "scene": scene, "backend": backend}
    world = world_settings(task, flags, config, overrides or ())
    views, scene = world.get("views", "paper"), world.get("scene", "clean")
    folder = bundle_for(locate_for(task, policy), world["robot"]) if "robot" in world else policy
    scene += "+clutter" * clutter + (f"+occlude-{occlude}" if occlude else "")
    options = {"views": views, "scene": scene, "blind": blind, "episodes": episodes, "seed": seed}
    options |= {"backend": world.get("backend", "mujoco"), "instances": instances, "yaw": yaw}
    options |= {"robot_model": robot_model} if robot_model else {}
    settings = protocol.EvalSettings.parse(options, "options")
    with progress_bar(episodes, "episode", task) as bar:
        result = protocol.evaluate(task, folder, settings, bar.update, world.get("layout"))
    low, high = result["ci95"]
    lines = [
        f"{task}, {views} views{'' if yaw is None else f' at ±{yaw:g}°'}, "
        f"{scene}{', blind' if blind else ''}: "
        f"{result['successes']} of {episodes} "
        f"({result['success_rate']:.1%}; 95% interval {low:.1%} to {high:.1%})",
        *(
            "  yaw {degrees[0]:>3} to {degrees[1]:>3}°: {successes} of {episodes}".format(**sector)
            for sector in result["by_yaw"]
        ),
        f"  object never visible: {result['never_visible']:.1%}",
    ]
    if result["moved_other"] is not None:
        lines.append(
            "  another object moved 2 cm: {moved_other:.1%}; one was touched: {touched_other:.1%}; "
            "the robot touched itself: {touched_itself:.1%}".format(**result)
        )
    report(result | {"policy": policy and str(policy)}, as_json, "\n".join(lines))


def evaluate_viewnet(
    robot: RobotArgument,
    viewnet: Annotated[
        Path | None, Option(help="A folder from train-viewnet.  [default: the robot's]")
    ] = None,
    views: Views = "orbit",
    scene: Scene = "clean",
    robot_model: RobotModel = None,
    frames: Annotated[int, Option(min=1, max=100_000, help="Frames to align.")] = 500,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure the camera pose's error on unseen frames, with ViewNet, refinement and the search."""
    existing_file(viewnet and viewnet / "viewnet.safetensors")
    existing_robot_file(robot_model)
    check_simulation(views, scene)
    import torch

    from manivid3d_description.load.robot_files import load_robot
    from manivid3d_perception.viewnet.estimator import PoseEstimator
    from manivid3d_sim.evaluation.alignment_error import METHODS, measure_alignment

    torch.set_num_threads(1)
    estimator = PoseEstimator.find(load_robot(robot), viewnet)
    if not estimator.is_trained:
        raise InputError(f"{robot} has no ViewNet; `train-viewnet` makes one for --viewnet")
    result = measure_alignment(estimator, frames, views, seed, scene, robot_model)
    line = "{}: median {median_mm} mm, {median_degrees}°, {median_ms} ms; {accepted} of {} accepted"
    lines = [line.format(name, frames, **result[name]) for name in METHODS]
    report(result, as_json, "\n".join(lines))
