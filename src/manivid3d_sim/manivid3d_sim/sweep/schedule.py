"""Runs a plan: each run's training, then its evaluation shards, less what is already done."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manivid3d_core.errors import InputError
from manivid3d_sim.evaluation.protocol import batches
from manivid3d_sim.sweep.cluster import Cluster, Needs, check_address, connect, import_ray
from manivid3d_sim.sweep.folder import RunFolder, await_file, claim, read_shard
from manivid3d_sim.sweep.index import record
from manivid3d_sim.sweep.plan import Plan, PlannedRun
from manivid3d_sim.sweep.results import RESULTS_FILE, SWEEP, gather


@dataclass(frozen=True)
class Job:
    run: PlannedRun
    needs: Needs
    product: Path
    """The file that the job writes last."""
    arguments: dict[str, Any]
    """Plain data, for `worker.work`."""

    @property
    def trains(self) -> bool:
        return bool(self.arguments["kind"] == "train")


@dataclass(frozen=True)
class Sweep:
    plan: Plan
    out: Path
    """Absolute, and the same on every machine."""
    cores: int = 1
    """Cores for each job."""
    gpus: float = 1
    """The share of a GPU for each run that trains on CUDA."""

    def next_jobs(self, run: PlannedRun) -> list[Job]:
        """What can start now: the training, or else the shards that are missing."""
        folder = RunFolder.of(self.out, run)
        if folder.manifest(run) is None:
            needs = Needs(self.cores, self.gpus if run.settings.device == "cuda" else 0)
            job: dict[str, Any] = {"kind": "train", "run": str(folder.path), "task": run.task}
            job |= {"settings": run.settings.model_dump(mode="json"), "command": list(sys.argv)}
            return [Job(run, needs, folder.manifest_file, job)]
        # Keyed by file, since evaluations that differ only in length share their shards.
        missing = {
            path: {"settings": e.settings.model_dump(mode="json"), "first": b.start, "stop": b.stop}
            for e in self.plan.evaluations_of(run)
            for b, path in folder.shards(e).items()
            if read_shard(path) is None
        }
        common = {"kind": "evaluate", "run": str(folder.path)}
        return [
            Job(run, Needs(self.cores), path, {**common, **job, "shard": str(path)})
            for path, job in missing.items()
        ]

    def run(
        self,
        address: str | None = None,
        on_jobs: Callable[[int], object] = lambda _: None,
        on_notice: Callable[[str], object] = lambda _: None,
    ) -> dict[str, Any]:
        """Run what is left, then store and return the results. `on_jobs` gets the jobs left."""
        import_ray()
        if address:
            check_address(address)
        errors: dict[str, str] = {}
        with claim(self.out) as ticket:
            record(self.plan, self.out)
            jobs = [job for run in self.plan.runs for job in self.next_jobs(run)]
            if jobs:
                with connect(address, ticket) as cluster:
                    self._check(cluster, jobs, shared=bool(address))
                    # An earlier plan's results must not be mistaken for this plan's.
                    self._store(errors)
                    try:
                        self._drive(cluster, jobs, errors, on_jobs, on_notice)
                    except BaseException:
                        self._store(errors)
                        raise
            return self._store(errors)

    def _check(self, cluster: Cluster, jobs: list[Job], shared: bool) -> None:
        for needs in {job.needs for job in jobs}:
            if not cluster.has_room(needs):
                raise InputError(
                    f"no machine has the {needs.cores} cores and {needs.gpus:g} GPUs that a job "
                    "needs; see --cores, --gpus and the setting `device`"
                )
        if shared:
            cluster.check_machines()

    def _drive(
        self,
        cluster: Cluster,
        jobs: list[Job],
        errors: dict[str, str],
        on_jobs: Callable[[int], object],
        on_notice: Callable[[str], object],
    ) -> None:
        shards = {
            run.name: sum(len(batches(e.settings)) for e in self.plan.evaluations_of(run))
            for run in self.plan.runs
        }
        stalled = False
        while jobs or cluster.running:
            for job in jobs:
                cluster.submit(job, job.needs, **job.arguments)
            running = list(cluster.running.values())
            on_jobs(sum(1 + shards[job.run.name] * job.trains for job in running))
            room = all(map(cluster.has_room, {job.needs for job in running}))
            if not (room or stalled):
                on_notice("No machine that fits the jobs is left; waiting for one to join.")
            stalled, jobs = not room, []
            for job, fault in cluster.collect():
                fault = fault or await_file(job.product)
                if job.trains and not fault:
                    jobs += self.next_jobs(job.run)
                    on_notice(f"Trained {job.run}")
                elif fault and job.run.name not in errors:
                    errors[job.run.name] = fault
                    on_notice(f"Failed {job.run}: {fault}")
        on_jobs(0)

    def _store(self, errors: dict[str, str]) -> dict[str, Any]:
        results = gather(self.plan, self.out, errors)
        SWEEP.write_json(self.out / RESULTS_FILE, results)
        return results
