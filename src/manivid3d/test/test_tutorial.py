"""Runs docs/how-to/own-task.md from its own text, with short runs."""

import json
import re
import shlex
import shutil
import signal
import site
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from manivid3d.cli import main
from manivid3d_core import registry
from manivid3d_sim.training import viewnet

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "own_task"
PAGE = (ROOT / "docs/how-to/own-task.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)
SHORTER = {
    "train": "--steps 48 --scene clean --set worlds=4 --set warmup_steps=16",
    "eval": "--episodes 1",
    "expert": "--episodes 2",
}


def is_run(language, text):
    return language == "bash" or text.startswith("import ")


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    """Runs a line in a copy of the examples. What pip installs goes to a folder of its own."""
    shutil.copytree(EXAMPLE, tmp_path / EXAMPLE.relative_to(ROOT))
    monkeypatch.chdir(tmp_path)
    for name in ("path", "meta_path", "path_hooks"):  # an editable install extends these
        monkeypatch.setattr(sys, name, [*getattr(sys, name)])
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # training would take over Ctrl-C

    monkeypatch.setattr(viewnet, "_FOR_A_NEW_ROBOT", {"steps": 3, "scenes": 2, "batch_size": 4})

    def run(line):
        program, *words = shlex.split(line)
        if program == "pip":
            offline = ["--no-index", "--no-deps", "--no-build-isolation", "--target", "site"]
            subprocess.run(
                [sys.executable, "-m", "pip", "--isolated", *words, *offline], check=True
            )
            site.addsitedir(tmp_path / "site")
            registry._entries.cache_clear()
            return None
        shorter = SHORTER.get(words[0], "").split()
        monkeypatch.setattr(sys, "argv", [program, *words, *shorter, "--json"])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        result = json.loads(capsys.readouterr().out)
        assert (program, stop.value.code) == ("manivid3d", 0), (line, result)
        return result

    yield run
    registry._entries.cache_clear()
    for name in [name for name in sys.modules if name.startswith("tap_task")]:
        del sys.modules[name]


def test_the_tutorial_runs(shell):
    results, names = {}, {}
    for language, text in BLOCKS:
        if language == "bash":
            for line in text.splitlines():
                results.setdefault(" ".join(line.split()[1:3]), []).append(shell(line))
        elif is_run(language, text):
            exec(text, names)

    assert results["check cube-lift"][0]["objects"]["cube"]["size"] == [0.035, 0.035, 0.05]
    for env in (names["trained"], names["untrained"]):
        env.reset(seed=0)
        can = env.unwrapped.sim.state.props["cube"]
        assert can.prop.shapes[0].kind == "cylinder"
        assert can.position[0, 2] == pytest.approx(-0.01 + 0.025 * can.scale[0], abs=1e-3)
        assert env.unwrapped.sim.control.settings.guard.table == -0.01

    (listed,) = results["list"]
    assert "turn-tap" in listed["tasks"]
    assert "airbot-long" in listed["robots"]
    assert [result["successes"] for result in results["expert turn-tap"]] == [2, 0, 2]
    assert len(list(Path("runs/tap-demonstrations").iterdir())) == 2
    assert [results[f"eval {task}"][0]["episodes"] for task in ("cube-lift", "turn-tap")] == [1, 1]

    # As on a robot: a new process finds the package by itself, and loads none of the simulator.
    code = (
        "import site, sys; site.addsitedir('site'); import gymnasium, manivid3d;"
        "gymnasium.spec('manivid3d/turn-tap-v0'); agent = manivid3d.load('runs/tap');"
        "assert 'manivid3d_sim' not in sys.modules;"
        "print(*agent.control.tool_state(agent.control.home)[:3])"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    stock = names["trained"].unwrapped.sim.control
    lower = stock.tool_state(stock.home)[:3] - np.array(output.split(), float)
    np.testing.assert_allclose(lower, (0, 0, 0.03), atol=1e-3)


def test_the_tutorial_quotes_the_example_as_it_is():
    files = [path for kind in ("py", "toml", "yaml") for path in EXAMPLE.rglob(f"*.{kind}")]
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    quoted = [text for language, text in BLOCKS if not is_run(language, text)]
    assert len(quoted) >= 4
    for text in quoted:
        assert text in source or textwrap.indent(text, "    ") in source
