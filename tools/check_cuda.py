"""`python -m manivid3d.bench.cuda` from a checkout in which the project is not installed."""

import runpy
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    with tempfile.TemporaryDirectory() as folder:
        # Robots and tasks are found through entry points, which only an installation would supply.
        metadata = Path(folder, f"manivid3d-{project['version']}.dist-info")
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Name: manivid3d\nVersion: {project['version']}\n")
        lines = []
        for group, entries in project["entry-points"].items():
            lines += [f"[{group}]", *(f"{name} = {to}" for name, to in entries.items())]
        (metadata / "entry_points.txt").write_text("\n".join(lines))
        sys.path[:0] = [folder, *(str(setup.parent) for setup in ROOT.glob("src/*/setup.py"))]
        runpy.run_module("manivid3d.bench.cuda", run_name="__main__")


if __name__ == "__main__":
    main()
