import base64
import io
import json
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image

from manivid3d.cli import main
from manivid3d.cli.common import RESULT
from manivid3d.report import charts, measure, pictures
from manivid3d.report.cost import sizes
from manivid3d_core.bundles import locate
from manivid3d_policy.agent import open_bundle
from manivid3d_sim.evaluation.protocol import Episode, EvalSettings, outcome
from manivid3d_sim.sweep.results import SWEEP
from manivid3d_sim.training.recipe import train_settings

EARLIER = Path(__file__).parent / "released" / "v1" / "earlier"
HOSTILE = '=<script>alert("x")</script>|'


@pytest.fixture
def report(monkeypatch, capsys, tmp_path):
    """Runs the command in a scratch folder; its JSON. Charts take long, and have their own test."""
    monkeypatch.chdir(tmp_path)

    def run(*words, simulate=False):
        flags = ["--json"] + ["--no-simulation"] * (not simulate)
        monkeypatch.setattr(sys, "argv", ["manivid3d", "report", *map(str, words), *flags])
        with pytest.raises(SystemExit) as stop, monkeypatch.context() as patch:
            if not simulate:
                patch.setattr(charts, "lines", lambda *_, **__: b"<svg/>")
            main()
        result = json.loads(capsys.readouterr().out)
        assert stop.value.code == 2 * ("error" in result)
        return result

    return run


def played(failed=(), task="cube-lift", episodes=100, records=None, **settings):
    every = [
        Episode(i, 10.0, i not in failed, 5.0, **{"object_seen": True} | (records or {}).get(i, {}))
        for i in range(episodes)
    ]
    return outcome(task, EvalSettings(episodes=episodes, **settings), every)


def trained(variant, seed, *outcomes, sets=()):
    task = outcomes[0]["task"]
    settings = train_settings({"seed": seed, "algo": "distil"}, overrides=sets, task=task)
    return {
        "task": task,
        "variant": variant,
        "status": "finished",
        "policy": f"runs/{task}-{len(variant)}-{seed}/policy",
        "training_seconds": 10.0 + seed,
        "settings": settings.model_dump(mode="json"),
        "evaluations": dict(enumerate(outcomes)),
    }


def sweep(name, *runs):
    SWEEP.write_json(Path(name, "results.json"), {"groups": [], "runs": runs})
    return name


def wrapped(name, command, output):
    RESULT.write_json(Path(name), {"command": command, "output": RESULT.stamp(output)})
    return name


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text.append(data)


def decoded(uri):
    return base64.b64decode(uri.partition(",")[2])


def test_sweeps_of_one_seed_merge_and_a_run_counts_once(report):
    for seed in range(3):
        own, blind = [f"teacher=/runs/teachers/{seed}"], "losses.invariance=0"
        runs = [
            trained("default", seed, played(range(seed)), sets=own),
            trained(blind, seed, played(range(30 + seed)), sets=[*own, blind]),
            trained("ceiling", seed, played([50]), sets=[*own, "align.pose=true"]),
        ]
        sweep(f"s{seed}", *runs)
    again = json.loads(json.dumps({"groups": [], "runs": runs}).replace('"/runs/', '"runs/'))
    result = report("s0", "s1", "s2", "s1/results.json", wrapped("again.json", "sweep", again))
    full, ablated, ceiling = result["tables"]["success"]
    assert (result["runs"], full["Seeds"]) == (9, 3)
    assert full["paper, %"] == "99.0 ± 1.0 (94.6–99.8)"  # Wilson's for 99 of 100
    figures = [row["The paper, %"] for row in (full, ablated, ceiling)]
    assert figures == ["92.0 (Table I)", "87.2 (Table IV)", None]
    assert (full["Given"], ceiling["Given"]) == ("", "true poses")
    worse, same = result["tables"]["differences"]
    assert worse["Difference, points"] == pytest.approx(-30)
    assert (worse["Verdict"], same["Verdict"]) == ("lower", "within noise")
    turned = report("s0", "--rename", f"{blind}->β = 0", "--reference", blind)["tables"]
    assert [turned["differences"][0][key] for key in ("Against", "Verdict")] == [
        "β = 0",
        "higher, on one seed",
    ]
    assert "two rows" in report("s0", "--rename", "ceiling->default")["error"]


