"""Starting an ensemble's workers. Nothing heavy is imported until their server loads beside us."""

import contextlib
import dataclasses
import importlib.util
from types import TracebackType
from typing import Any

from ..._version import __version__
from ...errors import InputError, RunError
from ...notices import Notices
from ...settings import Settings
from ...support import helper_threads, layer, usable_cpus
from .machine import fit_to_machine, has_worker_processes

_WARM_UP = "srmtds_parallel.model.members:warm_up"


def _slot_bytes() -> int:
    """A limit on the size of files holds for the ring too. Smaller batches only cost time."""
    import resource  # Not every system has it.

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    most = 32 * 2**20
    return most if limit == resource.RLIM_INFINITY else max(4 * 2**20, min(most, limit // 5))


class WorkerLauncher:
    """A context that starts workers. Everything that it starts ends with it."""

    def __init__(
        self, settings: Settings, notices: Notices, client: Any = None, prefer_threads: bool = False
    ) -> None:
        """`client` is the caller's own connection to the cluster that the settings name.

        `prefer_threads` spares a short job the start of processes, unless it asks for --workers.
        """
        self._notices, self._client, self._started = notices, client, contextlib.ExitStack()
        self._prefer_threads = prefer_threads
        self.start_with(settings)

    def start_with(self, settings: Settings) -> None:
        """Replace the settings, before the back end has started."""
        self._started.close()
        self._of_settings = Notices()  # They are passed on once the settings are final.
        self.settings, self._n_threads = fit_to_machine(settings, self._of_settings), 1
        self._server: layer.ForkServer | None = None
        if settings.scheduler:
            if not importlib.util.find_spec("distributed"):
                raise InputError("--scheduler needs Dask: install this package's `dask` extra")
        elif self._prefer_threads and settings.workers is None:
            self.settings = dataclasses.replace(self.settings, workers=0)
            self._n_threads = min(usable_cpus(), settings.trees)
        elif not has_worker_processes():
            self._n_threads = self.settings.workers or 1
        elif self.settings.workers:
            self._server = layer.ForkServer(_WARM_UP, settings.reference)
            self._started.callback(self._server.close)

    def __enter__(self) -> "WorkerLauncher":
        self._helpers = helper_threads(self.settings.read_threads or 1)
        self._helpers.__enter__()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        try:
            self._started.close()
        finally:
            self._helpers.__exit__(None, None, None)
        if error is not None and isinstance(error, layer.WorkerError):
            raise RunError(str(error)) from None

    def backend(self) -> "layer.Backend":
        """A back end with its kernels loaded."""
        from ..._compile import fallback_warning
        from ...streams.rows.limits import MAX_CLASSES
        from ...trees.core.layout import Layout

        for warning in self._of_settings.warnings:
            self._notices.warn(warning)
        settings, description = self.settings, self.settings.description
        learner = description.learner(settings, Layout.empty()._replace(n_classes=MAX_CLASSES))
        self._load_kernels()
        if fallback := fallback_warning():
            self._notices.warn(fallback)
        backend: layer.Backend
        if settings.scheduler:
            backend = self._join_cluster()
        elif self._server is None:
            backend = layer.InlineBackend(self._n_threads)
        else:
            self._server.wait_until_ready()
            slot_bytes = max(_slot_bytes(), 2**18 + 2 * learner.output_bytes * settings.trees)
            backend = layer.LocalBackend(self._server, settings.workers or 1, slot_bytes)
        self._started.callback(backend.close)
        return backend

    def _load_kernels(self) -> None:
        from ...model.warming import is_compiled, notice_of_compiling
        from . import compiling

        settings, with_alarms = self.settings, self.settings.prequential
        *own, of_members = compiling.parts_of(settings.reference, with_alarms)
        with contextlib.ExitStack() as stack:
            if must_compile := not settings.scheduler and not is_compiled(settings):
                self._notices.inform(notice_of_compiling(settings))
                n_compiling = 2 if self._server else 1
                stack.enter_context(compiling.on_spare_cpus(settings, with_alarms, n_compiling))
            for part in own:
                part()
            if must_compile or not (self._server or settings.scheduler):
                of_members()

    def _join_cluster(self) -> "layer.Backend":
        settings = self.settings
        try:
            backend = layer.ClusterBackend(
                scheduler=self._client or settings.scheduler,
                n_workers=settings.workers,
                n_members=settings.trees,
                preload=[_WARM_UP, settings.reference],
                version=__version__,
                timeout=settings.worker_timeout,
                warn=self._notices.warn,
            )
        except layer.ClusterError as error:
            raise InputError(str(error)) from None
        self.settings = dataclasses.replace(settings, workers=backend.n_workers)
        return backend
