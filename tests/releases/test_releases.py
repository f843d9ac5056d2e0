"""What a release stored opens, predicts as it did, and learns on.

Later code may learn differently, so what comes of more rows need only be about as good.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, json_of, run, unpack
from releases import record
from serving import Local

from srmtds_parallel import InputError, Model

FOLDER = Path(__file__).parent
EXPECTED = {
    (path.stem, *key.split(", ")): result
    for path in sorted(FOLDER.glob("*.json"))
    for key, result in json.loads(path.read_text()).items()
}


def recorded(*names):
    return pytest.mark.parametrize(
        ("release", "case", "name"), [key for key in EXPECTED if key[2] in names]
    )


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for release in {key[0] for key in EXPECTED}:
        unpack(FOLDER / f"{release}.tar.xz", folder / release)
    return folder


def copy_checkpoint(path):
    """With the files beside it."""
    for each in path.parent.glob(f"{path.name}*"):
        shutil.copy(each, each.name.replace(path.name, "m.srmtds"))


def check_answers(case, estimator, expected):
    np.testing.assert_allclose(record.rounded_answers(case, estimator), expected, atol=1e-6)


def check_figures(report, expected):
    assert report["rows"].items() >= expected["rows"].items()
    assert report["vote"]["error_rate"] == pytest.approx(expected["error_rate"], rel=0.1)


def check_that_it_learns_on(case, estimator):
    """The later rows follow another concept, so it must come to fit them better."""

    def loss():
        found = record.answers(case, estimator, rows.drop(columns="label"))
        if record.is_number(case):
            return np.abs(found[:, 0] - rows["label"]).mean()
        classes = getattr(estimator, "classes_", record.table_of(case)["label"].unique())
        return -(found * (rows[["label"]].to_numpy() == classes)).sum(axis=1).mean()

    rows = record.table_of(case)[-200:]
    before = loss()
    record.teach(estimator, record.table_of(case)[record.N_BEFORE_CHECKPOINT :])
    assert loss() < before


@recorded(*record.CHECKPOINTS)
def test_a_checkpoint_resumes(stored, release, case, name):
    copy_checkpoint(stored / release / f"{case}-{name}.srmtds")
    Path("d.csv").write_text("".join(record.lines(case)))
    settings = record.CASES[case] | record.CHECKPOINTS[name]
    has_predictions = name == "hold-out" or Path("m.srmtds.tested").exists()
    report = run("d.csv", save="m.srmtds", resume=True, predictions="p.csv", **settings)
    check_figures(report, EXPECTED[release, case, name])
    n_before = 0 if has_predictions else record.N_BEFORE_CHECKPOINT
    assert len(pd.read_csv("p.csv")) == report["rows"]["test"] - n_before


@recorded("pipe")
@pytest.mark.slow
def test_a_pipes_checkpoint_resumes_with_its_held_out_rows(
    stored, release, case, name, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    copy_checkpoint(stored / release / f"{case}-pipe.srmtds")
    header, *rows = record.lines(case)
    rest = "".join([header, *rows[record.N_BEFORE_CHECKPOINT :]])
    done = record.pipe(rest, case, "--save", "m.srmtds", "--resume", "--json")
    check_figures(json.loads(done.stdout), EXPECTED[release, case, name])


@recorded("file")
def test_a_model_file_predicts_as_it_did_and_learns_on(stored, release, case, name):
    path = stored / release / f"{case}.srmtds"
    Model.load(path).save("new.srmtds")
    for model in (Model.load(path), Model.load("new.srmtds")):
        check_answers(case, model, EXPECTED[release, case, name])
    check_that_it_learns_on(case, model)
    assert model.rows_learned == record.N_ROWS


@recorded("live")
def test_an_export_opens_whole(stored, release, case, name):
    path = stored / release / f"{case}-export.srmtds"
    Model.load(path).save("new.srmtds")
    for each in (path, "new.srmtds"):
        check_answers(case, Model.load(each), EXPECTED[release, case, "file"])
        check_answers(case, Model.load(each, vote="live"), EXPECTED[release, case, "live"])
    model = Model.load(path)
    assert model.importance == pytest.approx(EXPECTED[release, case, "importance"], abs=1e-6)
    assert model.explain(record.questions(case, 2)).shape == (2, len(model.attributes))
    assert len(json_of("inspect", path)["trees"]) == json_of("inspect", path)["settings"]["trees"]
    with pytest.raises(InputError, match="only predicts"):
        record.teach(model, record.table_of(case)[:5])


@recorded("model", "sklearn", "river")
def test_a_pickle_predicts_as_it_did_and_learns_on(stored, release, case, name):
    old = pickle.loads((stored / release / f"{case}-{name}.pickle").read_bytes())
    for estimator in (pickle.loads(pickle.dumps(old)), old):
        check_answers(case, estimator, EXPECTED[release, case, name])
    check_that_it_learns_on(case, old)


@recorded("state")
def test_a_services_state_opens_whole(stored, release, case, name):
    shutil.copytree(stored / release / f"{case}-state", "live")
    (rows, labels), n_learned = record.served_rows(case), record.N_BEFORE_CHECKPOINT
    ids = list(range(len(rows)))
    with Local(label_ttl=1e10) as local:
        status = local.settled()
        counts = [status[key] for key in ("rows_learned", "rows_scored", "pending")]
        assert counts == [n_learned + record.N_LOGGED, record.N_LOGGED, record.N_WAITING]
        reply = local("/predict", rows=rows, ids=ids)
        first_answers = reply["probabilities"] or reply["predictions"]
        assert first_answers[-record.N_QUESTIONS :] == EXPECTED[release, case, name]
        assert local("/labels", ids=ids, labels=labels)["learned"] == record.N_WAITING
        assert local.settled()["rows_learned"] == n_learned + len(rows)
        assert local.service.roll_back(0)["waiting_again"] == record.N_WAITING
        assert local.settled()["rows_learned"] == n_learned + record.N_LOGGED
