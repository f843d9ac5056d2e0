"""The model as it leaves the worker: frozen for the service, or as a file."""

from typing import Any

import numpy as np

from ...encoders.history_screen import Screen
from ...model import file, state
from ...refit.fit import Fit
from ...refit.state import RefitState
from ...support import Array
from .messages import Published
from .progress import Progress


class Publisher:
    def __init__(self, progress: Progress) -> None:
        self._progress, self._derived = progress, progress.trainer.pipeline.schema.derived

    def _frozen(self) -> Published:
        progress, reader = self._progress, self._progress.ingest.reader
        pipeline = progress.trainer.pipeline
        predictor = pipeline.freeze(pipeline.options(), keeps_context=True)
        final = predictor.fits.final
        is_whole = pipeline.refitting and pipeline.refitting.refitter.sample.is_whole
        held_out = final.fits[0].held_out if final and is_whole else None
        first_rows = reader.first_rows and reader.first_rows.as_data()
        own = predictor, reader.plan, first_rows, pipeline.summary, held_out
        return Published(
            progress.position, progress.trainer.awaits_fit, *own, progress.quality.report()
        )

    def published(self) -> tuple[Published, list[Any]]:
        """The frozen model, which shares the pipeline's arrays, and its parts that never change."""
        published = self._frozen()
        predictor = published.predictor
        final, _, running = predictor.fits
        lasting: list[Any] = [published.plan, predictor.settings]
        lasting += [part for fit in (final, running) if fit for part in (*fit.fits, *fit.merged)]
        # The pipeline sets this one field of a schema.
        derived, self._derived = self._derived, predictor.schema.derived
        return published, lasting + [predictor.schema] * (derived == self._derived)

    def model_file(self) -> Array:
        return _bytes_of(state.encode(self._progress.trainer.as_file(), copies=False))

    def frozen_file(self) -> Array:
        """A model file for a replica, which answers as the published model does. It has no rows."""
        pipeline, settings = self._progress.trainer.pipeline, self._progress.start.settings
        model, final = pipeline.state(), pipeline.fits(pipeline.options()).final
        if model.refit:
            first, top_up = [*(final.fits if final else ()), Fit.none(), Fit.none()][:2]
            refit = RefitState(
                model.refit.totals, model.refit.sample, first, top_up, model.refit.running
            )
            model = model._replace(refit=refit.exported(np.zeros(0), has_running=True))
        members = [pipeline.learner.only_predicting(each) for each in model.members]
        encoder = model.encoder._replace(
            watch=model.encoder.watch.without_rows(), screen=Screen.new()
        )
        model = model._replace(
            members=members, encoder=encoder, summary=model.summary.without_sample()
        )
        reference = self._frozen().reference()
        model = model._replace(is_export=True, reference=reference, first_rows=None, tracker=None)
        service = {"settings": settings.explicit_values()}
        return _bytes_of(state.encode(model, copies=False) | {"service": service})


def _bytes_of(body: file.Body) -> Array:
    return np.frombuffer(b"".join(file.pieces_of(body)), np.uint8)
