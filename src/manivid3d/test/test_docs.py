"""The reference is current, and every link to the docs leads somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SOURCES = ("src/**/*.py", "tools/*.py", "benchmarks/**/*.py", "config/*", "docker/*", "*.toml")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(folder, link, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https://)([^)\s]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page.parent, link, page)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / path for path in re.findall(r"\]\(([^)#]+\.md)\)", prose(PAGES[0]))}
    assert listed == set(PAGES[1:])


def test_pages_that_the_source_names_exist():
    files = [path for pattern in SOURCES for path in ROOT.glob(pattern) if path.suffix != ".whl"]
    text = "\n".join(path.read_text(encoding="utf-8") for path in files)
    named = set(re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", text))
    assert named
    assert [link for link in named if not leads_somewhere(ROOT, link)] == []


def test_the_reference_is_current(ros):
    pages = runpy.run_path(str(ROOT / "tools/write_reference.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make docs`"
