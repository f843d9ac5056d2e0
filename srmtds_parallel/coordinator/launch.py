"""The start of a run. It imports nothing heavy until the workers' server is loading beside it."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _layer
from ..errors import RunError
from ..settings import Settings
from .machine import fit_to_machine
from .notices import collect_warnings, warn_of_idle_settings
from .origin import find_origin
from .progress import OnProgress
from .stopping import Stop

log = logging.getLogger("srmtds")

_WARM_UP = "srmtds_parallel.model.grove:warm_up"


class Crew(contextlib.ExitStack):
    """Where a run's trees will live. Everything that it starts ends with it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings, self._server = fit_to_machine(settings), None
        if self.settings.workers:
            self._server = _layer.ForkServer(_WARM_UP, settings.learner)
            self.callback(self._server.close)

    def backend(self, n_threads: int = 1) -> "_layer.Backend":
        """A back end with its kernels loaded."""
        from .._compile import is_cached
        from ..model import ensemble, grove, learners
        from ..streams.limits import MAX_CLASSES

        if not is_cached(learners.learner_named(self.settings.learner).learn):
            log.info("compiling the %s kernels; later runs start at once", self.settings.learner)
        ensemble.warm_up()
        backend: _layer.Backend
        if self._server is None:
            grove.warm_up(self.settings.learner)
            backend = _layer.InlineBackend(n_threads)
        else:
            self._server.is_ready(timeout=3600)
            slot_bytes = max(4 * 2**20, 2**18 + 8 * MAX_CLASSES * self.settings.trees)
            backend = _layer.LocalBackend(self._server, self.settings.workers or 1, slot_bytes)
        self.callback(backend.close)
        return backend


@contextlib.contextmanager
def crew_for(settings: Settings) -> Iterator[Crew]:
    with Crew(settings) as crew:
        try:
            yield crew
        except _layer.WorkerError as error:
            raise RunError(str(error)) from None


def run(
    data: Sequence[str], settings: Settings, stop: Stop, on_progress: OnProgress = lambda _: None
) -> dict[str, Any]:
    """Train on `data`, evaluate, and return the report; with `--report` also the `model`."""
    started = time.perf_counter()
    with collect_warnings() as warnings:
        origin = find_origin(data, settings)
        warn_of_idle_settings(origin.settings)
        with crew_for(origin.settings) as crew:
            from .session import Session

            session = Session(data, origin, crew, stop, on_progress)
            report = session.run(started)
            if settings.report:
                report["model"] = session.describe_model(report["best_tree"])
    return report | {"warnings": warnings, "wall_seconds": time.perf_counter() - started}
