"""What a release stored still opens, and every released learner still gives the same answers.

Only the mending of a named fault may change an answer. Then change that entry of the release's JSON
file, and name the fault in the commit.
"""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from helpers import ROOT
from releases import record

from srmtds_parallel import Model

FOLDER = Path(__file__).parent
RELEASES = ["67f2c2c"]

pytestmark = pytest.mark.parametrize("learner", record.LEARNERS)


class Release:
    def __init__(self, name, stored):
        self._expected, self._stored = json.loads((FOLDER / f"{name}.json").read_text()), stored
        shutil.unpack_archive(FOLDER / f"{name}.tar.xz", stored, filter="data")

    def expected(self, learner, case):
        return self._expected[f"{learner}, {case}"]

    def copy(self, name, to):
        return Path(shutil.copy(self._stored / name, to))


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory.mktemp("stored"))


@pytest.mark.parametrize("training", record.TRAININGS)
def test_errors_sizes_and_probabilities_are_the_releases(release, learner, training):
    assert record.train(learner, training) == release.expected(learner, training)


@pytest.mark.parametrize("case", record.CHECKPOINTS)
def test_a_checkpoint_resumes_to_the_unbroken_result(release, learner, case, caplog):
    caplog.set_level("INFO", "srmtds")
    release.copy(f"{learner}-{case}.srmtds", "m.srmtds")
    Path("d.csv").write_text("".join(record.lines()))
    settings = record.SMALL | record.CHECKPOINTS[case] | {"learner": learner}
    assert record.run("d.csv", resume=True, **settings) == release.expected(learner, case)
    assert "resuming m.srmtds after row 1,500" in caplog.text


def test_a_pipes_checkpoint_resumes_with_its_held_out_rows(release, learner, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for suffix in ("", ".held"):
        release.copy(f"{learner}-pipe.srmtds{suffix}", f"m.srmtds{suffix}")
    header, *rows = record.lines()
    rest = "".join([header, *rows[record.N_BEFORE_CHECKPOINT :]])
    done = record.pipe(rest, learner, "--save", "m.srmtds", "--resume", "--json")
    assert record.outcome(json.loads(done.stdout), "m.srmtds") == release.expected(learner, "pipe")


def test_a_model_file_answers_and_learns_on_as_it_did(release, learner):
    Model.load(release.copy(f"{learner}.srmtds", "old.srmtds")).save("new.srmtds")
    for path in ("old.srmtds", "new.srmtds"):
        found = record.answers_before_and_after_more_rows("model", Model.load(path))
        assert found == release.expected(learner, "model")


@pytest.mark.parametrize("kind", ["model", "sklearn", "river"])
def test_a_pickle_answers_and_learns_on_as_it_did(release, learner, kind):
    old = pickle.loads(release.copy(f"{learner}-{kind}.pickle", "old.pickle").read_bytes())
    new = record.new_estimators(learner)[kind]
    record.teach(kind, new, record.table(record.N_ROWS)[: record.N_BEFORE_CHECKPOINT])
    for estimator in (pickle.loads(pickle.dumps(old)), old, new):
        found = record.answers_before_and_after_more_rows(kind, estimator)
        assert found == release.expected(learner, kind)