def test_rows_follow_settings_and_not_labels(report):
    old = trained("default", 0, played())
    del old["settings"]["align"]["pose"]  # as an earlier release wrote it
    sources = [
        sweep("old", old),
        sweep("longer", trained("default", 1, played(), sets=["steps=7"])),
        sweep("respelled", trained("views=orbit", 1, played(episodes=20))),
        sweep("a", trained("taught", 0, played(), sets=["teacher=/a"])),
        sweep("b", *(trained("taught", seed, played(), sets=["teacher=/b"]) for seed in (1, 0))),
        wrapped("more.json", "eval --policy=runs/cube-lift-7-0/policy", played(views="orbit")),
    ]
    rows = report(*sources)["tables"]["success"]
    assert [(row["Variant"], row["Seeds"]) for row in rows] == [
        ("default", 2),
        ("default (steps=7)", 1),
        ("taught", 1),
        ("taught (teacher=/b)", 2),
    ]
    assert rows[0]["paper, %"] == "100.0 ± 0.0 (83.9–100.0)"  # the 20 episodes that both played
    assert rows[0]["orbit, %"].endswith("1 of 2 seeds")


@pytest.mark.slow
def test_yaw_and_the_reference_view(report):
    lost = {"reach": {0: 0, 75: 4, 180: 50}, "cube-lift": {0: 2, 75: 4, 180: 10, 30: 9}}
    files = [
        wrapped(f"{task}.{yaw}.json", f"eval {task}", played(range(count), task, yaw=yaw))
        for task in lost
        for yaw, count in lost[task].items()
    ]
    frontal = trained("front", 0, played(range(10)), sets=["views=paper"])
    lateral = trained("side", 0, played(range(8), views="lateral"), sets=["views=lateral"])
    tables = report(*files, sweep("views", frontal, lateral))["tables"]
    _, lift, mean = tables["yaw"]
    assert lift["Range, 0 to 75°"] == pytest.approx(7)
    keys = ["0°", "30°", "75°", "180°", "Range, 0 to 75°", "Episodes an angle"]
    assert [mean[key] for key in keys] == pytest.approx([99, None, 96, 70, 3, 200])
    (pair,) = tables["reference-view"]
    keys = ["Frontal, %", "Lateral, %", "Difference, points", "Verdict"]
    assert [pair[key] for key in keys] == pytest.approx([90, 92, 2, "within noise"])
    assert tables["yaw-sectors"][0]["0 to 30°"] == "90.0 (100)"


def test_failures_are_split_by_the_stated_rule(report):
    records = [
        {"object_seen": False, "refused_frames": 50, "frames": 50},
        {"refused_frames": 10, "frames": 40},
        {"refused_frames": 13},  # an old record: 5 s at 10 Hz
        {"pose_error": 0.011, "frames": 50},
        {"refused_frames": 12},
        {"refused_frames": 9, "frames": 40, "pose_error": 0.009},
    ]
    outcomes = played(range(6), records=dict(enumerate(records))), played(range(99), blind=True)
    (row,) = report(sweep("s", trained("default", 0, *outcomes)))["tables"]["failures"]
    assert [row[key] for key in ("Alignment", "Policy", "Never visible")] == [3, 2, 1]


def test_the_page_is_self_contained_and_its_downloads_are_the_exports(report):
    runs = [trained(HOSTILE + "!" * n, 0, played(), sets=[f"steps={n + 1}"]) for n in range(3)]
    result = report(sweep("s", *runs), "--out", "deep/page.html", "--export", "files")
    page = Page("deep/page.html")
    assert HOSTILE in page.text and "script" not in dict(page.tags)
    links = [a[key] for _, a in page.tags for key in ("src", "srcset", "href") if key in a]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert all(a["alt"] for tag, a in page.tags if tag == "img")
    downloads = {a["download"]: decoded(a["href"]) for _, a in page.tags if "download" in a}
    assert set(downloads) == {f"{name}.{end}" for name in result["tables"] for end in ("csv", "md")}
    assert all(Path("files", name).read_bytes() == data for name, data in downloads.items())
    assert any("No bundle at hand" in line for line in result["missing"])


