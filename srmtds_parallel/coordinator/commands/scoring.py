"""From a source's rows to the columns that `predict` writes."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from ..._compile import fallback_warning
from ...model.cautions import warn_of_vote
from ...model.explaining import Explainer
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...streams.columns import Column
from ...streams.output.predictions import Output, columns_of, names_of
from ...streams.rows import ParsedBatch
from ...streams.source import Source
from ...support import listing
from ...tasks.base import task_of
from ..asking import with_answers
from ..row_counts import RowCounts

_EXPLAINED_AT_ONCE = 500  # Rows. Progress and Ctrl-C wait for so many.


class Scored(NamedTuple):
    """Some rows of the output. There are none while the input keeps us waiting."""

    n_rows: int = 0
    kept: dict[str, Column] = {}  # noqa: RUF012
    own: list[Column] = []  # noqa: RUF012


def _in_parts(batches: Iterable[ParsedBatch]) -> Iterator[ParsedBatch]:
    """A live source's empty batches are passed on, so that a signal is noticed."""
    for parsed in batches:
        yield from parsed.split_at_multiples(_EXPLAINED_AT_ONCE, 0) if len(parsed) else [parsed]


class Scorer:
    def __init__(self, model: Pipeline, path: str, output: Output, notices: Notices) -> None:
        self._model, self._n_reasons = model, min(output.n_reasons, len(model.schema.attributes))
        self._predictor = model.freeze(model.options()._replace(member=output.tree))
        self._own = task_of(model.settings).columns(model, output, notices)
        self.names, self._explainer = names_of(self._own, self._n_reasons), None
        if self._n_reasons:
            predictor = model.freeze(model.options().without_bounds())
            self._explainer = Explainer(predictor, model.reference(), path, model.tracker)

    @property
    def needs_one_order(self) -> str | None:
        """Why a row's answer depends on the rows before it."""
        tracker = self._model.tracker
        if tracker and tracker.history and not self._model.settings.horizon:
            is_read = any(feature.is_derived for feature in self._predictor.encoder.features)
            return f"reads the history of {listing(tracker.entities)}" if is_read else None
        return "leans on the latest targets" if self._predictor.trail.size else None

    def scored(
        self, source: Source, counts: RowCounts, notices: Notices
    ) -> Generator[Scored, None, None]:
        """The caller adds the rows to `counts.n_used` once it has written them."""
        model, explainer = self._model, self._explainer
        with closing(source.batches()) as rows:
            batches = with_answers(rows, model.tracker, source, notices)
            for parsed in _in_parts(batches) if explainer else batches:
                if not len(parsed):
                    yield Scored()
                    continue
                counts.note_bad(parsed)
                batch, first, reasons = model.schema.encode(parsed, notices), counts.n_used, None
                warn_of_vote(model, n_ahead=first + len(parsed))
                predictions = self._predictor.predict(batch, first)
                if explainer:
                    found = explainer.explain(batch, self._own.explained(predictions), first)
                    reasons = found.reasons(self._n_reasons)
                if warning := fallback_warning():  # Now, since the input may never end.
                    notices.warn(warning)
                own = columns_of(self._own, predictions, reasons, parsed.good_rows())
                yield Scored(len(parsed), dict(parsed.kept), own)
