"""The start of a run. It imports nothing heavy until the workers' server is loading beside it."""

import contextlib
import dataclasses
import importlib.util
import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any

from .. import __version__, _layer
from ..errors import InputError, RunError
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

    def __init__(self, settings: Settings, client: Any = None) -> None:
        """`client` is the caller's own connection to the cluster that the settings name."""
        super().__init__()
        self._client = client
        self.settings, self._server = fit_to_machine(settings), None
        if settings.scheduler and not importlib.util.find_spec("distributed"):
            raise InputError("--scheduler needs Dask: install this package's `dask` extra")
        if self.settings.workers and not settings.scheduler:
            self._server = _layer.ForkServer(_WARM_UP, settings.learner)
            self.callback(self._server.close)

    def backend(self, n_threads: int = 1) -> "_layer.Backend":
        """A back end with its kernels loaded."""
        from .._compile import is_compiled
        from ..model import ensemble, grove, learners
        from ..streams.limits import MAX_CLASSES

        if not self.settings.scheduler and not is_compiled(
            learners.learner_named(self.settings.learner).learn
        ):
            log.info("compiling the %s kernels; later runs start at once", self.settings.learner)
        ensemble.warm_up()
        backend: _layer.Backend
        if self.settings.scheduler:
            backend = self._join_cluster()
        elif self._server is None:
            grove.warm_up(self.settings.learner)
            backend = _layer.InlineBackend(n_threads)
        else:
            self._server.is_ready(timeout=3600)
            slot_bytes = max(4 * 2**20, 2**18 + 8 * MAX_CLASSES * self.settings.trees)
            backend = _layer.LocalBackend(self._server, self.settings.workers or 1, slot_bytes)
        self.callback(backend.close)
        return backend

    def _join_cluster(self) -> "_layer.Backend":
        settings = self.settings
        sizes, preload = (settings.workers, settings.trees), [_WARM_UP, settings.learner]
        try:
            backend = _layer.ClusterBackend(
                self._client or settings.scheduler, *sizes, preload, __version__
            )
        except _layer.ClusterError as error:
            raise InputError(str(error)) from None
        self.settings = dataclasses.replace(settings, workers=backend.n_workers)
        return backend


@contextlib.contextmanager
def crew_for(settings: Settings, client: Any = None) -> Iterator[Crew]:
    with Crew(settings, client) as crew:
        try:
            yield crew
        except _layer.WorkerError as error:
            raise RunError(str(error)) from None


def run(
    data: Sequence[str],
    settings: Settings,
    stop: Stop,
    on_progress: OnProgress = lambda _: None,
    client: Any = None,
) -> dict[str, Any]:
    """Train on `data`, evaluate, and return the report; with `--report` also the `model`."""
    started = time.perf_counter()
    with collect_warnings() as warnings:
        origin = find_origin(data, settings)
        warn_of_idle_settings(origin.settings)
        with crew_for(origin.settings, client) as crew:
            from .session import Session

            session = Session(data, origin, crew, stop, on_progress)
            report = session.run(started)
            if settings.report:
                report["model"] = session.describe_model(report["best_tree"])
    return report | {"warnings": warnings, "wall_seconds": time.perf_counter() - started}
