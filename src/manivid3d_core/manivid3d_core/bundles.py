"""Where bundles are and what they say of themselves, for every package that reads one."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from manivid3d_core import registry
from manivid3d_core.errors import InputError
from manivid3d_core.migrations import agent_from_1, has_clutter, training_from_1
from manivid3d_core.settings import Settings
from manivid3d_core.storage import Format


def _from_1(manifest: dict[str, Any]) -> None:
    settings, trained = manifest["settings"], manifest["provenance"].get("settings")
    if trained:
        training_from_1(trained, sizes=settings.get("align"))
        manifest["provenance"]["still_clutter"] = has_clutter(trained.get("scene"))
    # A bundle that is older than `finish` ends as its task's shipped bundle does.
    has_none = "control" in settings and not settings.get("finish", {}).get("time_limit")
    if has_none and (folder := shipped().get(manifest["task"])):
        ours = json.loads((folder / _MANIFEST).read_bytes())["settings"]
        settings["finish"] = ours.get("finish", {})
    agent_from_1(settings)
    manifest["carries_robot"] = False


BUNDLE = Format("bundle", [_from_1])
_MANIFEST = "bundle.json"


class Manifest(Settings):
    """The content of `bundle.json`."""

    agent: str
    """The entry point that runs this bundle."""
    task: str
    robot: str
    joints: list[str]
    carries_robot: bool = True
    """Whether the robot's description is in the folder. Version 1 only names an installed robot."""
    settings: dict[str, Any]
    """The agent's own."""
    provenance: dict[str, Any]

    @property
    def sees_colour(self) -> bool:
        return "image" in self.settings

    @classmethod
    def read(cls, folder: Path, agent: str | None = None) -> "Manifest":
        """With `agent`, a bundle of any other kind is refused."""
        manifest = cls.parse(BUNDLE.read_json(folder / _MANIFEST), str(folder / _MANIFEST))
        if agent and manifest.agent != agent:
            raise InputError(f"{folder} holds a {manifest.agent} agent, not a {agent} one")
        return manifest

    def write(self, folder: Path) -> None:
        BUNDLE.write_json(folder / _MANIFEST, self.model_dump())


def shipped() -> dict[str, Path]:
    """By task, the folders in each package that is registered in `manivid3d.bundles`."""
    packages = [registry.find("bundle", name) for name in registry.names("bundle")]
    folders = [Path(str(files(package))) for package in packages]
    return {path.parent.name: path.parent for f in folders for path in f.glob(f"*/{_MANIFEST}")}


def is_bundle(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def locate(policy: str | Path) -> Path:
    """The folder of a task's shipped bundle, or of the bundle at that path."""
    if isinstance(policy, str) and policy in shipped():
        return shipped()[policy]
    folder = Path(policy).expanduser()
    if not is_bundle(folder):
        if (folder / "config.yaml").is_file() and (folder / "tensorboard").is_dir():
            raise InputError(
                f"{policy} holds a run but no policy; `train --resume` finishes one that "
                "`train` began, and `manivid3d.load_gym` opens one of `train-gym`"
            )
        raise InputError(
            f"{policy} is neither a folder with a {_MANIFEST}, which a finished training run "
            f"writes, nor a task with a shipped policy ({', '.join(sorted(shipped()))})"
        )
    return folder


def locate_for(task: str, policy: str | Path | None = None) -> Path:
    """The folder `policy`, or else the task's shipped bundle, checked to be for that task."""
    if policy and str(policy) in shipped() and not Path(policy).exists():
        raise InputError(f"there is no folder {policy}; for a shipped policy, leave `policy` out")
    folder = locate(Path(policy) if policy else task)
    if (trained := Manifest.read(folder).task) != task:
        raise InputError(f"the policy in {folder} was trained for {trained}, not {task}")
    return folder
