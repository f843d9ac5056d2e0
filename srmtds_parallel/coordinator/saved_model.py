"""Opening a saved model, and the rows that it is to answer."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError
from ..model import file, state
from ..model.ensemble import Ensemble
from ..notices import Notices
from ..settings import Settings
from ..streams.source import Purpose, Source
from .conflicts import check_task
from .launcher import WorkerLauncher
from .origin import with_models_settings


class SavedModel(NamedTuple):
    path: str
    state: state.ModelState
    settings: Settings  # The command's, with the model's own.

    @staticmethod
    def load(path: str, settings: Settings) -> "SavedModel":
        body = file.read(path)
        settings, model = with_models_settings(settings, body, path), state.decode(body, path)
        check_task(settings)
        if not model.layout.n_classes:
            raise InputError(f"{path} has not learned any rows")
        return SavedModel(path, model, settings)

    @contextlib.contextmanager
    def opened(
        self, data: Sequence[str], purpose: Purpose, notices: Notices, keep: tuple[str, ...] = ()
    ) -> Iterator[tuple[Ensemble, Source]]:
        schema = self.state.schema
        with WorkerLauncher(self.settings, notices, prefer_threads=True) as launcher:
            n_threads = launcher.settings.read_threads or 1
            source = Source(data, self.settings, notices, n_threads, purpose, schema, keep=keep)
            backend = launcher.backend()
            yield Ensemble(launcher.settings, schema, backend, notices, self.state), source
