import copy
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import wait_until
from safety.subjects import Subject, every_subject, rows

from srmtds_parallel import Model


@pytest.fixture(autouse=True)
def _switching_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def side_by_side(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.result() for future in [threads.submit(call) for call in calls]]


@every_subject
def test_threads_that_predict_get_their_own_answers(kind, learner):
    subject = Subject(kind, learner).learn(*rows(3000))
    questions = [rows(400, seed)[0] for seed in range(1, 5)]

    def ask(X):
        return [(subject.labels(X), subject.answers(X)) for _ in range(3)]

    expected = list(map(ask, questions))
    assert side_by_side(*(lambda X=X: ask(X) for X in questions)) == expected


@pytest.mark.slow
@every_subject
def test_answers_and_saves_beside_a_learning_thread_are_those_of_some_moment(kind, learner):
    (X, y), size = rows(600 if kind == "river" else 4000), 1 if kind == "river" else 50
    parts = [(X[at : at + size], y[at : at + size]) for at in range(0, len(y), size)]
    question, alone = rows(1, seed=1)[0], Subject(kind, learner)
    moments = {alone.learn(*part).n_rows: alone.answers(question) for part in parts}
    subject, done = Subject(kind, learner).learn(*parts[0]), threading.Event()

    def learn():
        try:
            for at, part in enumerate(parts[1:]):
                subject.learn(*part)
                if at % (len(parts) // 4) == 0:  # However busy the machine, saves fall in between.
                    wait_until(lambda: subject.n_rows in saved_at, 20)
        finally:
            done.set()

    def predict():
        while not done.is_set():
            assert subject.answers(question) in moments.values()

    def save():
        while not done.is_set():
            saved = subject.reloaded()
            assert saved.answers(question) == moments[saved.n_rows]
            saved_at.add(saved.n_rows)

    saved_at = set()
    side_by_side(learn, predict, predict, save)
    assert len(saved_at) >= 4
    assert subject.answers(X[:50]) == alone.answers(X[:50])
    subject.assert_works()


@pytest.mark.slow
@every_subject
def test_threads_that_learn_from_the_first_row_lose_none(kind, learner):
    subject = Subject(kind, learner)

    def learn(seed):
        X, y = rows(600, seed)
        for at in range(0, 600, 30):
            subject.learn(X[at : at + 30], y[at : at + 30])
            copy.deepcopy(subject.object)

    side_by_side(*(lambda seed=seed: learn(seed) for seed in range(4)))
    assert subject.n_rows == 2400
    X, _ = rows(200, seed=9)
    assert (np.round(subject.labels(X)) % 2 == (X["a"] > 0)).mean() > 0.8
    subject.assert_works()


@pytest.mark.slow
def test_models_that_save_to_one_file_take_turns():
    models = [Model().learn(*rows(n)) for n in (100, 2000, 9000)]
    models[0].save("m.srmtds")

    def save(model):
        for _ in range(15):
            model.save("m.srmtds")
            assert Model.load("m.srmtds").rows_learned in (100, 2000, 9000)

    side_by_side(*(lambda model=model: save(model) for model in [*models, models[0]]))
    assert os.listdir() == ["m.srmtds"]


@pytest.mark.parametrize("learner", ["srmtds", "adaptive"])
def test_rivers_clone_with_attributes_is_a_trained_model_of_its_own(learner):
    (X, y), original = rows(900), Subject("river", learner)
    before, clone = original.learn(X[:500], y[:500]).answers(X), Subject("river", learner)
    clone.object = original.object.clone(include_attributes=True)
    assert clone.answers(X) == before
    clone.learn(X[500:], y[500:])
    assert original.answers(X) == before
    assert clone.answers(X) == original.learn(X[500:], y[500:]).answers(X)
