"""Copies of a Gymnasium environment in a process of their own, which may be another Python's."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.gym import worker
from manivid3d_sim.gym.settings import EnvSettings

_FLAGS = 4  # numbers with which each of the worker's rows begins
# Run as a script, the worker would have its own folder on its path, where our names hide others'.
_LAUNCH = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class Source(NamedTuple):
    """It names code that will run, so it always comes from the user, and never from a file."""

    name: str
    """For `gymnasium.make`, such as `metaworld:Meta-World/MT1`."""
    python: Path | None = None
    """The one that has the environment; by default, this one."""


class Step(NamedTuple):
    """Of B copies."""

    reward: Array
    """(B,): the mean over the repeats of the action."""
    terminated: Array
    truncated: Array
    success: Array
    """(B,) bool: in one of those repeats."""
    poses: Array
    """(B, bodies, 7): each body's position and wxyz quaternion in MuJoCo's world."""
    positions: Array
    """(B, J), of the hinges and slides."""
    state: Array
    """(B, S): the environment's own observation."""


class Environments:
    """`episodes` counts those ever started, and each has its own seed."""

    def __init__(
        self,
        source: Source,
        settings: EnvSettings,
        copies: int,
        purpose: Purpose,
        seed: int,
    ) -> None:
        self.name, self._settings, self.copies, self.episodes = source.name, settings, copies, 0
        self._purpose, self._seed, python = purpose, seed, source.python or sys.executable
        # Our own modules' path would lead another Python to the wrong releases.
        names = {k: v for k, v in os.environ.items() if k != "PYTHONPATH" or not source.python}
        try:
            self._process = subprocess.Popen(
                [python, "-c", _LAUNCH, worker.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=names | _ONE_THREAD,
                start_new_session=True,  # Ctrl-C is then the trainer's alone.
            )
        except OSError as error:
            raise InputError(f"cannot run the Python {python}: {error.strerror}") from None
        seeds = self.rng(0).spawn(1)[0].integers(2**32, size=copies).tolist()
        self._send({"name": self.name, "options": settings.options, "seeds": seeds})
        described = self._receive()
        self.look: str = described["look"]
        """MJCF of what a camera sees."""
        self.bounds: Array = described["bounds"]
        """(2, ...): the environment's actions for which -1 and 1 stand."""
        self.actions: int = self.bounds[0].size
        self.versions: dict[str, str] = described["versions"]
        self._addresses = described["addresses"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.returncode is not None:
            return
        os.killpg(self._process.pid, signal.SIGKILL)  # An environment may have started helpers.
        with suppress(BrokenPipeError):
            self._process.communicate()

    def check_actions(self, bounds: Array, folder: Path) -> None:
        """Refuse if the run in `folder`, which stored those `bounds`, learned other actions."""
        if not np.array_equal(bounds, self.bounds):
            then, now = ("from {!s} to {!s}".format(*each) for each in (bounds, self.bounds))
            raise InputError(f"{folder} learned actions {then}, and {self.name} takes them {now}")

    def rng(self, episode: int) -> np.random.Generator:
        return episode_rng(self._purpose, self._seed, episode)

    def begin(self, actions: Array, restart: Array) -> None:
        """Set off (B, actions), or a new episode where the (B,) mask says so. `finish` waits."""
        seeds: list[int | None] = [None] * self.copies
        for copy in np.flatnonzero(restart):
            seeds[copy] = int(self.rng(self.episodes).integers(2**31))
            self.episodes += 1
        how = {"repeat": self._settings.repeat, "success": self._settings.success}
        self._send({"actions": actions, "seeds": seeds, **how})

    def finish(self) -> Step:
        answer = self._receive()
        if not np.isfinite(answer["rows"]).all():
            raise InputError(f"{self.name} gave a reward or a state that is not finite")
        ends = np.cumsum([_FLAGS, 7 * answer["bodies"], answer["positions"]])
        flags, poses, positions, state = np.split(answer["rows"], ends, axis=1)
        reward, *ended = flags.T
        terminated, truncated, success = np.array(ended) > 0
        poses, positions = poses.reshape(self.copies, -1, 7), positions[:, self._addresses]
        return Step(reward, terminated, truncated, success, poses, positions, state)

    def reset(self) -> Step:
        self.begin(np.zeros((self.copies, self.actions)), np.ones(self.copies, bool))
        return self.finish()

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # The answer says why.
            worker.send(self._process.stdin, message)

    def _receive(self) -> dict[str, Any]:
        assert self._process.stdout is not None
        try:
            answer = worker.receive(self._process.stdout)
        except (EOFError, ValueError):
            unstarted = "its process has ended; does that Python have Gymnasium and MuJoCo?"
            crashed = "its process crashed in an episode. A training goes on with --resume"
            answer = {"error": crashed if self.episodes else unstarted}
        if "error" in answer:
            self.__exit__()
            raise InputError(f"cannot use {self.name}: {answer['error']}")
        return answer
