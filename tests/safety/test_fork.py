import os
import subprocess
import sys
import threading
import time
import traceback

import pytest
from helpers import ROOT, wait_until
from safety.subjects import Subject, every_subject, rows

from srmtds_parallel import Model

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


def in_a_child(call):
    if not (pid := os.fork()):
        try:
            call()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    try:
        status = wait_until(lambda: (found := os.waitpid(pid, os.WNOHANG))[0] and found, 60)[1]
    except AssertionError:
        os.kill(pid, 9)
        raise
    assert os.waitstatus_to_exitcode(status) == 0


@every_subject
def test_a_forked_child_predicts_learns_and_saves(kind, learner):
    (X, y), subject = rows(1500), Subject(kind, learner)
    before = subject.learn(X[:900], y[:900]).answers(X[:50])
    after = subject.reloaded().learn(X[900:], y[900:]).answers(X[:50])

    def use():
        assert subject.answers(X[:50]) == before
        assert subject.learn(X[900:], y[900:]).answers(X[:50]) == after
        subject.assert_works()

    in_a_child(use)
    assert subject.answers(X[:50]) == before


@pytest.mark.slow
@every_subject
def test_a_fork_beside_a_learning_thread_gets_a_whole_model(kind, learner):
    (X, y), done = rows(1500), threading.Event()
    effort = {"effort": 0.1} if learner in ("hybrid", "regression") else {}  # Each child fits.
    subject = Subject(kind, learner, **effort).learn(X, y)
    subject.assert_works()

    def learn():
        while not done.is_set():
            subject.learn(X, y)

    thread = threading.Thread(target=learn)
    thread.start()
    try:
        for _ in range(5):
            in_a_child(subject.assert_works)
    finally:
        done.set()
        thread.join()
    subject.assert_works()


def test_a_fork_beside_a_call_that_uses_two_models():
    class Asking(Model):
        def predict_proba(self, X):
            time.sleep(0.002)
            return (inner.predict_proba(X) + super().predict_proba(X)) / 2

    (X, y), done = rows(50), threading.Event()
    inner = Model().learn(X, y)
    outer = Asking().learn(X, y)
    expected = outer.predict(X).tolist()

    def predict():
        while not done.is_set():
            outer.predict(X)

    def check():
        assert outer.predict(X).tolist() == expected

    (thread := threading.Thread(target=predict)).start()
    try:
        for _ in range(10):
            in_a_child(check)
    finally:
        done.set()
        thread.join()


def script(text):
    start = "import atexit, os, time\nfrom srmtds_parallel import Model\n"
    start += "X, y = [[0], [1]] * 50, [0, 1] * 50\nmodel = Model(threads=2).learn(X, y)\n"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    arguments = [sys.executable, "-W", "ignore", "-c", start + text]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_a_child_outlives_its_parent():
    text = """
parent = os.getpid()
if not os.fork():
    while os.getppid() == parent:
        time.sleep(0.01)
    print(model.learn(X, y).predict([[1]]), model.rows_learned)
"""
    assert script(text) == "[1] 200\n"


def test_ctrl_c_while_a_fork_waits_reaches_the_parent_and_spares_the_child():
    text = """
import signal, threading
class Slow:
    def __array__(self, **_):
        inside.set()
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.2)
        return numpy.zeros((1, 1))
import numpy
inside = threading.Event()
threading.Thread(target=model.predict, args=[Slow()]).start()
inside.wait()
try:
    if not os.fork():
        print(model.predict([[1]]), flush=True)
        os._exit(0)
    time.sleep(30)
except KeyboardInterrupt:
    os.wait()
    print("interrupted")
"""
    assert script(text) == "[1]\ninterrupted\n"


def test_a_model_on_threads_saves_while_python_exits():
    text = "atexit.register(lambda: print(model.save('m') or Model.load('m').rows_learned))"
    assert script(text) == "100\n"
