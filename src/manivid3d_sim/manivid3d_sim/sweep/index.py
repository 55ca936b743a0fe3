"""What a folder's runs and evaluations were named after, so that later releases find them.

A release that adds a setting would give the same work another digest.
"""

import itertools
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from manivid3d_core.errors import InputError
from manivid3d_core.migrations import has_clutter, training_from_1
from manivid3d_core.settings import Settings
from manivid3d_core.storage import Format
from manivid3d_sim.sweep.plan import PHYSICAL, Evaluation, Identity, Plan, PlannedRun, digest


def _from_1(index: dict[str, Any]) -> None:
    for identity in (*index["runs"], *index["evaluations"]):
        identity["digest"] = digest(identity["settings"], identity["inputs"])
    for run in index["runs"]:
        training_from_1(run["settings"])


INDEX = Format("sweep-index", [_from_1])
INDEX_FILE = "sweep-index.json"

P = TypeVar("P", PlannedRun, Evaluation)


class _Index(Settings):
    runs: list[Identity]
    evaluations: list[Identity]


def recognise(plan: Plan, out: Path) -> Plan:
    """`plan`, under the names that `out` already has for the same work."""
    index = _read(out)
    stored = *index.runs, *index.evaluations
    if any(has_clutter(one.settings.get("scene")) and PHYSICAL not in one.inputs for one in stored):
        logging.getLogger(__name__).warning(
            "%s holds work from an earlier release, whose clutter had no physics and was easier. "
            "It is kept, but runs and evaluations among clutter are done anew.",
            out,
        )
    return Plan(_renamed(plan.runs, index.runs), _renamed(plan.evaluations, index.evaluations))


def record(plan: Plan, out: Path) -> None:
    """Add what is new in `plan` to the index of a folder that is claimed."""
    index = _read(out)
    runs, evaluations = _joined(plan.runs, index.runs), _joined(plan.evaluations, index.evaluations)
    INDEX.write_json(out / INDEX_FILE, _Index(runs=runs, evaluations=evaluations).model_dump())


def _read(out: Path) -> _Index:
    path = out / INDEX_FILE
    if not os.path.exists(path):  # noqa: PTH110 (Path's own raises if `out` is unreadable)
        return _Index(runs=[], evaluations=[])
    return _Index.parse(INDEX.read_json(path), str(path))


def _renamed(planned: Sequence[P], stored: Sequence[Identity]) -> list[P]:
    known: dict[str, Identity] = {}
    for kind, old in itertools.product({type(each.settings) for each in planned}, stored):
        with suppress(InputError):  # The settings may be another learner's, or a later release's.
            known.setdefault(Identity.of(kind.parse(old.settings), old.inputs).digest, old)
    return [replace(p, identity=known.get(p.identity.digest, p.identity)) for p in planned]


def _joined(planned: Sequence[P], stored: Sequence[Identity]) -> list[Identity]:
    identities = [*stored, *(each.identity for each in planned)]
    return list({identity.digest: identity for identity in identities}.values())