def test_what_earlier_releases_stored_is_read(report):
    result = report(EARLIER / "sweep", EARLIER / "distil")
    assert result["runs"] == 2 and result["tables"]["runs"][0]["Episodes"] == 1
    assert all(row["Actor parameters"] for row in result["tables"]["cost"])


def test_bad_input_is_refused_and_nothing_is_written(report):
    Path("empty").mkdir()
    Path("list.json").write_text("[]")
    Path("cut.json").write_text("{")
    Path("later.json").write_text(json.dumps(RESULT.stamp({}) | {"version": 2}))
    wrapped("wrong.json", "eval", played([1]) | {"successes": 3})
    wrapped("bench.json", "bench", {})
    for words, fault in {
        "absent": "neither a file",
        "empty": "neither a folder",
        "list.json": "not a ManiVID-3D result",
        "cut.json": "not valid JSON",
        "later.json": "later release",
        "wrong.json": "failures",
        "bench.json": "no source holds",
        "reach --reference shiped": "did you mean 'shipped'",
        "reach --rename shipped": "OLD->NEW",
        "reach --out cut.json": "must end in .html",
        "reach --export cut.json/tables": "not a writable folder",
    }.items():
        assert fault in report(*words.split())["error"]
    assert not Path("report.html").exists()


def test_flops_are_those_of_the_layers_that_run():
    bundle = open_bundle(locate("reach"))
    points, body = bundle.settings.align.points, 11
    per_point, once = 6 * 32 + 32 * 32 + 32 * 64, 64 * 64 + (64 + body) * 128 + 128 * 128 + 128 * 10
    assert sizes(bundle)["Actor MFLOPs"] == pytest.approx(2e-6 * (points * per_point + once))


@pytest.mark.slow
def test_a_bundle_is_evaluated_drawn_and_replayed(report, monkeypatch):
    """Its arm may hardly move, so it must fail. A damaged bundle beside it costs only itself."""
    for name, task in (("slow", "reach"), ("damaged", "cube-lift")):
        shutil.copytree(locate(task), name)
    Path("damaged/actor.safetensors").write_bytes(b"")
    manifest = json.loads(Path("slow/bundle.json").read_text())
    manifest["settings"]["control"] |= {"step": 0.001, "rate": 2}
    Path("slow/bundle.json").write_text(json.dumps(manifest))
    monkeypatch.setattr(measure, "STRIPS", 1)
    monkeypatch.setattr(measure, "ANIMATIONS", 1)
    monkeypatch.setattr(pictures, "SCENES", {"clean": "Clear"})
    monkeypatch.setattr(pictures, "_FRAMES", 2)
    scores = {"invariant": {"yaw": {"r2": 0.25, "median_degrees": 40.0}}}
    probe = {"task": "reach", "policy": "moved", "views": "orbit", "episodes": 5, "seed": 0}
    probe |= {"frames": 10, "frames_probed": 9, "probes": scores}
    wrapped("probe.json", "probe", probe | {"provenance": manifest["provenance"]})
    result = report("damaged", "slow", "probe.json", "--episodes", 1, simulate=True)
    tables, page = result["tables"], Page("report.html")
    assert [row["Successes"] for row in tables["runs"]] == [0, 0]
    assert [row["Policy"] for row in tables["failures"]] == [1, 1]
    assert [(row["Yaw, R²"], row["Frames used, %"]) for row in tables["probes"]] == [("0.25", 90)]
    assert tables["cost"][1]["Whole step, ms"] > tables["cost"][1]["Actor, ms"]
    assert any("damaged" in line for line in result["missing"])
    images = {a["alt"].split()[0]: decoded(a["src"]) for tag, a in page.tags if tag == "img"}
    assert Image.open(io.BytesIO(images["Animation"])).n_frames == 2
    assert b"View-dependent head" in images["t-SNE"]
    (caption,) = [text for text in page.text if text.startswith("Clear, from")]
    assert float(caption.split("off by ")[1].split()[0]) < 5  # millimetres
