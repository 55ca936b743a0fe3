"""What the live page costs: the time from frame to command, and memory over half an hour.

    scripts/ros-env python benchmarks/view.py graph    # `bringup view:=true`
    python benchmarks/view.py simulation               # `manivid3d view`
    python benchmarks/view.py memory 30                 # minutes

Each writes to results/view. The conditions take turns, so a busy machine slows all alike.
The browser is a headless Chromium on the same machine, with no graphics card.
"""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from threading import Event, Thread
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil
from websockets.sync.client import connect

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "src/manivid3d/test"))

from playwright.sync_api import Error, expect  # noqa: E402
from view_browser import button, chromium, click_pixel, open_page  # noqa: E402

CONDITIONS = ("no page", "page elsewhere", "stuck page", "page")
ROUNDS = 4
SECONDS = 6.0  # of each condition in a round, on the graph
SMALL = 320, 240  # the camera's pixels in the run for memory
WINDOW = {"width": 1280, "height": 720}


@contextmanager
def watching(browser: Any, link: str, condition: str, window: Any = WINDOW) -> Iterator[Any]:
    if condition == "no page":
        yield None
    elif condition in ("page elsewhere", "stuck page"):
        command = [sys.executable, __file__, "listen", condition]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as own:
            own.stdin.write(f"{link}\n".encode())
            own.stdin.flush()
            assert own.stdout.readline()
            yield None
    else:
        with browser.new_context(viewport=window) as context:
            context.set_default_timeout(120_000)
            page = open_page(context, link, has_scene=True)
            page.locator("#picture[width]").wait_for()
            page.frame_locator("#scene").locator("canvas").first.wait_for(state="attached")
            page.wait_for_timeout(4000)
            yield page


def listen(condition: str) -> None:
    """In a browser's place, it takes both streams and draws nothing, until its input ends.

    A stuck one neither answers nor reads.
    """
    address = input().replace("http", "ws")
    options = {"origin": f"http://{urlsplit(address).netloc}", "proxy": None, "max_size": None}
    protocol = f"viser-v{version('viser')}"

    def follow(stream: Any) -> None:
        for message in stream:
            if isinstance(message, str):
                stream.send("seen")

    streams = [
        connect(f"{address}control", **options),
        connect(f"{address}scene", subprotocols=[protocol], **options),
    ]
    for stream in streams if condition != "stuck page" else ():
        Thread(target=follow, args=[stream], daemon=True).start()
    print("connected", flush=True)
    sys.stdin.read()
    os._exit(0)  # A stuck one could not finish a closing handshake.


def browser_processes() -> list[psutil.Process]:
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [process] * ("chrom" in process.name())
    return found


def turns() -> Iterator[str]:
    for start in range(ROUNDS):
        yield from np.roll(CONDITIONS, start).tolist()


