"""The fast ways for few rows give exactly what the usual way does."""

import collections
import logging
import string

import numpy as np
import pyarrow as pa
import pytest
from helpers import OF_BOTH_TASKS, answers_of, logged_events, rows_of, table_for
from hypothesis import example, given
from hypothesis import strategies as st

from srmtds_parallel import Model
from srmtds_parallel.streams.columns.single_cells import hash_of, minutes_of
from srmtds_parallel.streams.columns.texts import read_text
from srmtds_parallel.streams.columns.times import read_times
from srmtds_parallel.streams.known_rows import KnownRows
from srmtds_parallel.streams.values import Notation


def by_both_ways(model, rows):
    many = answers_of(model, pa.Table.from_pylist(rows))
    for each in (rows, [pa.Table.from_pylist([row]) for row in rows[:5]]):
        one = np.concatenate([answers_of(model, row) for row in each])
        np.testing.assert_array_equal(one, many[: len(each)])


@pytest.mark.parametrize("learner", OF_BOTH_TASKS)
@pytest.mark.parametrize(("threads", "vote"), [(1, None), (2, "live")])
def test_one_row_gets_the_answer_that_it_has_in_a_table(learner, threads, vote):
    settings = OF_BOTH_TASKS[learner]
    rows = rows_of(table_for(settings, 1500))
    model = Model(target="label", threads=threads, vote=vote, **settings)
    for start in range(0, 1500, 500):
        by_both_ways(model.learn(rows[start : start + 500]), rows[-40:])
    if "task" in settings:
        np.testing.assert_array_equal(
            [model.predict_interval(row, 0.8)[0] for row in rows[:9]],
            model.predict_interval(rows[:9], 0.8),
        )


@pytest.mark.parametrize("vote", ["settled", "live"])
def test_also_with_events_and_many_classes(vote):
    rows = rows_of(logged_events(1200))
    labels = [f"{row['label']} {(row['user_id'] or 0) % 12}" for row in rows]
    by_both_ways(Model(learner="hybrid", target="label", vote=vote).learn(rows, labels), rows[-60:])


@pytest.fixture(scope="module", params=[None, ["-999", "none"]], ids=["usual", "missing"])
def model(request):
    rows = [
        row | {"flag": at % 2 == 0, "inner": {"n": at % 5, "c": "xy"[at % 2]}, "unused": at}
        for at, row in enumerate(rows_of(logged_events(1200)))
    ]
    settings = {"target": "label", "ignore": "unused", "missing": request.param}
    return Model(learner="boosted", **settings).learn(rows), rows[-1]


CELLS = st.sampled_from(
    [
        *(None, float("nan"), float("inf"), True, 0, 1, 1.0, -0.0, 7, -999, 2**53 + 1, 2**70, 0.1),
        *("", "?", "none", "x", " x", "X", "1", "true", "s3", "S3", "s999", "w1 w2", "é", b"x"),
        *("2024-02-01T03:00", "25/03/2024", "01/02/2024", 1700000000, np.float32(0.1), [1], {}),
        *({"n": 2}, {"n": "2", "c": "y"}, {"other": 1}),
    ]
)
NAMES = ["at", "user_id", "shop", "note", "size", "flag", "inner", "unused", "label", "Size", "new"]


@given(st.lists(st.dictionaries(st.sampled_from(NAMES), CELLS, max_size=2), min_size=1, max_size=3))
def test_any_dict_gets_the_usual_answer_and_warnings(model, changes):
    def answered(rows):
        messages, log = [], logging.getLogger("srmtds")
        model._model.once._warnings.clear()
        log.addFilter(keep := lambda record: messages.append(record.getMessage()))
        try:
            answers = model.predict_proba(rows).tolist()
        finally:
            log.removeFilter(keep)
        # The first is said only once. The other is of the target, which no prediction uses.
        return answers, [x for x in messages if "different values" not in x and "'label'" not in x]

    model, row = model
    changed = [row | change for change in changes]
    for some in (changed, changed[:1], changes[:1]):
        assert answered(some) == answered(tuple(some))


LIKE_ISO = r"[12]\d{3}-0\d-[0-3]\d([T ][0-2]\d:[0-6]\d(:[0-6]\d(\.\d{1,6})?)?(Z|[+-]0\d:[0-5]0)?)?"


@given(st.from_regex(LIKE_ISO, fullmatch=True, alphabet=string.printable) | st.datetimes().map(str))
@example("1969-12-31T23:59:59.5-03:30")
@example("2024-02-29T00:10Z")
def test_a_single_time_is_read_as_in_a_column(cell):
    for clock in ("", "UTC", "+00:00", "local", "any clock", "Europe/Paris"):
        if (minutes := minutes_of(cell, Notation(convention=clock))) is not None:
            assert minutes == read_times(pa.array([cell]), Notation(convention=clock)).minutes[0]


@given(
    st.none() | st.integers() | st.text(string.printable) | st.sampled_from(["?", " 012 ", "1.0"])
)
def test_a_single_text_is_read_as_in_a_column(cell):
    if found := hash_of(cell, Notation(), is_text=True):
        values, tokens = read_text(pa.array([cell]), Notation())
        np.testing.assert_equal([found[0], *found[1]], [values[0], *tokens])


def test_plain_rows_do_take_the_fast_way_and_are_not_changed(monkeypatch):
    rows = rows_of(table_for({}, 500))
    model = Model(target="label").learn(rows)
    monkeypatch.setattr("srmtds_parallel.model.frozen.FrameReader", None)
    model.predict(rows)
    for row in rows[:10]:
        model.predict(row)
    monkeypatch.setattr(KnownRows, "batch", None)
    assert model.predict({"size": 2.0})[0] == "yes"
    monkeypatch.undo()
    lazy = collections.defaultdict(float, size=1.0, a=None, b=None, c=None)
    model.predict([rows[0], lazy])
    assert len(lazy) == 4
