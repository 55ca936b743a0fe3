"""What a report measures itself, by running the bundles that it can find."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product

from manivid3d.report import cost, pictures
from manivid3d.report.failures import examples
from manivid3d.report.page import Picture
from manivid3d.report.records import Outcome, Probe
from manivid3d.report.runs import Row, Run, unique
from manivid3d.report.table import Cell
from manivid3d_core.errors import InputError, ManividError
from manivid3d_policy.agent import open_policy
from manivid3d_policy.bundle import AnyBundle, Bundle
from manivid3d_sim.evaluation.embeddings import has_heads
from manivid3d_sim.evaluation.probe import probe
from manivid3d_sim.evaluation.protocol import EvalSettings, evaluate
from manivid3d_sim.sweep.plan import MAX_EPISODES

VIEWS = ("paper", "orbit")
PROBED_EPISODES = 30
ANIMATIONS = 4
STRIPS = 2  # alignment strips for each scene
_TRIES = 2  # failures tried for each animation, as a stored failure may no longer fail

Tell = Callable[[str], object]
"""A callback that is told each step of the work before it starts."""


@dataclass
class Measured:
    """Costs and maps are keyed by `str(row)`, and faults by the section that they leave empty."""

    costs: dict[str, dict[str, Cell]] = field(default_factory=dict)
    maps: dict[str, Picture] = field(default_factory=dict)
    aligned: str = ""
    """The row whose alignment the strips show."""
    strips: list[Picture] = field(default_factory=list)
    replays: list[Picture] = field(default_factory=list)
    faults: dict[str, list[str]] = field(default_factory=dict)

    @contextmanager
    def attempt(self, section: str, what: str, tell: Tell = lambda _: None) -> Iterator[None]:
        """Note a failure and go on, so that one damaged bundle does not stop the whole report."""
        tell(what)
        try:
            yield
        except ManividError as error:
            self.faults.setdefault(section, []).append(f"No {what}: {error}.")


def measure(rows: Sequence[Row], episodes: int, simulated: int, tell: Tell) -> Measured:
    """Measure the rows. Runs without an evaluation or a probe get one, unless `simulated` is 0."""
    found, chosen = Measured(), list[tuple[Row, Run, AnyBundle]]()
    bare = [(row, run) for row in rows for run in row.runs if run.folder and not run.outcomes]
    if simulated and (total := len(bare) * len(VIEWS) * episodes) > MAX_EPISODES:
        raise InputError(f"that is {total:,} episodes, and a report plays {MAX_EPISODES:,} at most")
    for row, run in bare if simulated else ():
        own = [row.recipe.get("views", "reference")] * ("image.size" in row.recipe)
        for views in unique([*own, *VIEWS]):
            with found.attempt("success", f"{views} evaluation of {row}, seed {run.seed}", tell):
                settings = EvalSettings(views=views, episodes=episodes)
                outcome = Outcome.parse(evaluate(run.task, run.folder, settings))
                run.outcomes[outcome.condition] = outcome
    for row in rows:
        if (first := row.with_bundle) and first.folder:
            with found.attempt("cost", f"parameters or simulation of {row}"):
                found.costs[str(row)] = cost.sizes(bundle := open_policy(first.folder))
                chosen += [(row, first, bundle)] * (len(chosen) < simulated)
    for row, run, bundle in chosen:
        with found.attempt("cost", f"latency of {row}", tell):
            found.costs[str(row)] |= cost.latencies(bundle)
        if not (isinstance(bundle, Bundle) and has_heads(bundle)):
            found.faults.setdefault("heads", []).append(f"{row} has no pair of heads to show.")
            continue
        with found.attempt("heads", f"t-SNE of {row}", tell):
            found.maps[str(row)] = pictures.embedding_map(bundle, str(row))
        if run.folder and not any(each.probes for each in row.runs):
            with found.attempt("heads", f"probe of {row}", tell):
                result = Probe.parse(probe(run.folder, episodes=PROBED_EPISODES))
                run.probes[result.views, result.seed] = result
    clouds = [(row, bundle) for row, _, bundle in chosen if isinstance(bundle, Bundle)]
    for row, bundle in [c for c in clouds if c[1].settings.align.pose == "viewnet"][:1]:
        found.aligned = str(row)
        with found.attempt("alignment", f"pictures of the alignment of {row}", tell):
            for scene, index in product(pictures.SCENES, range(STRIPS)):
                found.strips.append(pictures.alignment_strip(bundle, scene, index))
    # The painter shows an alignment, so a variant that has none is not replayed.
    bundles = {str(r): bundle for r, bundle in clouds if bundle.settings.align.pose != "camera"}
    for case in examples([row for row in rows if str(row) in bundles])[: _TRIES * ANIMATIONS]:
        if len(found.replays) < ANIMATIONS:
            what = f"replay of episode {case.failure.index} of {case.row}"
            with found.attempt("failures", what, tell):
                found.replays.append(pictures.animate_failure(bundles[str(case.row)], case))
    return found