def compared(rounds: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """Each round has its `wall_ms` for every command, and single figures of CPU time."""
    result: dict[str, Any] = {}
    for condition, each in rounds.items():
        wall = np.concatenate([one["wall_ms"] for one in each])
        result[condition] = {
            "commands": len(wall),
            "median_ms": float(np.median(wall)),
            "p99_ms": float(np.percentile(wall, 99)),
            "median_ms_by_round": [float(np.median(one["wall_ms"])) for one in each],
        } | {k: float(np.mean([one[k] for one in each])) for k in each[0] if k != "wall_ms"}
    for figures in result.values():
        figures["ratio"] = figures["median_ms"] / result["no page"]["median_ms"]
    return {"conditions": result}


def graph() -> dict[str, Any]:
    """The frames and the nodes of `manivid3d bench latency`, with the view node beside them."""
    from manivid3d.bench.latency import film
    from manivid3d.bringup import running_graph
    from manivid3d.nodes.client import client
    from manivid3d.nodes.latency import _Rig
    from manivid3d.view.gate import TOKEN
    from manivid3d_core.ros.domain import private_domain

    with socket.create_server(("127.0.0.1", 0)) as free:
        port, os.environ[TOKEN] = free.getsockname()[1], os.urandom(16).hex()
    arguments = ["sim:=false", "arm:=sim", "dry_run:=true", "autostart:=true", "view:=true"]
    link, clip, rounds = f"http://127.0.0.1:{port}/{os.environ[TOKEN]}/", film(), defaultdict(list)
    clip = clip._replace(millimetres=clip.millimetres[:1])  # A jump would fall on one condition.
    with (
        private_domain(ROOT / "config/fastdds.xml"),
        client("bench", "") as own,
        running_graph([*arguments, f"view_port:={port}"]) as running,
        chromium() as browser,
        ThreadPoolExecutor(1) as camera,
    ):
        rig = _Rig(own, running, clip)
        rig.spin(600, until=lambda: len(rig.trace.commands) > 20)
        members = {node.executable: psutil.Process(p.pid) for node, p in running.members}

        def cpu() -> dict[str, float]:
            used = {name: sum(process.cpu_times()[:2]) for name, process in members.items()}
            return used | {"browser": sum(sum(p.cpu_times()[:4]) for p in browser_processes())}

        for condition in turns():
            is_open = Event()
            filming = camera.submit(rig.spin, 600, is_open.is_set)
            with watching(browser, link, condition):
                is_open.set()
                filming.result()
                rig.spin(3)  # The view node unsubscribes after a page has gone.
                before, trace = cpu(), rig.measure(SECONDS)
                used = {name: seconds - before[name] for name, seconds in cpu().items()}
            rounds[condition].append(
                {
                    "wall_ms": [1e3 * latency for _, latency in trace.commands],
                    "browser_cores": used.pop("browser") / SECONDS,
                    "view_node_cores": used.pop("view") / SECONDS,
                    "other_nodes_cpu_ms_a_frame": 1e3 * sum(used.values()) / trace.aligned,
                    "load": os.getloadavg()[0],
                }
            )
    return compared(rounds)


def serve(width: str, height: str) -> None:
    """`manivid3d view`, which also answers each line of its input with a line of JSON."""
    import gc

    from manivid3d.view.cell import Goal, Order, Status
    from manivid3d.view.gate import Gate
    from manivid3d.view.server import Server
    from manivid3d.view.simulated import SimulatedCell
    from manivid3d_core.bundles import locate
    from manivid3d_core.compute import keep_freed_memory
    from manivid3d_core.transforms import apply, invert
    from manivid3d_sim.sensors.pointing import point_on

    keep_freed_memory()
    cell = SimulatedCell(locate("pick"), None, 0, (int(width), int(height)))

    def pixels() -> list[list[float]]:
        """Of a thing that shows, and of the box."""
        sim = cell.sim
        box = apply(
            invert(sim.base_from_camera[0, 0]), sim.state.props["0-box"].position * (1, 1, 0)
        )
        shown = filter(None, (point_on(sim, 0, index) for index in range(1, len(sim.props))))
        return [list(next(shown)[0]), (sim.intrinsics(0) @ box[0] / box[0, 2])[:2].tolist()]

    def episode() -> dict[str, Any]:
        """Always the same pick, ordered from here, so that it needs no page."""
        cell.status = Status()
        cell.submit(Order("shuffle"))
        cell.tick()
        cell.submit(Order("run", goal=Goal(1, *map(tuple, pixels()))))
        cell.run(lambda: cell.status.phase != "asking")
        cell.submit(Order("confirm", goal=Goal(1)))
        cell.latencies.clear()
        cell.run(lambda: cell.status.ended != 1)
        wall, cpu = 1e3 * np.transpose(cell.latencies)
        return {"wall_ms": wall.tolist(), "cpu_ms": np.median(cpu), "load": os.getloadavg()[0]}

    with Gate(0) as gate, Server(cell, gate, Path(tempfile.gettempdir())):
        gc.freeze()
        print(json.dumps(gate.link), flush=True)
        while True:
            cell.run(lambda: not select.select([sys.stdin], [], [], 0)[0])
            if not (asked := sys.stdin.readline().strip()):
                return
            print(json.dumps({"pixels": pixels, "episode": episode}[asked]()), flush=True)


@contextmanager
def served(size: tuple[int, int]) -> Iterator[tuple[int, str, Any]]:
    """Its process's id, its link, and a function that asks it something."""
    command = [sys.executable, __file__, "serve", *map(str, size)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as own:

        def ask(what: str) -> Any:
            print(what, file=own.stdin, flush=True)
            return json.loads(own.stdout.readline())

        yield own.pid, json.loads(own.stdout.readline()), ask


def simulation() -> dict[str, Any]:
    rounds = defaultdict(list)
    with served((640, 480)) as (_, link, ask), chromium() as browser:
        for condition in turns():
            with watching(browser, link, condition):
                rounds[condition].append(ask("episode"))
    return compared(rounds)


def memory(minutes: int) -> dict[str, Any]:
    """Each minute, a person at the page shuffles the table, picks, and moves the camera."""
    from manivid3d.bench.latency import memory_of

    samples, endings = defaultdict(list), []
    with (
        served(SMALL) as (server, link, ask),
        chromium() as browser,
        watching(browser, link, "page", {"width": 800, "height": 500}) as page,
    ):
        start, headline = time.monotonic(), page.locator("#headline")
        for minute in range(1, minutes + 1):
            with suppress(AssertionError, Error):  # A pick may be refused, and the run goes on.
                page.get_by_role("tab", name="Simulation").click()
                page.get_by_label("Camera around").fill(str(40 * (minute % 3 - 1)))
                button(page, "Shuffle the table").click()
                page.wait_for_timeout(10_000)
                page.get_by_role("tab", name="Drive").click()
                for pixel in ask("pixels"):
                    click_pixel(page, pixel, SMALL)
                button(page, "Confirm and move").click(timeout=15_000)
            page.wait_for_timeout(1e3 * max(start + 60 * minute - time.monotonic(), 0))
            expect(headline).not_to_have_text("Not connected")
            said = page.locator("#headline, #detail, #prompt, #notice").all_inner_texts()
            endings.append(" | ".join(filter(None, said)))
            samples["at_s"].append(round(time.monotonic() - start))
            samples["server_mib"].append(round(memory_of(server), 1))
            samples["browser_mib"].append(round(sum(memory_of(p.pid) for p in browser_processes())))
            samples["load"].append(round(os.getloadavg()[0], 1))
            print(*(each[-1] for each in (endings, *samples.values())), file=sys.stderr)
    return {"width": SMALL[0], "height": SMALL[1], **samples, "endings": endings}


def publish(name: str, measure: Any) -> None:
    from manivid3d.bench.harness import hardware
    from manivid3d.cli.common import RESULT
    from manivid3d_core.provenance import commit

    content = {"commit": commit(), "hardware": hardware(), **measure()}
    print(json.dumps(content, indent=1))
    RESULT.write_json(ROOT / f"benchmarks/results/view/{name}.json", content)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["graph"]:
            publish("graph", graph)
        case ["simulation"]:
            publish("simulation", simulation)
        case ["memory", minutes]:
            publish(f"memory-{minutes}", lambda: memory(int(minutes)))
        case ["listen", condition]:
            listen(condition)
        case ["serve", width, height]:
            serve(width, height)
        case _:
            sys.exit(__doc__)
