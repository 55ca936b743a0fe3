from pathlib import Path
from runpy import run_path

common = run_path(str(Path(__file__).resolve().parents[2] / "scripts" / "colcon_package.py"))
common["setup_package"](
    "manivid3d",
    nodes=["record", "play", "display", "retarget", "view"],
    shared=["launch", "config"],
)
