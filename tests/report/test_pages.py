import base64
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import command, command_json, errors, write_table

NAME, LABEL = "<img src=x onerror=alert(1)> $a_{b$", "</td><script>document.title='run'</script>"


@pytest.fixture(params=[(2, 5), (38, 100)], ids=["2 classes, 5 trees", "38 classes, 100 trees"])
def page(request):
    n_classes, n_trees = request.param
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=3000)
    labels = np.where(y == 0, LABEL, np.char.add("class ", y.astype(str)))
    path = write_table("d.csv", {NAME: y + random.normal(size=3000), "y": labels})
    flags = ["--trees", n_trees, "--learner", "adaptive", "--prequential", "--report", "p.html"]
    return command_json(path, *flags), Path("p.html").read_text()


def test_the_page_is_whole_in_itself_and_its_command_repeats_the_run(page):
    report, html = page
    titles = ["Trees", "Learning curve", "Confusion matrix", "Attribute importance", "Memory"]
    assert all(f"<h2>{title}</h2>" in html for title in titles)
    assert not re.search(r"<script|<link|<img src=x", html)
    sources = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    drawn = [
        text for s in sources for text in ElementTree.fromstring(base64.b64decode(s)).itertext()
    ]
    assert len(sources) == html.count("<img ") == 4
    assert any(text.startswith(NAME[:30]) for text in drawn)
    words = shlex.split(re.findall(r">(srmtds run .*)</pre>", html)[0].replace("&#39;", "'"))
    assert errors(command_json(*words[1:])) == errors(report)


def test_in_a_browser_names_stay_text(page, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    arguments = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    url = (tmp_path / "p.html").as_uri()
    shown = subprocess.run([*arguments, url], capture_output=True, text=True, timeout=90).stdout
    assert "<title>adaptive on d.csv</title>" in shown
    assert LABEL.replace("<", "&lt;").replace(">", "&gt;") in shown
    assert shown.count("<img ") == 4


def test_a_comparison_has_a_page_too():
    done = command(
        "compare", "gen:sea,rows=3000", "--learners", "srmtds,vfdtc", "--report", "c.html"
    )
    assert "vfdtc" in done.stdout
    assert "Lowest error" in Path("c.html").read_text()
