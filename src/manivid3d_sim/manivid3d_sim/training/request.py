"""A training run as the trainer node's parameters ask for it, with its defaults worked out."""

import itertools
import time
from importlib.util import find_spec
from pathlib import Path

import torch

from manivid3d_core.errors import InputError
from manivid3d_core.settings import Settings, read_yaml
from manivid3d_policy.settings import LearnerSettings
from manivid3d_sim.backends.base import find_backend
from manivid3d_sim.task import find_task
from manivid3d_sim.training.recipe import train_settings


class TrainingRequest(Settings):
    """What is empty or unset comes from `config`, or else from the preset or the resumed run."""

    task: str = "cube-lift"
    """The task to learn."""
    out: str = ""
    """The run's folder, which becomes the bundle. Empty: a fresh one under ./runs."""
    resume: bool = False
    """Go on from the checkpoint in `out`."""
    preset: str = "fast"
    """The named settings to start from."""
    config: str = ""
    """A YAML file of training settings."""
    algo: str = ""
    """The learner's name."""
    seed: int | None = None
    """The run's seed."""
    steps: int | None = None
    """Environment steps, over all worlds."""
    backend: str = ""
    """The physics engine. By default maniskill if it is installed and has CUDA, else mujoco."""
    device: str = ""
    """The PyTorch device of the learner."""
    overrides: list[str] | str = ""
    """KEY=VALUE, or a list of them, for any training setting. These come last."""

    def resolve(self) -> tuple[LearnerSettings, str]:
        """The checked settings, and the reason for their back end."""
        find_task(self.task)
        if self.resume and not self.out:
            raise InputError("resume needs the run's folder as out")
        config = Path(self.config).expanduser() if self.config else None
        pairs = [self.overrides] if isinstance(self.overrides, str) else self.overrides
        backend, why = None, "the resumed run uses it"
        if self.backend or (config and "backend" in read_yaml(config)):
            backend, why = self.backend or None, "it was asked for"
        elif not self.resume:
            backend, why = default_backend()
        if any(pair.partition("=")[0].strip() == "backend" for pair in pairs):
            why = "it was asked for"
        options = {"seed": self.seed, "steps": self.steps, "backend": backend}
        options |= {"algo": self.algo or None, "device": self.device or None}
        resumed = self.folder() if self.resume else None
        settings = train_settings(
            options, config, [p for p in pairs if p], self.preset, resumed, self.task
        )
        find_backend(settings.backend)
        return settings, why

    def folder(self) -> Path:
        """`out`, or a folder made now, which no other trainer can also take."""
        if self.out:
            return Path(self.out).expanduser().absolute()
        name = f"{self.task}-{time.strftime('%Y%m%d-%H%M%S')}"
        suffixes = itertools.chain([""], (f"-{n}" for n in itertools.count(2)))
        while True:
            folder = Path("runs", name + next(suffixes)).absolute()
            try:
                folder.mkdir(parents=True)
            except OSError as error:
                if not folder.is_dir():
                    raise InputError(f"cannot make {folder}: {error.strerror}; set out") from None
            else:
                return folder


def default_backend() -> tuple[str, str]:
    """The engine that suits this machine, and why."""
    if find_spec("mani_skill") is None:
        return "mujoco", "ManiSkill is not installed"
    if not torch.cuda.is_available():
        return "mujoco", "PyTorch sees no CUDA device, without which ManiSkill is slower"
    return "maniskill", "it is installed and PyTorch sees a CUDA device"
