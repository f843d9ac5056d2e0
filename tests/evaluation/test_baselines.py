import numpy as np
import pandas as pd
import pytest
from helpers import in_process, run, write_table
from sklearn.metrics import precision_score, recall_score

X, NOISE = np.random.default_rng(0).normal(size=(2, 6000)).round(3)
AGENTS = [f"a{row % 600}" for row in range(6000)]
RUNS = np.arange(6000) // 100 % 2
NOTES = [
    f"please {word} this order number {row}"
    for row, word in enumerate(np.where(X > 0, "ship", "stop"))
]


def shortfall(columns, **settings):
    warnings = run(write_table("d.csv", columns), **settings)["warnings"]
    return "".join(warning for warning in warnings if "baseline" in warning)


@pytest.mark.parametrize(
    ("columns", "settings", "words"),
    [
        ({"x": X, "y": X + 2 * NOISE > 5}, {}, ["'False'", "rare", "--threshold"]),
        ({"x": X, "y": NOISE > 0}, {}, ["majority class", "--learner hybrid"]),
        ({"x": X, "y": RUNS}, {}, ["in order", "--shuffle"]),
        ({"x": X + 3 * RUNS, "y": RUNS}, {"prequential": True}, ["previous label", "--shuffle"]),
        ({"note": NOTES, "x": NOISE, "y": X > 0}, {}, ["left out: 'note'", "--text"]),
        ({"agent": AGENTS, "y": NOISE > 0}, {}, ["categories of 'agent'", "--ignore"]),
        ({"x": X, "y": X + 2 * NOISE > 4}, {"class_weight": "balanced"}, ["gives up error"]),
        ({"x": X, "y": NOISE}, {"task": "regression"}, ["the mean", "other columns"]),
    ],
)
def test_a_model_that_does_not_beat_the_baseline_gets_the_cause_and_a_remedy(
    columns, settings, words
):
    warning = shortfall(columns, **settings)
    assert [word for word in words if word not in warning] == []


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"x": X, "y": X + NOISE > 0}, {}),
        ({"x": X, "y": X > 2}, {}),
        ({"x": X, "y": X + NOISE}, {"task": "regression", "prequential": True}),
        ({"note": NOTES, "x": NOISE, "y": X > 0}, {"learner": "hybrid"}),
        ({"x": X + 3 * RUNS, "y": RUNS}, {"prequential": True, "label_delay": 3000}),
    ],
)
def test_a_model_that_beats_it_gets_no_warning(columns, settings):
    assert shortfall(columns, **settings) == ""


def test_a_saved_model_that_falls_short_is_told_of_drift():
    run(write_table("d.csv", {"x": X, "y": X > 0}), save="m.srmtds")
    done = in_process("evaluate", "m.srmtds", write_table("new.csv", {"x": X, "y": X < 0}))
    assert "does not beat the baseline" in done.stderr
    assert "changed since training" in done.stderr


def test_the_thresholds_are_what_the_predictions_give():
    path = write_table("d.csv", {"x": X, "y": np.where(X + NOISE > 1.5, "b", "a")})
    lines = run(path, predictions="p.csv", learner="boosted")["metrics"]["thresholds"]
    tested = pd.read_csv("p.csv")
    assert len(lines) >= 5
    for line in lines:
        truth, flagged = tested["label"] == "b", tested["p_b"] >= line["threshold"]
        wanted = flagged.mean(), precision_score(truth, flagged), recall_score(truth, flagged)
        assert (line["flagged"], line["precision"], line["recall"]) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("learner", "first"), [("srmtds", "Minimum error"), ("hybrid", "Error of the vote")]
)
def test_the_report_leads_with_the_vote_unless_the_learner_is_the_papers(learner, first):
    printed = in_process("gen:sea,rows=2000", "--learner", learner, "--workers", 0).stdout
    names = [
        "Minimum error",
        "Maximum training time",
        "Error of the vote",
        "Baseline: majority",
        "AUC",
    ]
    verdict, figures = printed.split("\n\n", 2)[1:]
    assert verdict.startswith("The model is good.")
    assert min([*names, "precision  recall", "threshold  flagged"], key=figures.index) == first


def test_help_opens_with_the_flags_that_most_people_need():
    for words in (["--help"], ["run", "--help"]):
        flags = [
            line.split()[0]
            for line in in_process(*words).stdout.splitlines()
            if line.startswith("  -")
        ]
        assert flags[:4] == ["--target", "--learner", "--task", "--save"]
