"""Opening a saved model, and the rows that it is to answer."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._compile import announcing, fallback_warning
from ...errors import InputError
from ...model import file, state, warming
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams.source import Purpose, Source
from ...support import helper_threads
from ...support.layer import InlineBackend
from ..resuming.origin import with_models_settings
from ..startup.conflicts import check_task
from ..startup.launcher import WorkerLauncher
from ..startup.machine import read_threads


class SavedModel(NamedTuple):
    path: str
    state: state.ModelState
    settings: Settings  # The command's, with the model's own.

    @staticmethod
    def load(path: str, settings: Settings) -> "SavedModel":
        body = file.read(path)
        settings, model = with_models_settings(settings, body, path), state.decode(body, path)
        check_task(settings)
        if not model.layout.n_classes:  # A numeric target counts as one class.
            raise InputError(f"{path} has not learned any rows")
        return SavedModel(path, model, settings)

    def with_fits_of(self, pipeline: Pipeline) -> "SavedModel":
        """With the fit that a pipeline of this model has made, if its file had none."""
        if self.state.is_export:
            return self
        return self._replace(state=pipeline.state()._replace(choice=self.state.choice))

    @contextlib.contextmanager
    def on_workers(
        self, data: Sequence[str], notices: Notices
    ) -> Iterator[tuple[Pipeline, Source]]:
        """Start the model on workers, to test every member on labelled rows."""
        schema = self.state.schema
        with WorkerLauncher(self.settings, notices, prefer_threads=True) as launcher:
            n_threads = launcher.settings.read_threads or 1
            source = Source(data, self.settings, notices, n_threads, Purpose.TEST, schema)
            backend = launcher.backend()
            yield Pipeline(launcher.settings, schema, backend, notices, self.state), source

    @contextlib.contextmanager
    def to_predict(
        self, data: Sequence[str], notices: Notices, keep: tuple[str, ...] = ()
    ) -> Iterator[tuple[Pipeline, Source]]:
        """Load the model for freezing. Threads share the rows, and --workers says how many."""
        settings, schema = self.settings, self.state.schema
        n_threads = read_threads(settings)
        source = Source(data, settings, notices, n_threads, Purpose.PREDICT, schema, keep=keep)
        with (
            announcing(lambda: notices.inform(warming.notice_of_compiling(settings))),
            helper_threads(settings.workers or n_threads),
        ):
            yield Pipeline(settings, schema, InlineBackend(), notices, self.state), source
        if warning := fallback_warning():
            notices.warn(warning)
