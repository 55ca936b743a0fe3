"""What all training runs share: the loop, a folder, checkpoints, curves and provenance."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import yaml

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.provenance import command_line, commit
from manivid3d_core.settings import CONFIG, RunSettings
from manivid3d_core.storage import Format, write_atomically
from manivid3d_sim.training.migrations import checkpoint_from_1

CHECKPOINT = Format("checkpoint", [checkpoint_from_1])
_CHECKPOINT_FILE = "checkpoint.safetensors"
_FREE = (
    "steps",
    "device",
    "threads",
    "ray",
    "checkpoint_seconds",
)  # a resumed run may change these


@dataclass(frozen=True)
class Progress:
    step: int
    total: int
    seconds: float
    """Spent on this run, earlier sittings included."""
    metrics: Mapping[str, float] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return self.step >= self.total


OnProgress = Callable[[Progress], None]
Cancelled = Callable[[], bool]


def stored_settings(folder: Path, mark: str = "steps") -> dict[str, Any]:
    """Those of the run that `folder` holds. The wanted kind of run has the setting `mark`."""
    content = CHECKPOINT.read_content(_checkpoint(folder))
    if mark not in content.get("settings", {}):
        raise InputError(f"{folder} holds another command's run, of {content.get('subject')}")
    return dict(content["settings"])


def stored_step(folder: Path) -> int:
    """The step from which the run that `folder` holds would go on."""
    return int(CHECKPOINT.read_content(_checkpoint(folder)).get("counters", {}).get("step", 0))


def _checkpoint(folder: Path) -> Path:
    if not (folder / _CHECKPOINT_FILE).is_file():
        raise InputError(f"{folder} holds no checkpoint to resume")
    return folder / _CHECKPOINT_FILE


def _curve_writer(folder: Path, resumed_at: int | None) -> Any:
    """TensorBoard's writer, or None if it cannot be loaded. A run does not depend on its curves."""
    folder.mkdir(exist_ok=True)  # a run's folder is known by it
    try:
        from torch.utils.tensorboard import SummaryWriter
    except Exception as error:  # protobuf raises a class of its own, which old releases lack
        logging.getLogger(__name__).warning(
            "Training goes on without curves, since TensorBoard cannot be loaded (%s). From 2.21 "
            "it needs a newer protobuf than airbot_py allows: pip install 'tensorboard<2.21'",
            type(error).__name__,
        )
        return None
    return SummaryWriter(str(folder), purge_step=resumed_at)


class Run:
    """One run's folder. A new run refuses a folder that holds anything, so nothing is lost."""

    def __init__(
        self,
        folder: Path,
        subject: str,
        settings: RunSettings,
        resume: bool,
        on_progress: OnProgress,
        cancelled: Cancelled,
    ) -> None:
        self.folder, self._subject, self._settings = folder, subject, settings
        self._on_progress, self._cancelled = on_progress, cancelled
        self._total: int = settings.model_dump()["steps"]
        self.metrics: dict[str, float] = {}
        """The latest losses and rates, which the loop keeps up to date for the curves."""
        self.path = folder / _CHECKPOINT_FILE
        self.arrays: dict[str, Array] = {}
        """The state that the checkpoint held; empty unless the run had made progress."""
        self.step = self.episodes = 0
        self._still_clutter = False  # whether the run began among clutter that had no physics
        self._made_by = {"command": command_line(), "commit": commit()}  # before any edit
        self._started = self._saved = time.monotonic()
        self._cpu_started = time.process_time()
        if resume:
            self._resume()
        elif folder.is_dir() and any(folder.glob("[!.]*")):
            raise InputError(f"{folder} is not empty; resume its run, or choose another folder")
        else:
            self.save({})  # from here on, the run can be resumed whenever it is stopped
        self._first = self.step
        config = {"version": CONFIG.version, **settings.model_dump(mode="json")}
        write_atomically(folder / "config.yaml", yaml.safe_dump(config, sort_keys=False).encode())
        self._curves = _curve_writer(folder / "tensorboard", self.step if self.arrays else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._curves:
            self._curves.close()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def steps(
        self, state: Callable[[], Mapping[str, Array]], stride: int = 1, log_every: int = 8
    ) -> Iterator[int]:
        """Each step that is left, unless the run is cancelled. It logs and checkpoints `state`."""
        while self.step < self._total and not self._cancelled():
            yield self.step
            self.step += stride
            if self.step // stride % log_every == 0:
                self._on_progress(self.log())
            if time.monotonic() - self._saved > self._settings.checkpoint_seconds:
                self.save(state())
        # A sweep knows a teacher by its checkpoint's bytes, so an unchanged one is left alone.
        if self.step > self._first or not self.arrays:
            self.save(state())

    def rendering(self, share: float) -> bool:
        """Report how much of its data the run has drawn; False if it is cancelled."""
        self._on_progress(Progress(self.step, self._total, self.seconds, {"rendered": share}))
        return not self._cancelled()

    def making_viewnet(self, share: float) -> None:
        """Report how much of the robot's ViewNet is done, which comes before the first step."""
        self._on_progress(Progress(self.step, self._total, self.seconds, {"viewnet": share}))

    def must_export(self, exported: bool) -> bool:
        """Whether the run is finished, and its result is missing or out of date."""
        return self.step >= self._total and (self.step > self._first or not exported)

    def log(self) -> Progress:
        if self._curves:
            for name, value in self.metrics.items():
                self._curves.add_scalar(name, value, self.step)
        return Progress(self.step, self._total, self.seconds, dict(self.metrics))

    def save(self, arrays: Mapping[str, Array]) -> None:
        counters = {"step": self.step, "episodes": self.episodes}
        content = {"subject": self._subject, "seconds": self.seconds, "counters": counters}
        content["cpu_seconds"] = time.process_time() - self._cpu_started
        content["settings"] = self._settings.model_dump(mode="json")
        content["still_clutter"] = self._still_clutter
        CHECKPOINT.write_tensors(self.path, arrays, content)
        self._saved = time.monotonic()

    def provenance(self) -> dict[str, Any]:
        """How to make this run's result again."""
        return {
            **self._made_by,
            "release": metadata.version("manivid3d"),
            "seconds": round(self.seconds, 1),
            "cpu_seconds": round(time.process_time() - self._cpu_started, 1),
            "settings": self._settings.model_dump(mode="json"),
            "still_clutter": self._still_clutter,
        }

    def _resume(self) -> None:
        self.arrays, content = CHECKPOINT.read_tensors(_checkpoint(self.folder))
        if content["subject"] != self._subject:
            raise InputError(
                f"{self.folder} holds a run of {content['subject']}, not {self._subject}"
            )
        before = type(self._settings).parse(content["settings"], str(self.path))
        for (name, old, _), (_, new, _) in zip(
            before.leaves(), self._settings.leaves(), strict=True
        ):
            if old != new and name not in _FREE:
                raise InputError(f"{self.folder} was trained with {name}={old}, not {new}")
        steps, done = self._total, content["counters"].get("step", 0)
        if steps < min(done, content["settings"]["steps"]):
            raise InputError(f"{self.folder} has already run {done} steps, more than {steps}")
        self.step, self.episodes = done, content["counters"].get("episodes", 0)
        self._still_clutter = done > 0 and content.get("still_clutter", False)
        if self._still_clutter:
            logging.getLogger(__name__).warning(
                "%s began in an earlier release, whose clutter had no physics and was easier. It "
                "goes on in today's scenes, so reports keep it apart from runs that began in them.",
                self.folder,
            )
        self._started -= content["seconds"]
        self._cpu_started -= content.get("cpu_seconds", content["seconds"])
