import html
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import errors, in_process, json_of, write_table

NAME, LABEL = "<img src=x onerror=alert(1)> $a_{b$", "</td><script>document.title='run'</script>"

# Opens each page in frames of both widths, and writes down what it finds.
VIEWER = """<body><script>
const found = [], jobs = PAGES.flatMap(page => [390, 1200].map(width => [page, width]));
for (const [page, width] of jobs) {
  const frame = document.createElement("iframe");
  Object.assign(frame, {src: page, width, height: 30000});
  frame.onload = () => {
    const inner = frame.contentDocument;
    inner.querySelector("details")?.setAttribute("open", "");
    const plots = [...inner.querySelectorAll("svg")].filter(each => each.clientWidth);
    const names = [...inner.querySelectorAll("td:first-child span, h3, .legend span")];
    found.push({
      page, width, text: inner.body.innerText, scripts: inner.scripts.length,
      fits: inner.documentElement.scrollWidth <= width,
      scales: plots.map(each => each.clientWidth / each.width.baseVal.value),
      cut: names.filter(each => each.scrollWidth > each.clientWidth + 1).length,
      smallest: Math.min(...[...inner.querySelectorAll("td")].map(
        each => parseFloat(getComputedStyle(each).fontSize))),
      sticky: getComputedStyle(inner.querySelector(".tables > :not(.prose) td")).position,
      images: inner.images.length,
    });
    if (found.length == jobs.length) document.title = JSON.stringify(found);
  };
  document.body.append(frame);
}
</script>"""


def write_pages():
    """With awkward names. Returns the report of each."""
    random, reports = np.random.default_rng(0), {}
    for name, n_classes, n_trees in (("many", 38, 100), ("two", 2, 5)):
        y = random.integers(n_classes, size=5000) * (random.random(5000) < 0.9)
        labels = np.where(y == 1, LABEL, np.char.add("_class ", y.astype(str)))
        x = y + random.normal(size=5000) + 9 * (np.arange(5000) > 4000)
        path = write_table(f"{name}.csv", {NAME: x, "y": labels})
        flags = ["--trees", n_trees, "--learner", "adaptive", "--prequential", "--save", name]
        reports[name] = json_of(path, *flags, "--report", f"{name}.html")
    write_table("new.csv", {NAME: x + 5})
    for name, *words in (
        ["evaluate", "two", "two.csv"],
        ["drift", "two", "new.csv"],
        ["compare", "two.csv", "--learners", "srmtds,vfdtc", "--prequential", "--seeds", 2],
    ):
        reports[name] = json_of(name, *words, "--report", f"{name}.html")
    return reports


def drawn_texts(page):
    plots = re.findall(r"<svg.*?</svg>", page, re.DOTALL)
    assert len(plots) == page.count("<figure ")
    return [text for each in plots for text in ElementTree.fromstring(each).itertext()]


def check_page_of_run(name, report):
    """It is whole in itself, and its command repeats the run."""
    page = Path(f"{name}.html").read_text()
    titles = ["Trees", "Classes", "Confusion matrix", "Which columns matter", "Memory"]
    titles += [] if name == "evaluate" else ["Learning curve", "Alarms"]
    assert all(f"<h2>{title}</h2>" in page for title in titles)
    assert not re.search(r"<script|<link|<img src=x", page)
    drawn = drawn_texts(page)
    assert {"ROC", "precision against recall", "calibration"} <= set(drawn)
    assert ("alarm: columns moved" in page) == (name != "evaluate")
    assert NAME in html.unescape(page)
    assert ("class _class " if name == "many" else f"class {LABEL}") in html.unescape(page)
    words = shlex.split(html.unescape(re.findall(r">srmtds (.*)</pre>", page)[0]))
    assert errors(json_of(*words)) == errors(report)


@pytest.mark.slow
def test_pages_are_whole_and_in_a_browser_fit_both_widths_and_keep_names_as_text(tmp_path):
    reports = write_pages()
    for name in ("two", "many", "evaluate"):
        check_page_of_run(name, reports[name])
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    viewer = tmp_path / "viewer.html"
    viewer.write_text(VIEWER.replace("PAGES", json.dumps([f"{name}.html" for name in reports])))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    arguments = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    done = subprocess.run([*arguments, viewer.as_uri()], capture_output=True, text=True, timeout=90)
    views = json.loads(html.unescape(re.findall(r"<title>(.*?)</title>", done.stdout)[0]))
    assert len(views) == 2 * len(reports)
    for view in views:
        assert view["fits"], view["page"]
        assert min(view["scales"], default=1) > 0.9, view["page"]  # So their text can be read.
        assert (view["scripts"], view["images"], view["cut"]) == (0, 0, 0), view["page"]
        assert (view["smallest"] >= 12, view["sticky"]) == (True, "sticky"), view["page"]
        assert not re.search("settled|chain", view["text"])
        if view["page"] != "compare.html":
            assert (NAME if view["page"] == "drift.html" else LABEL) in view["text"]


@pytest.mark.slow
def test_a_comparison_has_means_spreads_a_table_and_overlaid_curves():
    flags = ["gen:sea,rows=3000", "--prequential", "--seed", 5]
    outputs = ["--seeds", 3, "--csv", "c.csv", "--plot", "c.svg", "--report", "c.html"]
    for _ in range(2):  # It may replace its own outputs.
        report = json_of("compare", *flags, "--learners", "srmtds,vfdtc", *outputs)
    runs = [json_of(*flags, "--seed", seed) for seed in report["seeds"]]
    rates, own = [run["vote"]["error_rate"] for run in runs], report["learners"][0]
    assert (report["seeds"], own["error_rates"]) == ([5, 6, 7], rates)
    wanted = pytest.approx((np.mean(rates), np.std(rates, ddof=1)))
    assert (own["error_rate"], own["spread"]["error_rate"]) == wanted
    assert tuple(pd.read_csv("c.csv").loc[0, ["error_rate", "error_rate_std"]]) == wanted
    assert own["curve"][0]["accuracy"] == pytest.approx(
        np.mean([r["curve"][0]["accuracy"] for r in runs])
    )
    drawn = list(ElementTree.parse("c.svg").getroot().itertext())
    assert "learning curve" in drawn
    assert drawn.count("vfdtc") == 2
    assert all(words in Path("c.html").read_text() for words in ("lowest error", "Baseline", "±"))
    assert "pipe" in in_process("compare", "-", "--seeds", 2, code=2).stderr
