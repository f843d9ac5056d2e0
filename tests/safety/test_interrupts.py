import contextlib
import copy
import functools
import os
import signal
import threading
import time

import numpy as np
import pytest
from helpers import wait_until
from safety.subjects import KINDS, Subject, every_subject, rows

from srmtds_parallel import Model, RunError, sklearn
from srmtds_parallel._compile.chains import Chain
from srmtds_parallel.learners.srmtds.learner import SrmtdsLearner
from srmtds_parallel.refit.sample import Sample


@contextlib.contextmanager
def handling(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert signal.signal(number, before) is handler


@contextlib.contextmanager
def repeatedly(call):
    """Make a call from a signal handler, with pauses far shorter than learning a batch takes."""
    pause = 0.0005

    def handler(*_):
        call()
        signal.setitimer(signal.ITIMER_REAL, pause)

    with handling(signal.SIGALRM, handler):
        signal.setitimer(signal.ITIMER_REAL, pause)
        try:
            yield
        finally:
            pause = 0  # A handler that is still to run must not set the timer again.


def interrupted(call, seconds, number):
    """Make a call, and let a real signal raise KeyboardInterrupt after `seconds`."""
    raised = []

    def handler(*_):
        raised.append(True)
        raise KeyboardInterrupt

    with handling(number, handler), contextlib.suppress(KeyboardInterrupt):
        if number == signal.SIGALRM:
            signal.setitimer(signal.ITIMER_REAL, seconds + 1e-6)
        else:
            threading.Timer(seconds, os.kill, [os.getpid(), number]).start()
        call()
        wait_until(lambda: raised, 10)


def trials(n, until):
    """At least `n`. A busy machine may need more before an interrupt falls where it should."""
    for trial in range(10 * n):
        if trial >= n and until():
            return
        yield trial
    raise AssertionError("no interrupt fell in the right place")


def seconds_of(call):
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "learner", "n_rows"),
    [
        ("model", "srmtds", 33_000),
        ("model", "adaptive", 33_000),
        ("sklearn", "srmtds", 33_000),
        ("river", "srmtds", 33_000),
        ("river", "srmtds", 400),  # These go one by one.
        ("river", "adaptive", 400),
    ],
)
def test_after_50_interrupts_the_model_is_that_of_a_first_part_of_the_rows(kind, learner, n_rows):
    (X, y), random = rows(n_rows, n_shops=20), np.random.default_rng(0)
    start = Subject(kind, learner, trees=3, n_min=40).learn(X[:20], y[:20])

    @functools.cache
    def after(n):
        subject = copy.deepcopy(start)
        return (subject.learn(X[20:n], y[20:n]) if n > 20 else subject).model_file()

    whole, counts = seconds_of(lambda: copy.deepcopy(start).learn(X[20:], y[20:])), set()
    for trial in trials(50, until=lambda: counts - {20, n_rows}):
        subject, number = copy.deepcopy(start), [signal.SIGINT, signal.SIGALRM][trial % 2]
        interrupted(lambda s=subject: s.learn(X[20:], y[20:]), random.random() * whole, number)
        assert subject.model_file() == after(subject.n_rows)
        counts.add(subject.n_rows)
        subject.assert_works()


@pytest.mark.parametrize("learner", ["srmtds", "adaptive", "hybrid"])
def test_an_interrupt_just_as_rivers_fast_way_asks_for_room(learner, monkeypatch):
    (X, y), n_interrupts, usual = rows(3000, n_shops=0), 0, Chain.run
    settings = {"n_min": 40} | ({"vote": "live"} if learner == "hybrid" else {})
    subject = Subject("river", learner, **settings).learn(X[:20], y[:20])

    def run(chain, start=0):
        if not (is_done := usual(chain, start)) and not start and chain.position > 12:
            raise KeyboardInterrupt  # The calls before that place are no member's.
        return is_done

    monkeypatch.setattr(Chain, "run", run)
    for row, label in zip(X[20:].to_dict("records"), y[20:], strict=True):
        try:
            subject.object.learn_one(row, label)
        except KeyboardInterrupt:
            n_interrupts += 1
    assert n_interrupts > 0
    assert subject.model_file() == Subject("river", learner, **settings).learn(X, y).model_file()


def test_the_interrupt_says_how_many_of_the_calls_rows_were_learned():
    (X, y), model = rows(100_000), Model(learner="adaptive")
    weights = (np.arange(y.size) % 3 > 0) * 1.0
    whole = seconds_of(lambda: Model(learner="adaptive").learn(X, y, weights))

    def once_under_way(*_):
        if model.rows_learned:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    with handling(signal.SIGALRM, once_under_way):
        signal.setitimer(signal.ITIMER_REAL, whole / 50, whole / 50)
        with pytest.raises(KeyboardInterrupt) as caught:
            model.learn(X, y, weights)
    n = int(caught.value.__notes__[0].split()[6].replace(",", ""))
    assert 0 < model.rows_learned == weights[:n].sum() < weights.sum()
    model.learn(X[n:], y[n:], weights[n:])
    expected = Model(learner="adaptive").learn(X, y, weights)
    assert (model.predict_proba(X[:99]) == expected.predict_proba(X[:99])).all()


