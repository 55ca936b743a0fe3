import pytest
import torch

from manivid3d_core.errors import InputError
from manivid3d_sim.task import find_task
from manivid3d_sim.training import request
from manivid3d_sim.training.request import TrainingRequest


@pytest.fixture
def machine(monkeypatch):
    def has(maniskill, cuda):
        monkeypatch.setattr(request, "find_spec", lambda _: maniskill or None)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)

    return has


@pytest.mark.parametrize(
    ("maniskill", "cuda", "backend"),
    [(True, True, "maniskill"), (True, False, "mujoco"), (False, True, "mujoco")],
)
def test_maniskill_is_the_default_only_with_cuda(machine, maniskill, cuda, backend):
    machine(maniskill, cuda)
    assert request.default_backend()[0] == backend


def test_any_way_of_asking_for_a_backend_beats_the_default(machine, tmp_path):
    machine(maniskill=True, cuda=True)
    (tmp_path / "run.yaml").write_text("backend: mujoco")
    ways = {"backend": "mujoco", "config": f"{tmp_path}/run.yaml", "overrides": "backend=mujoco"}
    for name, value in ways.items():
        settings, why = TrainingRequest.parse({name: value}).resolve()
        assert (settings.backend, why) == ("mujoco", "it was asked for")


def test_a_task_brings_its_own_settings_and_parameters_outrank_them():
    task = find_task("laptop-close")
    settings, _ = TrainingRequest(task=task.name, overrides="align.reach=0.2").resolve()
    assert (settings.algo, settings.control) == (task.settings["algo"], task.control)
    assert settings.align.reach == 0.2


def test_each_run_gets_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = {TrainingRequest().folder() for _ in range(3)}
    assert len(folders) == 3
    assert folders == set((tmp_path / "runs").glob("cube-lift-*"))


@pytest.mark.parametrize(
    ("values", "cause"),
    [({"resume": True}, "needs the run's folder"), ({"backend": "bullet"}, "unknown backend")],
)
def test_a_bad_request_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        TrainingRequest.parse(values).resolve()
