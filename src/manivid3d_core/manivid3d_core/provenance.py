"""What is running, for the record that a stored result keeps of its making."""

import shlex
import subprocess
import sys
from pathlib import Path


def command_line() -> str:
    script = Path(sys.argv[0])
    name = script.parent.name if script.name == "__main__.py" else script.name
    return shlex.join([name, *sys.argv[1:]])


def commit() -> str | None:
    """The commit that this code runs from, if it is a checkout; marked if its source differs."""
    root = Path(__file__).resolve().parents[3]
    if not (root / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", root, *arguments], text=True).strip()

    try:
        changed = git("status", "--porcelain", "--", "src")
        return git("rev-parse", "HEAD") + ("-dirty" if changed else "")
    except (OSError, subprocess.CalledProcessError):
        return None
