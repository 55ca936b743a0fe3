import csv
import io
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, ttest_ind
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from manivid3d.report import charts
from manivid3d.report.curves import curve_of, read_curves
from manivid3d.report.runs import Row, Run
from manivid3d.report.stats import paired_difference, wilson
from manivid3d.report.table import Table


@pytest.mark.parametrize(("won", "played"), [(0, 10), (7, 20), (100, 100)])
def test_wilson_agrees_with_scipy(won, played):
    expected = binomtest(won, played).proportion_ci(method="wilson")
    assert wilson(won / played, played)[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("lost", "gained"), [(0, 0), (5, 0), (6, 0), (12, 6), (20, 4)])
def test_one_seed_gets_the_verdict_of_mcnemars_exact_test(lost, gained):
    ours, reference = np.ones((2, 1, 100), bool)
    ours[0, :lost], reference[0, 50 : 50 + gained] = False, False
    ours[0, 80:] = reference[0, 80:] = False  # shared failures say nothing
    gap = paired_difference(ours, reference)
    assert gap.low < gap.value == pytest.approx((gained - lost) / 100)
    assert (gap.high < 0) == bool(lost and binomtest(lost, lost + gained).pvalue < 0.05)


def test_with_endless_episodes_the_interval_is_welchs_over_seeds():
    rates = [0.9, 0.6, 0.8], [0.5, 0.55, 0.4, 0.6]
    rng = np.random.default_rng(0)
    ours, reference = (rng.random((len(r), 200_000)) < np.array(r)[:, None] for r in rates)
    expected = ttest_ind(*rates, equal_var=False).confidence_interval()
    assert paired_difference(ours, reference)[1:] == pytest.approx(tuple(expected), abs=0.005)


@pytest.mark.parametrize("seed_spread", [0.0, 0.3, 1.0])
def test_equal_variants_are_seldom_told_apart(seed_spread):
    rng, alarms = np.random.default_rng(1), 0
    for _ in range(400):
        skill = rng.normal(1.5, seed_spread, (2, 3, 1)) + rng.normal(0, 1.5, 100)
        gap = paired_difference(*(rng.random(skill.shape) < expit(skill)))
        alarms += gap.low * gap.high > 0
    assert alarms <= 28  # 5% is 20, give or take 4


def test_no_cell_becomes_a_formula_or_markup():
    texts = ["=1+1", " @SUM(A1)", "-2+3", "+x", "\tx", 'a,"b"\nc']
    table = Table("t", "T", [{"=name": text, "gap": -1.5, "none": None} for text in texts])
    lines = csv.reader(io.StringIO(table.csv().decode("utf-8-sig")), quoting=csv.QUOTE_NONNUMERIC)
    expected = [["'=name", "gap"], *([f"'{t}", -1.5] for t in texts[:-1]), [texts[-1], -1.5]]
    assert list(lines) == expected
    table = Table("t", "T", [{"a|b": "<i>*x*</i>\n[y](http://z) \\|", "n": 1234}])
    assert table.markdown().decode().splitlines() == [
        r"| a\|b | n |",
        "|---|---:|",
        r"| \<i\>\*x\*\</i\> \[y\](http\://z) \\\| | 1,234 |",
    ]


def test_a_chart_keeps_odd_labels_as_text():
    label, one = "_$\\frac$ <b>\x00", np.ones(1)
    svg = charts.lines("t", [charts.Line(label, one, one, one, one)], [label], "x", "y")
    assert "_$\\frac$ <b>" in ElementTree.fromstring(svg).itertext()


def test_curves_are_tensorboards_own_after_a_resume_and_a_crash(tmp_path):
    for sitting, steps in enumerate([range(0, 50, 10), range(25, 60, 10)]):
        folder = str(tmp_path / "tensorboard")
        with SummaryWriter(folder, purge_step=steps[0], filename_suffix=f".{sitting}") as writer:
            for step in steps:
                writer.add_scalar("success", step / 100 * (step != 25), step)
                writer.add_scalar("return", float(step != 25), step)
    last = max((tmp_path / "tensorboard").iterdir())
    last.write_bytes(last.read_bytes()[:-9])
    theirs = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for tag, curve in read_curves(tmp_path).items():
        assert curve.tolist() == [[event.step, event.value] for event in theirs.Scalars(tag)]
    assert read_curves(tmp_path)["return"][:, 0].tolist() == [0, 10, 20, 25, 35, 45]
    tag, line = curve_of(Row("t", "v", [Run("t", "v", "", folder=tmp_path)]))
    assert tag == "success" and line.y == pytest.approx(line.x, abs=1e-4)  # no dip at step 25
