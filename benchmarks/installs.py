"""Installs as a user makes them: python benchmarks/installs.py [wheel | git ...]

It builds HEAD's wheel, and names HEAD by a git URL. Each is installed with uv into a new
environment outside the checkout, at the versions of constraints.txt. There it runs `demo` and
`pick`, checks that commands name their missing extras, adds those extras, and runs `export`,
`export-lerobot` and `view`. Variables such as UV_FIND_LINKS can offer PyTorch's CPU build. It
writes results/exchange/installs.json.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any

from manivid3d.cli.common import RESULT

ROOT = Path(__file__).resolve().parents[1]
UV = shutil.which("uv") or str(ROOT / ".venv/bin/uv")
# Nothing of this checkout or of its ROS workspace may reach the new environment.
OURS = ("PYTHONPATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "AMENT_PREFIX_PATH", "MANIVID3D_DATA")
EXTRAS = {
    "view": "view --port 0",
    "onnx": "export pick --out pick.onnx",
    "lerobot": "export-lerobot shown --out exported",
}
FRAME = """
import gymnasium, manivid3d, numpy
from manivid3d_sim.sensors.pointing import point_at
env = gymnasium.make("manivid3d/cube-lift-v0", width=640, height=480, render_mode="rgb_array")
obs, _ = env.reset(seed=0)
assert env.render().shape == (480, 640, 3) and "site-packages" in manivid3d.__file__
numpy.save("depth.npy", obs["depth"])
numpy.savetxt("camera.txt", obs["intrinsics"])
u, v = point_at(env.unwrapped.sim, 0, "cube")[0]
print(f"--at={u},{v} --joints=" + ",".join(map(str, obs["joints"])))
"""


class Install:
    def __init__(self, folder: Path, url: str) -> None:
        self._folder, self._url, self._bin = folder, url, folder / "venv/bin"
        self._env = {name: value for name, value in os.environ.items() if name not in OURS}
        self._env["XDG_CACHE_HOME"] = str(folder / "cache")
        # Both installs are at one path, so that the second finds the kernels that the first built.
        self._env["NUMBA_CACHE_DIR"] = str(folder.parent / "kernels")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        subprocess.run([UV, "venv", "-q", "-p", sys.executable, folder / "venv"], check=True)

    def add(self, extras: str = "") -> None:
        where = "--python", self._bin / "python", "-c", ROOT / "constraints.txt"
        wanted = f"manivid3d{extras} @ {self._url}"
        subprocess.run([UV, "pip", "install", "-q", *where, wanted], cwd=self._folder, check=True)

    def start(self, program: str, *words: str, **options: Any) -> "subprocess.Popen[str]":
        options |= {"cwd": self._folder, "env": self._env, "stdout": subprocess.PIPE}
        return subprocess.Popen([self._bin / program, *words], text=True, **options)

    def result(self, line: str) -> dict[str, Any]:
        process = self.start("manivid3d", *line.split(), "--json")
        output = process.communicate()[0]
        if process.returncode:
            sys.exit(f"`manivid3d {line}` ended with status {process.returncode}")
        return dict(json.loads(output))

    def refusal(self, extra: str) -> str:
        process = self.start("manivid3d", *EXTRAS[extra].split(), stderr=subprocess.PIPE)
        said = process.communicate()[1].strip()
        if process.returncode != 2 or f"manivid3d[{extra}]" not in said or "Traceback" in said:
            sys.exit(f"the missing extra {extra} is not named: {said}")
        return said

    def page(self) -> dict[str, Any]:
        """Opens the link that `view` prints, and then ends it as Ctrl-C does."""
        with self.start("manivid3d", *EXTRAS["view"].split()) as process:
            try:
                assert process.stdout
                links = (re.search(r"http://127\.0\.0\.1:\S+", line) for line in process.stdout)
                cookies = urllib.request.HTTPCookieProcessor(CookieJar())
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
                with opener.open(next(filter(None, links))[0], timeout=120) as reply:
                    status, size = reply.status, len(reply.read())
            finally:
                process.send_signal(signal.SIGINT)
        return {"http_status": status, "bytes": size, "exit_status": process.returncode}


def check(install: Install) -> dict[str, Any]:
    install.add()
    demo = install.result("demo")
    frame = install.start("python", "-c", FRAME).communicate()[0]
    pick = install.result(f"pick depth.npy --camera-info camera.txt --robot airbot-play {frame}")
    install.result("expert cube-lift --scene clean --episodes 1 --out shown")
    found = {"demo": {key: demo[key] for key in ("cleared", "things")}}
    found["pick"] = {key: pick[key] for key in ("aligned", "planned", "score")}
    found["missing"] = {extra: install.refusal(extra) for extra in EXTRAS}
    install.add(f"[{','.join(EXTRAS)}]")
    found["export"] = {"files": [file["file"] for file in install.result(EXTRAS["onnx"])["files"]]}
    found["export-lerobot"] = {"frames": install.result(EXTRAS["lerobot"])["frames"]}
    return found | {"view": install.page()}


if __name__ == "__main__":
    head = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
    result: dict[str, Any] = {"commit": head}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        subprocess.run(["git", "clone", "-q", ROOT, scratch / "clone"], check=True)
        subprocess.run([UV, "build", "-q", "-o", scratch / "dist", scratch / "clone"], check=True)
        shutil.rmtree(scratch / "clone")
        wheel = next(scratch.glob("dist/*.whl"))
        result["wheel_megabytes"] = round(wheel.stat().st_size / 1e6, 1)
        urls = {"wheel": wheel.as_uri(), "git": f"git+{ROOT.as_uri()}@{head}"}
        for kind in sys.argv[1:] or urls:
            result[kind] = check(Install(scratch / "user", urls[kind]))
    RESULT.write_json(ROOT / "benchmarks/results/exchange/installs.json", result)
    print(json.dumps(result, indent=1))