@every_subject
def test_an_interrupted_prediction_or_save_changes_nothing(kind, learner):
    (X, y), random = rows(3000), np.random.default_rng(0)
    subject = Subject(kind, learner).learn(X, y)
    before = subject.stored()
    for call in (lambda: subject.answers(X[:300]), subject.stored):
        whole = seconds_of(call)
        for _ in range(10):
            interrupted(call, random.random() * whole, signal.SIGALRM)
            assert subject.stored() == before


@pytest.mark.slow
def test_an_interrupted_save_leaves_the_old_file_or_the_new():
    old, new = (Model().learn(*rows(n)) for n in (500, 20_000))
    whole, found = seconds_of(lambda: new.save("m.srmtds")), set()
    for trial in trials(30, until=lambda: len(found) == 2):
        share = trial % 30 / 15 * (1 + trial // 30)
        old.save("m.srmtds")
        interrupted(lambda: new.save("m.srmtds"), share * whole, signal.SIGALRM)
        found.add(Model.load("m.srmtds").rows_learned)
    assert found == {500, 20_000}


def test_an_interrupted_fit_leaves_the_earlier_fit_or_the_whole_new_one():
    (X, y), random = rows(20_000), np.random.default_rng(0)
    whole = seconds_of(lambda: sklearn.SRMTDSClassifier(effort=0.25).fit(X, y))
    for _ in range(10):
        estimator = sklearn.SRMTDSClassifier(effort=0.25).fit(X[:99], y[:99])
        interrupted(lambda e=estimator: e.fit(X, y), random.random() * whole, signal.SIGALRM)
        assert estimator._model.n_rows in (99, 20_000)
        assert estimator.score(X[:99], y[:99]) > 0.5


@pytest.mark.parametrize(
    ("settings", "n"), [({"learner": "srmtds"}, 100_000), ({"effort": 0.1}, 40_000)], ids=str
)
def test_a_handler_that_returns_may_save_the_model_and_learning_goes_on(settings, n):
    (X, y), model, saved = rows(n), Model(**settings), []

    def save():
        model.save("m.srmtds")
        saved.append(Model.load("m.srmtds").rows_learned)

    with repeatedly(save):
        model.learn(X, y)
    assert any(0 < n_saved < n for n_saved in saved)
    assert (
        model.predict_proba(X[:99]) == Model(**settings).learn(X, y).predict_proba(X[:99])
    ).all()


@pytest.mark.parametrize("n_rows", [2000, 60_000], ids=["one by one", "many"])
@pytest.mark.parametrize("learner", ["srmtds", "adaptive"])
def test_a_handler_that_predicts_and_saves_changes_nothing_in_river(learner, n_rows):
    (X, y), subject, copies = rows(n_rows, n_shops=0), Subject("river", learner, n_min=40), []

    def predict_and_save():
        subject.labels(X[:1])
        copies.append(subject.reloaded().n_rows)

    subject.learn(X[:1], y[:1])
    with repeatedly(predict_and_save):
        subject.learn(X[1:], y[1:])
    expected = Subject("river", learner, n_min=40).learn(X, y)
    assert len(set(copies)) > 2
    assert (subject.answers(X[:9]), subject.stored()) == (
        expected.answers(X[:9]),
        expected.stored(),
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_handler_cannot_learn_in_the_middle_of_a_call(kind):
    (X, y), refusals = rows(60_000), []
    subject = Subject(kind, "srmtds").learn(X[:20], y[:20])

    def learn_more():
        if 20 < subject.n_rows < 60_000:
            with pytest.raises(RunError, match="from within another of its calls") as caught:
                subject.learn(X[:1], y[:1] + 70)
            refusals.append(caught)

    with repeatedly(learn_more):
        subject.learn(X[20:], y[20:])
    assert refusals
    assert subject.answers(X[:9]) == Subject(kind, "srmtds").learn(X, y).answers(X[:9])


@pytest.mark.slow
def test_a_handler_may_save_beside_other_saves_of_the_same_file():
    (X, y), model, done = rows(20_000), Model(learner="srmtds"), threading.Event()

    def keep_saving():
        while not done.wait(0.001):
            model.save("m.srmtds")

    (thread := threading.Thread(target=keep_saving)).start()
    try:
        with repeatedly(lambda: model.save("m.srmtds")):
            for _ in range(5):
                model.learn(X, y).save("m.srmtds")
    finally:
        done.set()
        thread.join()
    assert Model.load("m.srmtds").rows_learned == 100_000


def test_rivers_fast_way_refuses_a_model_that_failed_halfway(monkeypatch):
    subject = Subject("river", "srmtds").learn(*rows(500))
    with monkeypatch.context() as patch:
        patch.setattr(SrmtdsLearner, "learn", lambda *_: [0] * 2**60)
        with pytest.raises(MemoryError):
            subject.learn(*rows(3000, n_shops=0))
    with pytest.raises(RunError, match="Load the last saved one"):
        subject.labels(rows(1)[0])


@pytest.mark.parametrize(
    ("learner", "failing"), [("srmtds", (SrmtdsLearner, "learn")), ("hybrid", (Sample, "add"))]
)
def test_a_failure_in_the_middle_of_learning_never_reaches_a_file(learner, failing, monkeypatch):
    model = Model(learner=learner).learn(*rows(500))
    model.save("m.srmtds")

    def fail(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(*failing, fail)
        with pytest.raises(MemoryError):
            model.learn(*rows(500))
    with pytest.raises(RunError, match="Load the last saved one"):
        model.save("m.srmtds")
    assert Model.load("m.srmtds").rows_learned == 500
