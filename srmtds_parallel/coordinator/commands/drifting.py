"""`drift`: how far rows without labels have moved from a saved model's training rows."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from ...combiners.base import SETTLED
from ...errors import InputError
from ...evaluation.drift import Drift
from ...model.reference import required
from ...settings import Settings
from ..job_control import JobControl, Progress
from ..row_counts import RowCounts
from ..startup.outputs import check_outputs, files_read
from .saved_model import SavedModel

_FEW_ROWS = 300


def drift(
    path: str, data: Sequence[str], settings: Settings, control: JobControl
) -> dict[str, Any]:
    counts, notices = RowCounts(), control.notices
    check_outputs({"--report": settings.report}, files_read(data, settings, path, control.config))
    saved = SavedModel.load(path, settings)
    with saved.to_predict(data, notices) as (model, source), closing(source.batches()) as batches:
        reference = required(model.reference(), path, "drift compares with")
        moves = Drift(model.freeze(SETTLED), reference, saved.state.discreet_schema())
        for parsed in batches:
            counts.note_bad(parsed)
            if len(good := parsed.where(parsed.good_rows())):
                control.stop.has_work_to_keep = True
                moves.take_names(good)
                moves.add(model.schema.encode(good, notices))
            control.on_progress(Progress("comparing", moves.n_rows, source.share_read))
            if control.stop.signal:
                break
        counts.warn(source.name, notices)
        if not moves.n_rows:
            raise InputError(f"{source.name} has no rows to compare")
        if (fewest := min(moves.n_rows, model.n_rows)) < _FEW_ROWS:
            notices.warn(
                f"with only {fewest} rows on one side, only a large move can be told from chance"
            )
        return moves.report() | {
            "rows": {"train": model.n_rows, "compared": moves.n_rows, "skipped": counts.n_bad},
            "interrupted": control.stop.signal is not None,
            "warnings": notices.warnings,
        }
