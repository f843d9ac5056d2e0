"""A service to test: as a real process, or its routes' work in this one."""

import contextlib
import http.client
import json
import re
import signal
import threading
import time

import numpy as np
from helpers import start, wait_until

from srmtds_parallel.combiners.base import SETTLED
from srmtds_parallel.model import file, state
from srmtds_parallel.model.pipeline import Pipeline
from srmtds_parallel.notices import Notices
from srmtds_parallel.service.core import Service
from srmtds_parallel.service.learning.messages import Wanted
from srmtds_parallel.service.learning.worker import work
from srmtds_parallel.service.requests import bodies
from srmtds_parallel.service.settings import SERVICE_DECLARATIONS, ServiceSettings
from srmtds_parallel.service.storage.folder import Folder
from srmtds_parallel.service.web.responses import json_response
from srmtds_parallel.service.web.routes import POSTS
from srmtds_parallel.service.web.status import Status
from srmtds_parallel.settings import Settings
from srmtds_parallel.support.layer import InlineBackend

_NOT_LEARNED = {"settings", "schema", "run", "service", "first_rows", "choice", "test"}
_NOT_LEARNED |= {"waiting", "history"}  # These are of the events.
JSON = {"Content-Type": "application/json"}


class Server:
    """A context. `headers` go with every request."""

    def __init__(self, *flags, state="live", port=0, **options):
        self.process = start("serve", "--state", state, "--port", port, *flags, **options)
        self.headers, self.log = {}, ""
        while not (found := re.search(r"serving http://127.0.0.1:(\d+)", self.log)):
            self.log += (line := self.process.stderr.readline())
            assert line, self.log
        self.port = int(found[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def stop(self, number=signal.SIGTERM):
        if self.process.returncode is None:
            self.process.send_signal(number)
            self.log += self.process.communicate(timeout=60)[1]
        return self.process.returncode

    def ask(self, path, body=None, headers=None):
        return ask(self.port, path, body, self.headers | (headers or {}))

    def __call__(self, path, **body):
        """The reply to a request that must succeed."""
        status, reply, _ = self.ask(path, body or None)
        assert status == 200, reply
        return reply

    def settled(self):
        """The status, once all that was accepted is learned."""
        return wait_until(lambda: not (status := self("/status"))["queued"] and status)


def ask(port, path, body=None, headers=None):
    """The status, the reply and the headers."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        data = json.dumps(body) if isinstance(body, dict) else body
        method, usual = ("GET", {}) if body is None else ("POST", JSON)
        client.request(method, path, data, usual | (headers or {}))
        response = client.getresponse()
        reply, is_json = response.read(), response.headers["content-type"] == "application/json"
        return response.status, json.loads(reply) if is_json else reply, response.headers


def on_a_thread(theirs):
    """A worker that is spared the seconds that a process takes, and that sees a test's patches."""
    thread = threading.Thread(target=work, args=[theirs, lambda: None], daemon=True)
    thread.start()
    return lambda: thread.join() or "has ended"


class Local:
    """Without HTTP, and with its worker on a thread. A refusal is raised."""

    def __init__(self, state="live", **given):
        limits, self.notices = ServiceSettings.of(given | {"state": state}), Notices()
        of_model = Settings.of({k: x for k, x in given.items() if k not in SERVICE_DECLARATIONS})
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(contextlib.closing(Folder(state)))
            given = of_model.explicit_values()
            self.service = Service(folder, given, limits, self.notices, on_a_thread)
            stack.callback(self.service.learning.stop)
            self._stack = stack.pop_all()
        self.status = Status(self.service, self.notices)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def kill(self):
        """End the worker without a checkpoint."""
        self.service.learning.close()

    def __call__(self, path, **body):
        service = self.service
        work = {"/predict": service.predict, "/labels": service.label, "/learn": service.learn}
        parsed = bodies.parse(json.dumps(body).encode(), *POSTS[path])
        return json.loads(json_response(work[path](parsed)).body)

    def settled(self):
        self.model_file()
        return self.status.report()

    def model_file(self):
        return self.service.fetch(Wanted.MODEL_FILE).result(60)[1].tobytes()

    def kept(self):
        """The number of the version with all that was accepted, which is now a kept one."""
        self.settled()
        return self.service.fetch(Wanted.CHECKPOINT).result(60)[0]


def learned_parts(data):
    """Of a model file: all that learning changes, with any work that it has put off."""
    body = file.unpack(data, "the model")
    if "refit" in body:
        model = state.decode(body, "the model")
        pipeline = Pipeline(model.settings, model.schema, InlineBackend(), Notices(), model)
        pipeline.catch_up()
        pipeline.fits(SETTLED)
        body = file.unpack(file.pack(state.encode(pipeline.state())), "the model")
    return {name: body[name] for name in body.keys() - _NOT_LEARNED}


def split(rows, target="label"):
    return [{k: x for k, x in row.items() if k != target} for row in rows], [
        r[target] for r in rows
    ]


class FakeClock:
    """Takes the place of the service's clock and the system's, beginning a day ago."""

    def __init__(self, local):
        self.time, self.skew = time.time() - 86_400, 0.0
        self.install(local)

    def install(self, local):
        local.service.store.clock = self
        local.status = Status(local.service, local.notices)

    def now(self):
        return self.time

    def run(self, local, seconds, step=1):
        for _ in range(seconds // step):
            self.time += step
            local.status.sample()


def teach(local, n_rows, is_flipped=False, noise=None):
    """Rows are answered, and then get their labels: classes, or with some `noise` numbers."""
    first = local.service.store.counts.last_event
    random, ids = np.random.default_rng(first), list(range(first, first + n_rows))
    x = random.normal(size=n_rows)
    labels = np.where((x + 0.2 * random.normal(size=n_rows) > 0) != is_flipped, "yes", "no")
    labels = labels if noise is None else x + noise * random.normal(size=n_rows)
    local("/predict", rows=[{"x": each} for each in x.tolist()], ids=ids)
    local("/labels", ids=ids, labels=labels.tolist())
    return local.settled()
