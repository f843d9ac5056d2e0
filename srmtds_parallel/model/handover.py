"""The *handover*: the rows that still wait for their labels when a backtest ends.

Whatever goes on from the saved model takes them over, so the log has no seam. They are in
FILE.waiting, since they may be many and hold cells as they were written. That file is a series of
records, each in a model file's form: the label join, and then the rows, as a checkpoint has them.
A run that may be resumed needs no such file, since its checkpoint has the same.
"""

import contextlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np

from ..combiners.base import Combiner
from ..errors import InputError, RunError, explain
from ..notices import Notices
from ..streams.columns import RawBatch, kept_cells
from ..streams.rows import ID, ParsedBatch, Schema
from ..streams.rows.spool import Spool
from ..support import Array, plural, require
from ..support.drafts import OWNER_ONLY, force_to_disk
from . import file
from .contexts import packed_for
from .file import codec
from .history.carrying import with_features
from .history.tracker import Tracker
from .pending import Context, PendingStore

ROWS_AT_ONCE = 16_000

_LENGTH_BYTES, _WHAT = 8, "the waiting rows"


def path_beside(model: str) -> str:
    return f"{os.path.realpath(model) if os.path.islink(model) else model}.waiting"


@contextlib.contextmanager
def replacing(model: str, records: Iterable[file.Body]) -> Iterator[None]:
    """The model is saved within this. The new file takes its place only after that."""
    with file.replacing(path_beside(model), OWNER_ONLY) as out:
        for data in map(file.pack, records):
            out.write(len(data).to_bytes(_LENGTH_BYTES) + data)
        out.flush()
        force_to_disk(out.fileno())
        yield


def _is_handover(path: str) -> bool:
    return file.is_model(file.start_of(path)[_LENGTH_BYTES:])


def check_writable(model: str) -> None:
    if os.path.lexists(path := path_beside(model)) and not _is_handover(path):
        raise InputError(f"saving {model} would destroy {path}; choose another name")


def remove(model: str) -> None:
    """An earlier model's rows are of no use to the one that has replaced it."""
    if _is_handover(path := path_beside(model)):
        try:
            os.remove(path)
        except OSError as error:
            raise RunError(f"cannot remove {path}: {explain(error)}") from None


def _records(source: IO[bytes], path: str) -> Iterator[file.Body]:
    size = os.fstat(source.fileno()).st_size
    while length := source.read(_LENGTH_BYTES):
        yield file.unpack(source.read(min(int.from_bytes(length), size)), path)


class Opened(NamedTuple):
    join: file.Body
    parts: Iterator[file.Body]


class Handover(NamedTuple):
    path: str
    mark: str  # The model and its handover both have it.
    n_waiting: int
    checkpoint: file.Body | None  # Its part `run`, if that has the rows.

    @staticmethod
    def of(model: str, body: file.Body) -> "Handover | None":
        with file.blamed_on(model):
            if not (own := (run := body.get("run") or {}).get("handover")):
                return None
            if "arrivals" in run:
                return Handover(model, "", int(own["n_waiting"]), run)
            return Handover(path_beside(model), str(own["mark"]), int(own["n_waiting"]), None)

    @contextlib.contextmanager
    def opened(self, notices: Notices) -> Iterator[Opened | None]:
        """Any fault within is blamed on the file. Without that, the model does without the rows."""
        if run := self.checkpoint:
            with file.blamed_on(self.path):
                part = run["prequential"] | {"rows": run["arrivals"]["rows"]}
                yield Opened(run["arrivals"]["join"], iter([part]))
            return
        with contextlib.ExitStack() as stack:
            try:
                records = _records(stack.enter_context(open(self.path, "rb")), self.path)
                head, cause = next(records, {}), "it is another model's"
            except OSError as error:
                head, cause = {}, explain(error)
            if head.get("mark") != self.mark:
                notices.warn(
                    f"the model's backtest left {plural(self.n_waiting, 'row')} waiting for labels "
                    f"in {self.path}, which cannot be used: {cause}. Their labels will match no id"
                )
                yield None
                return
            with file.blamed_on(self.path):
                yield Opened(head["join"], records)


class Waiting(NamedTuple):
    """Some of the rows, as `Model` and the service keep theirs."""

    ids: Array  # Their hashes.
    cells: RawBatch
    contexts: list[bytes]


def rows_in(part: file.Body) -> ParsedBatch:
    [parsed] = Spool(io.BytesIO(part["rows"])).batches()
    return parsed


def as_waiting(
    part: file.Body, schema: Schema, combiner: Combiner, tracker: Tracker | None
) -> Waiting:
    """Raise ValueError if the `part` is unsound."""
    parsed, pending, contexts = rows_in(part), PendingStore(may_use_disk=False), list[bytes]()
    pending.restore(part, len(parsed), schema, combiner)
    predictions = codec.decode(part["answers"]["predictions"], np.zeros((0, 0)))
    widths = codec.decode(part["answers"]["widths"], np.zeros((0, 2), np.int64))[:, 1]
    require(len(predictions) == len(widths) == len(parsed), _WHAT)
    changes = np.flatnonzero(np.diff(widths)) + 1
    for start, stop in itertools.pairwise([0, *changes.tolist(), len(parsed)]):
        numbers = np.arange(start, stop)
        own = predictions[numbers, : widths[start]], pending.encodings(numbers)
        context = Context(*own, pending.inputs(numbers))
        contexts += packed_for(context, schema) if widths[start] else [b""] * numbers.size
    if tracker and parsed.history is not None:
        contexts = with_features(contexts, parsed.history, tracker.tag)
    return Waiting(parsed.stamps[ID], kept_cells.of_parsed(parsed), contexts)
