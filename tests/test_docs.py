"""The examples in the docs and docstrings run, and the reference is complete.

Blocks marked `console` take too long to run.
"""

import doctest
import gzip
import importlib
import re
import subprocess
import sys
from pathlib import Path

import manual
import pandas as pd
import pytest
from helpers import ROOT, free_port, json_of, mixed_table, write_table

from srmtds_parallel import Model
from srmtds_parallel.service.web.routes import POSTS

README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Deployment needs servers, and has tests of its own.
GUIDES = [page for page in PAGES if page.parent.name == "guides" and page.stem != "deployment"]
OTHERS = [page for page in PAGES if page.parent.name != "guides"]


def blocks(page, language):
    return manual.blocks(page.read_text(), language)


def each_of(pages, language=None):
    pages = [page for page in pages if not language or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def run_shell(page):
    for name in ("run.py", "configs"):
        Path(name).symlink_to(ROOT / name)
    script = re.sub(r"\b8000\b", str(free_port()), "".join(blocks(page, "sh")))
    return manual.run_script(script)


@each_of(OTHERS, "python")
def test_python_examples(page):
    write_table("data.csv", mixed_table(2000))
    for block in blocks(page, "python"):
        exec(block, {})


@pytest.mark.slow
@each_of(OTHERS, "sh")
def test_shell_examples(page):
    write_table("data.csv", mixed_table(2000))
    printed = run_shell(page)
    if page == README:
        manual.assert_printed(
            re.sub(r"[\d.]+ s|[\d,]+ rows/s", "...", blocks(page, "text")[0]), printed
        )


@pytest.mark.slow
@each_of(GUIDES)
def test_a_guide_runs_and_prints_what_it_shows(page, request):
    if page.stem == "table":
        packed = request.getfixturevalue("data") / "uci/bank-additional-full.csv.gz"
        Path(packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    manual.assert_printed("".join(blocks(page, "text")), run_shell(page))
    for block in blocks(page, "python"):
        exec(block, {})
    if page.stem == "table":
        assert "leans most on &#39;duration" in Path("first.html").read_text()
        scored, outcomes = pd.read_csv("scored.csv"), pd.read_csv("new.csv", sep=";")["y"] == "yes"
        assert outcomes[scored["prediction"] == "yes"].mean() > 3 * outcomes.mean()


def test_the_page_of_flags_is_what_their_declarations_give():
    """In a process of its own, since other tests register learners and tasks."""
    subprocess.run([sys.executable, ROOT / "tests/flag_reference.py", "new.md"], check=True)
    kept = (ROOT / "docs/reference/commands.md").read_text()
    assert kept == Path("new.md").read_text(), "run `make reference`"


def lacking(names, page):
    named = set(
        re.findall(r"[\w/]+", " ".join(re.findall(r"`[^`\n]+`", (ROOT / page).read_text())))
    )
    return set(names) - named


def test_the_reference_has_every_key_of_a_report_every_route_and_all_of_model():
    json_of("gen:sea,rows=500", "--save", "m")
    for report in (
        json_of("gen:sea,rows=500", "--prequential"),
        json_of("evaluate", "m", "gen:sea,rows=50"),
    ):
        assert not lacking([*report, *report["metrics"]], "docs/reference/reports.md")
    assert not lacking([name for name in vars(Model) if name[0] != "_"], "docs/reference/python.md")
    source = (ROOT / "srmtds_parallel/service/web/app.py").read_text()
    routes = [*POSTS, *re.findall(r'@app.get\("([^"]+)"', source)]
    assert not lacking(routes, "docs/reference/service.md")


def test_the_readme_is_short():
    assert len(README.read_text().split()) < 1000


@pytest.mark.parametrize("name", ["", ".model.api", ".sklearn", ".river"])
def test_docstring_examples(name):
    result = doctest.testmod(importlib.import_module("srmtds_parallel" + name))
    assert result.attempted > 0 == result.failed


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@each_of(PAGES)
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_manuals_first_page_leads_to_every_other():
    linked = set(re.findall(r"\]\(([^)#]+)", (ROOT / "docs/README.md").read_text()))
    pages = {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md")}
    assert pages - linked == {"README.md"}
