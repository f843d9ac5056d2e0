import contextlib
import os
import signal
import threading
import time

import numpy as np
import pytest
from safety.subjects import Subject, every_subject, rows

from srmtds_parallel import Model, RunError, sklearn
from srmtds_parallel.learners.srmtds.learner import SrmtdsLearner


@contextlib.contextmanager
def handling(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert signal.signal(number, before) is handler


def interrupted(call, seconds, number):
    """The KeyboardInterrupt that a real signal raises after `seconds`, if the call is not over."""
    with handling(number, signal.default_int_handler):
        timer = threading.Timer(seconds, os.kill, [os.getpid(), number])
        try:
            if number == signal.SIGALRM:
                signal.setitimer(signal.ITIMER_REAL, seconds + 1e-6)
            else:
                timer.start()
            call()
            time.sleep(60)
        except KeyboardInterrupt as error:
            return error
    raise AssertionError("the signal was lost")


def seconds_of(call):
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.mark.parametrize("n_rows", [1500, 40_000], ids=["few rows", "many rows"])
@every_subject
def test_after_50_interrupts_the_model_is_that_of_a_first_part_of_the_rows(kind, learner, n_rows):
    (X, y), random, counts = rows(n_rows), np.random.default_rng(0), set()

    def new():
        # So many trees make River's fast way ask for room often.
        return Subject(kind, learner, trees=10, n_min=40).learn(X[:20], y[:20])

    whole = seconds_of(lambda: new().learn(X[20:], y[20:]))
    for trial in range(50):
        subject, number = new(), [signal.SIGINT, signal.SIGALRM][trial % 2]
        interrupted(lambda s=subject: s.learn(X[20:], y[20:]), random.random() * whole, number)
        counts.add(n := subject.n_rows)
        expected = new().learn(X[20:n], y[20:n]) if n > 20 else new()
        assert subject.answers(X[-20:]) == expected.answers(X[-20:])
        assert kind != "model" or subject.stored() == expected.stored()
        subject.assert_works()
    assert len(counts) > (2 if n_rows > 2000 or kind == "river" else 1)


def test_the_interrupt_says_how_many_of_the_calls_rows_were_learned():
    (X, y), model = rows(200_000), Model(learner="adaptive")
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
        for _ in range(25):
            interrupted(call, random.random() * whole, signal.SIGALRM)
            assert subject.stored() == before


def test_an_interrupted_save_leaves_the_old_file_or_the_new():
    old, new = (Model().learn(*rows(n)) for n in (500, 20_000))
    whole, found = seconds_of(lambda: new.save("m.srmtds")), set()
    for share in np.linspace(0, 2, 50):
        old.save("m.srmtds")
        interrupted(lambda: new.save("m.srmtds"), share * whole, signal.SIGALRM)
        found.add(Model.load("m.srmtds").rows_learned)
    assert found == {500, 20_000}


def test_an_interrupted_fit_leaves_a_fitted_estimator():
    (X, y), random = rows(30_000), np.random.default_rng(0)
    whole = seconds_of(lambda: sklearn.SRMTDSClassifier().fit(X, y))
    for _ in range(20):
        estimator = sklearn.SRMTDSClassifier().fit(X[:99], y[:99])
        interrupted(lambda e=estimator: e.fit(X, y), random.random() * whole, signal.SIGALRM)
        assert estimator.score(X[:99], y[:99]) > 0.5


def test_a_handler_that_returns_may_save_the_model_and_learning_goes_on():
    (X, y), model, saved = rows(200_000), Model(), []

    def save(*_):
        model.save("m.srmtds")
        saved.append(Model.load("m.srmtds").rows_learned)
        signal.setitimer(signal.ITIMER_REAL, 0.005)

    with handling(signal.SIGALRM, save):
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        model.learn(X, y)
    assert any(0 < n < 200_000 for n in saved)
    assert (model.predict_proba(X[:99]) == Model().learn(X, y).predict_proba(X[:99])).all()


def test_a_failure_in_the_middle_of_learning_never_reaches_a_file(monkeypatch):
    model = Model().learn(*rows(500))
    model.save("m.srmtds")

    def fail(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(SrmtdsLearner, "learn", fail)
        with pytest.raises(MemoryError):
            model.learn(*rows(500))
    with pytest.raises(RunError, match="Load the last saved one"):
        model.save("m.srmtds")
    assert Model.load("m.srmtds").rows_learned == 500
