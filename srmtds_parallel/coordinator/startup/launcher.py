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

_WARM_UP = "srmtds_parallel.model.warming:warm_up_worker"
_DEFERRING_WARM_UP = "srmtds_parallel.model.warming:warm_up_deferring_worker"


def _defers(settings: Settings) -> bool:
    """Whether the run starts without its members. See `model.refitting`."""
    is_live = settings.prequential or settings.vote == "live" or settings.labels
    return settings.can_refit and not (is_live or settings.resume or settings.from_model)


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
            entry = _DEFERRING_WARM_UP if _defers(settings) else _WARM_UP
            self._server = layer.ForkServer(entry, settings.reference)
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
        from ..._compile import run_all
        from ...model import compilers, warming
        from . import compiling

        settings, defers = self.settings, _defers(self.settings)
        what = settings.reference, settings.prequential, defers
        parts = compiling.parts_of(*what)
        with contextlib.ExitStack() as stack:
            if not (settings.scheduler or warming.is_compiled(settings, defers)):
                self._notices.inform(warming.notice_of_compiling(settings))
                entry = f"{compiling.__name__}:help_to_compile"
                stack.enter_context(compilers.on_spare_cpus(entry, what, 2 if self._server else 1))
            elif (self._server or settings.scheduler) and not defers:
                parts.pop()  # The workers load the members' for themselves.
            run_all(parts)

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
