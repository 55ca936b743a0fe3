"""Why episodes failed, as far as their records tell."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from manivid3d.report.records import Failure, Outcome
from manivid3d.report.runs import Row, Run, unique
from manivid3d.report.success import heading
from manivid3d.report.table import Cell, Table

CAUSES = ("Alignment", "Policy", "Never visible")
REFUSED_SHARE = 0.25
POSE_ERROR = 0.01  # metres
RULE = (
    "A failure is Never visible if no frame showed an object. Otherwise it is Alignment's if at "
    f"least {REFUSED_SHARE:.0%} of its frames were refused, or if the accepted poses misplaced the "
    f"tool by more than {1e3 * POSE_ERROR:g} mm on average. The rest are the Policy's. The rule "
    "sorts by symptom: it does not prove that a true pose would have saved the episode."
)


class Case(NamedTuple):
    row: Row
    run: Run
    outcome: Outcome
    failure: Failure

    @property
    def frames(self) -> int:
        """The episode's frames: estimated from its seconds if the result does not count them."""
        rate = self.row.recipe.get("control.rate")
        rate = rate if isinstance(rate, int | float) and 0 < rate <= 50 else 10
        return self.failure.frames or max(round(min(self.failure.seconds, 1e6) * rate), 1)

    @property
    def cause(self) -> str:
        failure = self.failure
        if not failure.object_seen:
            return "Never visible"
        refused = failure.refused_frames >= REFUSED_SHARE * self.frames
        return "Alignment" if refused or (failure.pose_error or 0) > POSE_ERROR else "Policy"


def _cases(row: Row, runs: Sequence[Run]) -> Iterator[Case]:
    """The failed episodes, except those of blind evaluations, which are meant to fail."""
    for run in runs:
        for outcome in (each for each in run.outcomes.values() if not each.blind):
            yield from (Case(row, run, outcome, failure) for failure in outcome.failures)


def failure_table(rows: Sequence[Row]) -> Table:
    lines, old = list[dict[str, Cell]](), False
    for row in rows:
        played, causes = Counter[str](), Counter[tuple[str, str]]()
        for outcome in (o for run in row.runs for o in run.outcomes.values() if not o.blind):
            played[_family(outcome)] += outcome.episodes
        for case in _cases(row, row.runs):
            causes[_family(case.outcome), case.cause] += 1
            old = old or not case.failure.frames
        for family, episodes in played.items():
            counts = {cause: causes[family, cause] for cause in CAUSES}
            line = {**heading(row), "Evaluation": family, "Episodes": episodes}
            lines.append({**line, "Failures": sum(counts.values()), **counts})
    notes = [RULE, "Counts are summed over seeds. Blind evaluations are left out."]
    notes += [
        "Some results hold no pose error, so only refusals count against alignment there."
    ] * old
    if any(row.recipe.get("align.pose") == "camera" for row in rows):
        notes.append(
            "A variant with align.pose=camera aligns nothing, so alignment never fails it."
        )
    return Table("failures", "Failures by cause", lines, notes)


def _family(outcome: Outcome) -> str:
    return str(outcome.condition._replace(yaw=None)) + ", set yaws" * (outcome.yaw is not None)


def examples(rows: Sequence[Row]) -> list[Case]:
    """Failures to animate, ordered so that the first few cover different causes and rows."""

    def in_turn(groups: Sequence[list[Case]]) -> list[Case]:
        return [case for case in chain(*zip_longest(*groups)) if case]

    cases = in_turn([list(_cases(row, [row.with_bundle])) for row in rows if row.with_bundle])
    causes = sorted(unique(case.cause for case in cases), key=CAUSES.index)
    return in_turn([[case for case in cases if case.cause == cause] for cause in causes])
