"""The benchmarks' own code, at a tiny size, so that it keeps working. No time is judged."""

import re
import shutil
import subprocess

import pytest
from helpers import ROOT

from benchmarks import (
    accuracy,
    batch,
    clock,
    events,
    explaining,
    exports,
    forecast,
    growth,
    history,
    hybrid,
    hybrid_parts,
    monitoring,
    parts,
    product,
    regression,
    release,
    service,
    single_rows,
    speed,
    streams,
    tables,
    unseen_streams,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _with_few_data_sets(monkeypatch):
    """Each takes seconds to read, however few of its rows are used."""
    for listed, kept in (
        (streams.MOA_ACCURACY, ("elec", "nursery", "sea_abrupt")),
        (tables.LATE_ACCURACY, ("elec", "bank", "weather")),
        (history.LOGS, ("handbook", "bpi13", "kt-algebra05")),
        (forecast.PANELS, ("walmart", "shops")),
    ):
        for name in listed.keys() - kept:
            monkeypatch.delitem(listed, name)
    monkeypatch.setattr(forecast, "_N_REFITS", 2)
    monkeypatch.setattr(hybrid, "NINE", ["adult", "bank", "magic", "waveform40"])
    monkeypatch.setattr(exports, "TABLES", ["tables/credit-g", "tables/reg-concrete"])
    monkeypatch.setattr(single_rows, "TABLES", ["tables/credit-g", "tables/reg-concrete"])
    monkeypatch.setattr(unseen_streams, "STREAMS", ["clean/elec", "clean/weather"])
    monkeypatch.setattr(batch, "TUNED", ["tables/credit-g", "tables/reg-concrete"])
    monkeypatch.setattr(batch, "UNSEEN", ["tables/cylinder-bands", "tables/reg-wine"])


@pytest.mark.parametrize("section", [name for name in speed.SECTIONS if name != "first"])
def test_each_section_of_the_speed_benchmark_runs(section, data, capsys):
    if not shutil.which("javac"):
        pytest.skip("MOA's timing harness needs a JDK")
    speed.main([section, "--scale", "0.004", "--rounds", "1"])
    lines = capsys.readouterr().out.splitlines()[1:]
    if "network namespaces" in lines[0]:
        pytest.skip(lines[0])
    assert all(re.search(r"\d\.\d\d(x|%| u?s)", line) for line in lines)


def test_the_growth_benchmark_runs(capsys):
    growth.main(0.002)
    assert "CSV columns" in capsys.readouterr().out


def test_the_benchmark_of_small_files_runs(capsys):
    parts.main(["--files", "3", "--rounds", "1"])
    assert len(re.findall(r"\d s +-?\d+\.\d\d ms", capsys.readouterr().out)) == 4


def test_the_comparison_with_a_release_runs(capsys):
    if subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True).returncode:
        pytest.skip("this is not a git checkout")
    release.main(["HEAD", "--learners", "vfdt", "--rounds", "1"])
    assert re.fullmatch(r"vfdt( +\d+\.\d{3}){9}", capsys.readouterr().out.splitlines()[-1])


def test_each_part_of_the_adaptive_learner_can_be_taken_away(capsys):
    accuracy.parts({"rbf": product.load("gen:rbf,rows=6000,every=3000")})
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[2:-1]]
    assert len(losses) == 8
    assert all(losses)


@pytest.mark.parametrize(
    ("bench", "section"),
    [(bench, name) for bench in (hybrid, regression, unseen_streams) for name in bench.SECTIONS],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_each_section_of_the_benchmarks_beside_moa_runs(bench, section, data, capsys):
    if not shutil.which("javac"):
        pytest.skip("MOA's timing harness needs a JDK")
    is_met = bench.main([section, "--scale", "0.004", "--seeds", "1"])
    printed = capsys.readouterr().out
    assert re.search(r"at (least|most) \S+ +(met|SHORT)", printed)
    assert is_met == ("SHORT" not in printed)


def test_each_part_of_the_hybrid_learner_can_be_taken_away(data, capsys):
    hybrid_parts.main(0.01)
    lines = capsys.readouterr().out.splitlines()[2:]
    assert len(lines) == 8
    assert all(any(map(float, line.split()[-2:])) for line in lines)


@pytest.mark.parametrize(
    ("bench", "section"),
    [
        (bench, name)
        for bench in (
            batch,
            clock,
            events,
            explaining,
            exports,
            forecast,
            history,
            monitoring,
            service,
        )
        for name in bench.SECTIONS
    ],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_each_section_of_the_other_benchmarks_runs(bench, section, data, capsys):
    is_met = bench.main([section, "--scale", "0.004", "--seeds", "1"])
    printed = capsys.readouterr().out
    assert re.search(r"at (least|most) \S+ +(met|SHORT)", printed)
    assert is_met == ("SHORT" not in printed)
