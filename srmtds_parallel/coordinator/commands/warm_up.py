"""`warm-up`: compiling all that some learners may need, by using each of them on made-up rows."""

import contextlib
import json
import os
import tempfile
from collections.abc import Sequence

import numpy as np

from ..._compile import cache
from ...errors import RunError, explain
from ...model import compilers, event_warming, observing, state, warming
from ...model.history.history import SHARED_STEPS
from ...model.local import LocalModel
from ...notices import Notices
from ...registry import TASKS
from ...settings import DECLARATIONS, Settings
from ...streams.formats.decimals import sifted
from ...support import helper_threads
from .. import launch
from ..job_control import JobControl

_ROWS = "gen:transactions,rows=3000"
_EVENTS = {"datetime": "time", "hashed": "merchant", "text": "description"}


def warm_up(names: Sequence[str], notices: Notices) -> None:
    """Compile the kernels of these learners, for each task that they can do."""
    known = dict.fromkeys(map(DECLARATIONS["learner"].parse, names))
    jobs = [(name, task.name) for name in known for task in TASKS.values() if name in task.learners]
    if not cache.is_writable():
        raise RunError(warming.unwritable_cache())
    cache.failed_writes.clear()
    with (
        tempfile.TemporaryDirectory() as folder,  # For the other processes too, which get killed.
        compilers.on_spare_cpus(f"{__name__}:help_to_warm_up", [jobs, folder]),
    ):
        for name, task in jobs:
            notices.inform(f"preparing {name} for {task}")
            _use(name, task, folder)
            if cache.failed_writes:
                cause = explain(cache.failed_writes[0])
                raise RunError(f"cannot keep the kernels in {cache.cache_folder()}: {cause}")
    notices.inform(f"the kernels are in {cache.cache_folder()}")


def help_to_warm_up(request: str) -> None:
    number, (jobs, folder) = json.loads(request)
    with contextlib.suppress(RunError):  # The first process meets the same, and reports it.
        for name, task in compilers.in_own_order(jobs, number):
            _use(name, task, folder)


def _use(name: str, task: str, folder: str) -> None:
    with compilers.no_more():
        _run(name, task, os.path.join(folder, str(os.getpid())))
        _use_in_python(name, task)
        event_warming.warm_up_labels(Settings.of({"learner": name, "task": task}))
        with helper_threads(2):
            event_warming.warm_up_history(SHARED_STEPS)
        event_warming.warm_up_history()
        event_warming.warm_up_series()
        sifted(b"1,2\n", np.ones(2, np.bool_), ",", ".")


def _run(name: str, task: str, save: str) -> None:
    """A tiny run with all that has kernels of its own: events, weights, delay and a checkpoint."""
    is_numeric = TASKS[task].task.target.is_numeric
    own = {"target": "amount"} if is_numeric else {"class_weight": "balanced"}
    given = _EVENTS | own | {"learner": name, "task": task, "workers": 0}
    given |= {"prequential": True, "label_delay": 10, "save": save}
    given |= {"vote": "live"} if is_numeric else {}
    launch.run([_ROWS], Settings.of(given), JobControl())
    saved = state.load(save)  # A regressor's trail has a kernel too.
    saved.predictor(saved.settings).predict_features(np.zeros((len(saved.features), 1)))


def _use_in_python(name: str, task: str) -> None:
    given, x = {"learner": name, "task": task}, np.arange(400.0)
    model = LocalModel.new(1, given)
    classes = x // 4 % 70
    is_numeric = TASKS[task].task.target.is_numeric
    few, many = (np.sin(x), np.sin(x)) if is_numeric else (classes % 2, classes)
    model.learn({"x": x % 7}, few, sample_weight=1 + x % 3)
    model.explain({"x": x[:1]})
    observing.observe(model, {"x": x[:1]}, [0], as_numbers=True)
    observing.label(model, [0], few[:1])
    if (rows := model.dict_rows()) and (answer := rows.ask({"x": 0.0})):
        rows.learn({"x": 0.0}, 0, answer[1])
    # Many classes bring the boost of the likeliest, and make a booster with little memory shrink.
    model = LocalModel.new(1, given | {"hashed": "x", "max_memory": "256KB"})
    model.learn({"x": x % 70}, many)
