"""What every package's setup.py shares.

Entry points come from the root pyproject.toml, so the wheel and the colcon build cannot disagree.
"""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from setuptools import find_packages, setup

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"


def setup_package(name: str, nodes: Sequence[str] = (), shared: Sequence[str] = ()) -> None:
    """Set up the package in the current folder, with its `nodes` and its `shared` folders."""
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    scripts = project["scripts"] | {node: f"{name}.nodes.{node}:main" for node in nodes}
    groups = project["entry-points"] | {"console_scripts": scripts}
    setup(
        name=name,
        version=project["version"],
        license=project["license"],
        packages=find_packages(include=[name, f"{name}.*"]),
        package_data={
            name: [
                "py.typed",
                "viewnets/**/*",
                "bundles/**/*",
                "pick/*.safetensors",
                "report/*.html",
                "view/page/*",
            ]
        },
        data_files=[
            ("share/ament_index/resource_index/packages", [f"resource/{name}"]),
            (f"share/{name}", ["package.xml"]),
            *((f"share/{name}/{f}", [str(p) for p in Path(f).glob("*.*")]) for f in shared),
        ],
        entry_points={
            group: [f"{key} = {to}" for key, to in entries.items() if to.startswith(f"{name}.")]
            for group, entries in groups.items()
        },
    )
