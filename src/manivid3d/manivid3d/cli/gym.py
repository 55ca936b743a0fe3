"""`train-gym` and `eval-gym`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from manivid3d.cli import common
from manivid3d.cli.arguments import check_resumable
from manivid3d.cli.common import Config, Json, Overrides, progress_bar, report
from manivid3d.cli.training import Device, Out, Resume, Seed, report_training, watch
from manivid3d_core.errors import InputError

Env = Annotated[
    str, Argument(help="Its name for gymnasium.make, as MODULE:NAME if a module registers it.")
]
Python = Annotated[
    Path | None, Option(help="The Python that has the environment.  [default: this one]")
]
Options = Annotated[
    list[str] | None,
    Option("--option", metavar="KEY=VALUE", help="An argument of gymnasium.make; repeatable."),
]


def train_gym(
    env: Env,
    out: Out,
    python: Python = None,
    options: Options = None,
    seed: Seed = None,
    steps: Annotated[int | None, Option(help="Actions, the teacher's included.")] = None,
    resume: Resume = False,
    device: Device = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Learn a Gymnasium environment in MuJoCo from its reward, through one moving depth camera."""
    check_resumable(out, resume)
    from manivid3d_sim.gym import training
    from manivid3d_sim.gym.environments import Source
    from manivid3d_sim.gym.settings import GymSettings
    from manivid3d_sim.training.run import stored_settings

    stored = stored_settings(out, "env") if resume else {}
    settings = GymSettings.parse(stored, str(out)).configured(config)
    given = {"seed": seed, "steps": steps, "device": device}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    changes["env.options"] = settings.env.options | _parsed(options or [])
    settings = settings.updated(changes, "options").configured(None, overrides or ())
    run = partial(training.train_gym, Source(env, python), out, settings, resume)
    result = watch(run, settings.steps, env, out, as_json)
    advice = f"manivid3d eval-gym {env} --policy {out}" + f" --python {python}" * bool(python)
    report_training(result, env, training.why_unlearned(result["metrics"]), advice, as_json)


def evaluate_gym(
    env: Env,
    policy: Annotated[Path, Option(help="The folder that train-gym wrote.")],
    python: Python = None,
    options: Options = None,
    episodes: Annotated[int, Option(min=1, max=100_000, help="How many to play.")] = 100,
    views: common.Views = "orbit",
    scene: Annotated[
        str | None, Option(help="The camera, as in training.  [default: the policy's]")
    ] = None,
    blind: Annotated[bool, Option("--blind", help="Give the policy no depths.")] = False,
    seed: common.Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure a policy of train-gym by the environment's own test of success and time limit."""
    from manivid3d_sim.gym.environments import Source
    from manivid3d_sim.gym.evaluation import evaluate

    source, changed = Source(env, python), _parsed(options or [])
    with progress_bar(episodes, "episode", env) as bar:
        result = evaluate(source, policy, episodes, views, scene, blind, seed, bar.update, changed)
    if "mean_return" in result:
        text = f"The mean return was {result['mean_return']:.4g}"
    else:
        text = "{successes} of {episodes} succeeded".format(**result)
        text += " (95% interval: {:.0%} to {:.0%})".format(*result["ci95"])
    report(result, as_json, f"{text}. The camera was found in {result['aligned']:.0%} of frames.")


def _parsed(options: list[str]) -> dict[str, Any]:
    """Values are read as in a config, so that 3 is a number and v3 is text."""
    from manivid3d_core.settings import parse_yaml

    parsed = {}
    for key, equals, value in (option.partition("=") for option in options):
        if not equals:
            raise InputError(f"--option takes KEY=VALUE, not {key!r}")
        parsed[key.strip()] = next(parse_yaml(value, Path("--option")), "")
    return parsed
