"""The installed trainer as a process."""

import signal

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from manivid3d_msgs.msg import TrainingProgress
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from manivid3d_core.bundles import Manifest
from manivid3d_sim.nodes.trainer import PROGRESS

TINY = ["worlds=2", "warmup_steps=16", "batch_size=8", "replay_size=1000", "threads=1"]
TINY += ["scene=clean"]


def test_it_trains_into_a_fresh_folder_and_exits(start_node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainer = start_node("manivid3d_sim", "trainer", steps=32, seed=3, overrides=TINY)
    assert trainer.wait() == 0
    (folder,) = (tmp_path / "runs").iterdir()
    manifest = Manifest.read(folder)
    assert (manifest.task, manifest.provenance["settings"]["seed"]) == ("cube-lift", 3)
    assert f"the back end is {manifest.provenance['settings']['backend']}, because" in trainer.log


def test_it_starts_cancels_resumes_and_checkpoints_on_ctrl_c(start_node, probe, tmp_path):
    out = tmp_path / "run"
    trainer = start_node("manivid3d_sim", "trainer", autostart=False, overrides=TINY)
    reports = probe.record(TrainingProgress, "trainer/progress", PROGRESS)
    kinds = {"start": Trigger, "cancel": Trigger, "set_parameters": SetParameters}
    clients = {name: probe.node.create_client(k, f"trainer/{name}") for name, k in kinds.items()}

    def call(name, **fields):
        probe.until(clients[name].service_is_ready)
        return probe.until(clients[name].call_async(kinds[name].Request(**fields)).result)

    def start(**values):
        given = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        assert all(r.successful for r in call("set_parameters", parameters=given).results)
        reports.clear()
        # A run's last report comes just before its end.
        return probe.until(lambda: "under way" not in (reply := call("start")).message and reply)

    def report(state, after=-1):
        found = (r for r in reports if r.state == state and r.step > after)
        return next(found, None)

    assert not call("cancel").success
    assert "did you mean 'sac'" in start(algo="sacc").message
    assert start(algo="sac", out=str(out), steps=10**9).message == str(out)
    running = probe.until(lambda: report(TrainingProgress.RUNNING, 0))
    assert (running.task, running.total_steps) == ("cube-lift", 10**9)
    assert not call("start").success
    assert call("cancel").success
    cancelled = probe.until(lambda: report(TrainingProgress.CANCELLED))

    assert start().success
    assert "not empty" in probe.until(lambda: report(TrainingProgress.FAILED)).message
    assert start(resume=True, steps=cancelled.step + 2).success
    finished = probe.until(lambda: report(TrainingProgress.FINISHED))
    assert (finished.step, finished.message) == (cancelled.step + 2, str(out))

    checkpoint = (out / "checkpoint.safetensors").read_bytes()
    assert start(steps=10**9).success
    assert probe.until(lambda: report(TrainingProgress.RUNNING, 0)).step > finished.step
    trainer.process.send_signal(signal.SIGINT)
    probe.until(lambda: report(TrainingProgress.CANCELLED))
    assert trainer.wait() == 0
    assert (out / "checkpoint.safetensors").read_bytes() != checkpoint
    assert "Traceback" not in trainer.log


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"stpes": 1}, "did you mean 'steps'"), ({"device": "abacus"}, "device 'abacus'")],
)
def test_a_bad_parameter_gets_a_message_and_status_2(start_node, tmp_path, parameters, cause):
    trainer = start_node("manivid3d_sim", "trainer", out=tmp_path / "run", **parameters)
    assert trainer.wait() == 2
    assert cause in trainer.log.splitlines()[-1]
    assert "Traceback" not in trainer.log
