"""A source: inputs read in order as one stream of blocks. Every command reads through it."""

import contextlib
import dataclasses
import enum
import functools
import time
from collections.abc import Callable, Generator, Iterator, Sequence

from .._names import key, listing
from ..errors import InputError
from ..notices import Notices
from ..settings import Settings
from .columns.cells import Cells
from .columns.plan import Plan, find_columns
from .columns.planning import check_columns, plan_from, plan_training, with_late_columns
from .formats.context import ParseJob, ReadContext
from .formats.text import display_name, is_live
from .inputs import check_input, read_input
from .prefetch import prefetch
from .rows.block import IDLE, Block, Header
from .rows.schema import Schema

_Parsed = tuple[Cells, Block | None]


class Purpose(enum.Enum):
    TRAIN = enum.auto()
    TEST = enum.auto()
    PREDICT = enum.auto()


class Source:
    """Blocks still hold their bad rows if those are to be skipped, and their rows without a label.

    The columns of a `schema` keep their roles; the source reads it when it starts, and never
    changes it. Training infers the roles of other columns; testing and predicting ignore them.
    """

    def __init__(
        self,
        paths: Sequence[str],
        settings: Settings,
        notices: Notices,
        n_threads: int = 1,
        purpose: Purpose = Purpose.TRAIN,
        schema: Schema | None = None,
        keep: tuple[str, ...] = (),
    ) -> None:
        """`keep` names columns to carry along as text."""
        if not paths:
            raise InputError("no input was named")
        for path in paths:
            check_input(path, settings.input_format)
        self._paths, self._settings, self._notices = paths, settings, notices
        self._schema, self._keep = schema, keep
        self._is_training = purpose is Purpose.TRAIN
        self._needs_target = purpose is not Purpose.PREDICT
        self._context = ReadContext(settings, notices, n_threads)
        self._plan: Plan | None = None
        self._n_finished, self._keys_seen = 0, set[str]()
        self.name = ", ".join(map(display_name, paths))
        self.live = any(map(is_live, paths))
        self.seconds = 0.0  # CPU time of all reading threads.

    def blocks(self) -> Generator[Block, None, None]:
        """The rows, up to --max-rows. A block is empty whenever the input keeps us waiting."""
        left, started = self._settings.max_rows, time.monotonic()
        has_said = self._schema is not None or not self.live
        with contextlib.closing(self._parsed()) as results:
            for parsed in results:
                if parsed is None:
                    if not has_said and self._plan is None and time.monotonic() > started + 1:
                        has_said, n = True, self._settings.infer_rows
                        self._notices.inform(
                            f"waiting for the first {n:,} rows of {self.name} (--infer-rows)"
                        )
                    yield IDLE
                    continue
                block = self._finish(*parsed)
                if left is not None:
                    block, left = block[:left], left - min(left, len(block))
                strict = self._settings.on_bad_rows == "error"
                if strict and block.fault and block.bad is not None and block.bad.any():
                    yield block[: int(block.bad.argmax())]
                    remedies = ["Correct it", *block.fault.remedies, "or pass --on-bad-rows skip"]
                    raise InputError(f"{block.fault.cause}. {', '.join(remedies)}")
                yield block
                if left == 0:
                    break
        if self._schema is not None and self._keys_seen:
            unseen = [a.name for a in self._schema.attributes if key(a.name) not in self._keys_seen]
            if unseen:
                self._notices.warn(
                    f"{self.name} never has {listing(unseen)}, which counts as missing"
                )

    @property
    def header(self) -> Header:
        return self._plan.header if self._plan else Header()

    @property
    def share_read(self) -> float | None:
        share = self._context.share_read
        return None if share is None or self.live else (self._n_finished + share) / len(self._paths)

    def _parsed(self) -> Generator[_Parsed | None, None, None]:
        if self.live or self._context.n_threads > 1:
            yield from prefetch(self._jobs(), self._context.n_threads, self._context.closed)
        else:
            yield from (job() for job in self._jobs())

    def _finish(self, cells: Cells, block: Block | None) -> Block:
        """Late columns get their kinds here, in row order, whichever thread parsed the cells."""
        assert self._plan is not None
        if cells.keyed and cells.absent != 0:
            self._keys_seen.update(map(key, cells.names))
        if block is None:
            self._plan = with_late_columns(self._plan, cells, self._notices)
            block = self._plan.convert(cells)
        return dataclasses.replace(block, header=self._plan.header)

    def _jobs(self) -> Iterator[Callable[[], _Parsed]]:
        """The first rows are parsed here, to make the plan."""
        context, head = self._context, list[tuple[str, Cells]]()
        if self._schema is not None:
            context.columns, context.target = self._schema.columns, self._schema.target
        for number, path in enumerate(self._paths):
            self._n_finished, clock = number, time.thread_time()
            for parse in read_input(path, context):
                if self._plan is not None:
                    jobs = [functools.partial(self._parse, path, parse)]
                else:
                    head.append((path, parse(None)))
                    context.columns = context.columns or head[0][1].names
                    jobs = self._start(head) if self._is_enough(head) else []
                self.seconds += time.thread_time() - clock
                yield from jobs
                clock = time.thread_time()
        if self._plan is None:
            if not any(cells.n_rows for _, cells in head):
                if self._needs_target:
                    raise InputError(f"{self.name} has no rows")
                return
            yield from self._start(head)

    def _is_enough(self, head: list[tuple[str, Cells]]) -> bool:
        n_rows, first = sum(cells.n_rows for _, cells in head), head[0][1]
        is_typed = len(first.declared) == len(first.names)
        if not self._is_training or (self.live and (is_typed or self._schema is not None)):
            return n_rows > 0
        return n_rows >= min(self._settings.infer_rows, self._settings.max_rows or 2**62)

    def _start(self, head: list[tuple[str, Cells]]) -> list[functools.partial[_Parsed]]:
        parts = [cells for _, cells in head]
        if parts[0].faults and not any(cells.names for cells in parts):
            row, cause = min(parts[0].faults.items())
            raise InputError(f"{parts[0].locate(row)}: {cause}")
        if self._is_training:
            plan = plan_training(parts, self._settings, self.name, self._schema, self._notices)
            self._context.target = plan.target
        else:
            assert self._schema is not None
            plan = plan_from(self._schema, parts, self._settings)
        keep = find_columns(self._keep, parts[0].names, "--keep")
        self._plan = dataclasses.replace(plan, keep=keep, keeps_empty_rows=not self._needs_target)
        return [functools.partial(self._parse, path, cells) for path, cells in head]

    def _parse(self, path: str, rows: ParseJob | Cells) -> _Parsed:
        clock, plan = time.thread_time(), self._plan
        assert plan is not None
        cells = rows if isinstance(rows, Cells) else rows(plan)
        check_columns(plan, cells, display_name(path), self._needs_target)
        block = None if plan.unsettled(cells) else plan.convert(cells)
        self.seconds += time.thread_time() - clock
        return cells, block
