"""A model of version 0.1 still works on its own input, which a new run would read otherwise."""

import json
import logging
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from releases import misread

# These have rows that were bad, or joined by quotes, and now get answers of their own.
MORE_ROWS = {"row weights", "label like its heading", "true minus", "stray quotes"}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name("misread.tar.xz"), folder, filter="data")
    return folder


@pytest.fixture(params=misread.CASES)
def case(request, stored, monkeypatch):
    monkeypatch.setattr(logging.getLogger("srmtds"), "handlers", [])  # A command sets its own.
    shutil.copy(stored / f"{request.param}.srmtds", "m.srmtds")
    expected = json.loads((stored / f"{request.param}.json").read_text())
    return request.param, *misread.CASES[request.param](), expected


def test_its_checkpoint_resumes_to_the_unbroken_result_even_in_two_steps(case):
    name, data, settings, expected = case
    misread.run(data, resume=True, max_rows=330, **settings)
    found = misread.outcome(misread.run(data, resume=True, **settings))
    assert found == expected["unbroken"], name


def test_it_predicts_and_evaluates_as_it_did(case):
    name, data, _, expected = case
    found = misread.answers("m.srmtds", data)
    if name not in MORE_ROWS:
        assert found == {key: expected[key] for key in found}
        return
    answered = [
        line for line in expected["predictions"] if not line.startswith(",") and line != '""'
    ]
    lines = iter(found["predictions"])
    assert sum(line in lines for line in answered[:45]) == 45
    assert len(found["predictions"]) == 1 + misread.N_ROWS


@pytest.mark.parametrize("case", ["stray quotes"], indirect=True)
def test_it_does_not_refuse_rows_that_quotes_joined_when_it_learned_them(case):
    _, data, _, expected = case
    found = misread.answers("m.srmtds", data, on_bad_rows="error")
    assert found == {key: expected[key] for key in found}


def test_tuples_and_dicts_that_it_learned_as_categories_stay_so(stored):
    model, expected = pickle.loads((stored / "objects.pickle").read_bytes())
    rows, _ = misread.nested_rows()
    assert len(set(map(tuple, expected))) == 3
    for form in (rows, pd.DataFrame(rows), pd.DataFrame(rows).to_numpy()):
        assert model.predict_proba(form).tolist() == expected
