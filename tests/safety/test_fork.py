import os
import subprocess
import sys
import threading
import traceback

import pytest
from helpers import ROOT, wait_until
from safety.subjects import Subject, every_subject, rows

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


@every_subject
def test_a_fork_beside_a_learning_thread_gets_a_whole_model(kind, learner):
    (X, y), done = rows(1500), threading.Event()
    subject = Subject(kind, learner).learn(X, y)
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


def test_a_model_on_threads_saves_while_python_exits():
    text = "atexit.register(lambda: print(model.save('m') or Model.load('m').rows_learned))"
    assert script(text) == "100\n"
