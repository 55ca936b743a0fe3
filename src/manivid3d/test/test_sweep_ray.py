"""Sweeps on real Ray: one of our own, and a cluster on loopback that loses a node."""

import ipaddress
import json
import re
import secrets
import socket
import tempfile
import time
from contextlib import suppress
from functools import partial

import pytest
from typer.testing import CliRunner

from manivid3d.cli import app
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_sim.evaluation.protocol import EvalSettings, evaluate
from manivid3d_sim.sweep import cluster, schedule
from manivid3d_sim.sweep.folder import STARTS, RunFolder, claim
from manivid3d_sim.sweep.index import INDEX, INDEX_FILE
from manivid3d_sim.sweep.plan import make_plan
from manivid3d_sim.sweep.results import SWEEP
from manivid3d_sim.sweep.schedule import Sweep
from manivid3d_sim.training.run import stored_step

psutil = pytest.importorskip("psutil")
PATIENCE = 600
"""Seconds before a wait counts as a hang."""


@pytest.fixture(scope="module", autouse=True)
def _own_ray():
    """Keep clear of the user's Ray: its token, its logs and its record of the latest cluster."""
    # Not under `tmp_path`, which is too long for a socket's name.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_gcs_server_port_wait_time_s", str(PATIENCE))
        patch.setenv("RAY_worker_register_timeout_seconds", str(PATIENCE))
        patch.setenv("RAY_agent_register_timeout_ms", str(1000 * PATIENCE))
        try:
            services = cluster.import_ray()._private.services
        except MissingDependencyError as error:
            pytest.skip(str(error))
        patch.setattr(services, "get_node", partial(patiently, services.get_node))
        yield


def patiently(get_node, *arguments):
    """Ray gives a node a fixed 30 s to start, which a busy machine can exceed."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(RuntimeError):
            return get_node(*arguments)
        time.sleep(0.1)
    return get_node(*arguments)


def assert_offline():
    """Of Ray's processes, none is the one that reports usage, and every socket is on loopback."""
    commands, addresses = [], []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            commands += process.cmdline()[:3]
            addresses += [a.ip for c in process.net_connections() for a in (c.laddr, c.raddr) if a]
    assert any(command.endswith("raylet") for command in commands)
    assert not any(command.endswith("dashboard.py") for command in commands)
    parsed = [ipaddress.ip_address(address.removeprefix("::ffff:")) for address in addresses]
    assert parsed
    assert [address for address in parsed if not address.is_loopback] == []


@pytest.mark.slow
def test_a_local_sweep_reports_a_failed_run_and_keeps_the_other(tmp_path, monkeypatch):
    plan = make_plan(["cube-lift"], "0,1", overrides=["steps=40", "worlds=4", "scene=clean"])
    good, bad = (RunFolder.of(tmp_path, run).policy for run in plan.runs)
    with claim(tmp_path):
        bad.mkdir(parents=True)
        (bad / "checkpoint.safetensors").write_bytes(b"damaged")
    collect, refusals = cluster.Cluster.collect, []

    def watched(self):
        if ended := collect(self):
            assert_offline()
        if ended and not self.running and not refusals:  # The idle worker saves starting another.
            unmounted = self._ticket | {"out": str(tmp_path / "unmounted")}
            with pytest.raises(InputError) as refusal:
                cluster.Cluster(self._ray, unmounted).check_machines()
            refusals.append(str(refusal.value))
        return ended

    monkeypatch.setattr(cluster, "cores", lambda: 1)
    monkeypatch.setattr(cluster.Cluster, "collect", watched)
    command = ["sweep", "cube-lift", "--out", str(tmp_path), "--episodes", "2"]
    command += ["--set", "steps=40", "--set", "worlds=4", "--set", "scene=clean"]
    ran = CliRunner().invoke(app, [*command, "--seeds", "0,1"], catch_exceptions=False)
    assert ran.exit_code == 1
    assert re.search(r"does not share .* mounts at the same path", refusals[0])
    assert "(1 of 2)" in ran.stdout
    assert "failed: cube-lift, default, seed 1: cannot read" in ran.stdout
    finished, failed = SWEEP.read_json(tmp_path / "results.json")["runs"]
    assert (finished["status"], failed["status"]) == ("finished", "failed")
    assert len(INDEX.read_json(tmp_path / INDEX_FILE)["runs"]) == 2
    whole = evaluate("cube-lift", good, EvalSettings(episodes=2))
    assert finished["evaluations"] == {"default": whole}

    monkeypatch.setattr(schedule, "connect", None)  # with nothing to do, Ray is not started
    again = CliRunner().invoke(app, [*command, "--seeds", "0", "--json"], catch_exceptions=False)
    assert again.exit_code == 0
    assert json.loads(again.stdout)["runs"] == [finished]


@pytest.fixture(scope="module")
def two_nodes():
    """A head and a worker node, with one core each."""
    with cluster.offline():
        from ray.cluster_utils import Cluster

        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(num_cpus=1, **cluster.LOCAL_NODE)
            yield nodes
        finally:
            nodes.shutdown()


@pytest.mark.slow
def test_a_job_that_fits_no_machine_is_refused(two_nodes, tmp_path):
    with pytest.raises(InputError, match="no machine has the 2 cores"):
        Sweep(make_plan(["cube-lift"]), tmp_path, cores=2).run(two_nodes.address)


def test_an_address_where_nothing_listens_is_refused(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Ray cluster answers"):
            Sweep(make_plan(["cube-lift"]), tmp_path).run(f"127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.slow
def test_a_run_on_a_killed_node_goes_on_from_its_checkpoint(two_nodes, tmp_path):
    overrides = ["steps=240", "worlds=4", "warmup_steps=40", "checkpoint_seconds=0", "scene=clean"]
    plan = make_plan(["cube-lift"], "0,1", episodes=2, overrides=overrides)
    (node,) = two_nodes.worker_nodes
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    lost = {}
    folders = [RunFolder.of(tmp_path, run) for run in plan.runs]

    def seed_under_way_on_the_node():
        pids = [process.pid for process in raylet.children(recursive=True)]
        for seed, folder in enumerate(folders):
            with suppress(InputError):  # it has yet to start
                pid = STARTS.read_json(folder.path / "starts.json")["pid"]
                if pid in pids and stored_step(folder.policy):
                    return seed
        assert not all(folder.manifest_file.exists() for folder in folders), "the node got no run"
        return None

    def kill_the_node_mid_run(_):
        if lost:
            return
        deadline = time.monotonic() + PATIENCE
        while (seed := seed_under_way_on_the_node()) is None:
            assert time.monotonic() < deadline, "no run started on the worker node"
            time.sleep(0.1)
        for process in [*raylet.children(recursive=True), raylet]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        two_nodes.remove_node(node, allow_graceful=False)
        lost[seed] = stored_step(folders[seed].policy)

    results = Sweep(plan, tmp_path).run(two_nodes.address, kill_the_node_mid_run)
    ((seed, step),) = lost.items()
    assert 0 < step < 240
    assert results["complete"]
    assert results["runs"][seed]["started_at_steps"] == [0, step]
    assert results["runs"][1 - seed]["started_at_steps"] == [0]
    assert results["groups"][0]["success_rate"]["default"]["count"] == 2
