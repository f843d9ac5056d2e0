"""The examples in the docs and docstrings run. Blocks marked `console` take too long to."""

import doctest
import gzip
import importlib
import io
import re
from pathlib import Path

import manual
import pandas as pd
import pytest
from helpers import ROOT, free_port, json_of, mixed_table, write_table

from srmtds_parallel import Model

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return manual.blocks(page.read_text(), language)


# The deployment page needs servers, and has tests of its own.
WITH_SCRIPTS = [page for page in PAGES if blocks(page, "sh") and page.name != "deployment.md"]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page):
    write_table("data.csv", mixed_table(2000))
    for block in blocks(page, "python"):
        exec(block, {})


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_SCRIPTS, ids=lambda p: p.name)
def test_shell_examples(page, request):
    if page.name == "tutorial.md":
        packed = request.getfixturevalue("data") / "uci/bank-additional-full.csv.gz"
        Path(packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    write_table("data.csv", mixed_table(2000))
    for name in ("run.py", "configs"):
        Path(name).symlink_to(ROOT / name)
    script = "".join(blocks(page, "sh"))
    printed = manual.run_script(
        script.replace("8000", str(free_port())) if page.name == "service.md" else script
    )
    if page.name == "service.md":
        manual.assert_printed(blocks(page, "text")[0], printed)
        assert Model.load("model.srmtds").rows_learned == 41
    if page.name == "tutorial.md":
        check_tutorial(page, printed)


def check_tutorial(page, printed):
    """It prints the page's figures, and its list is ranked, thresholded and worth having."""
    *reports, head = blocks(page, "text")
    lines = [line.split() for line in printed.splitlines()]
    assert [x for shown in reports for x in shown.splitlines() if x.split() not in lines] == []
    calls, outcomes = pd.read_csv("to-call.csv"), pd.read_csv("new.csv", sep=";", index_col=0)["y"]
    pd.testing.assert_frame_equal(calls[:2], pd.read_csv(io.StringIO(head)), atol=0.00051)
    assert calls["p_yes"].is_monotonic_decreasing
    assert len(calls) == (pd.read_csv("scored.csv")["p_yes"] >= 0.2).sum()
    assert (outcomes[calls["customer"]] == "yes").mean() > 3 * (outcomes == "yes").mean()
    assert printed.index("No column has drifted") < printed.index("Drift in")
    auc = json_of("evaluate", "bank.srmtds", "latest.csv")["metrics"]["auc"]
    assert f"the AUC has fallen to {auc:.2f}." in page.read_text()


@pytest.mark.parametrize("name", ["", ".model.api", ".sklearn", ".river"])
def test_docstring_examples(name):
    result = doctest.testmod(importlib.import_module("srmtds_parallel" + name))
    assert result.attempted > 0 == result.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
