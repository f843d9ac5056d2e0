"""A source: inputs read in order as one stream of blocks. Every command reads through it."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence

from ..errors import InputError
from ..settings import Settings
from .ahead import run_ahead
from .block import IDLE, Block
from .cells import Cells, Piece
from .formats import check_input, read_pieces
from .names import key, listing
from .opening import Opening
from .plan import Plan, find_columns
from .planning import check_columns, plan_from, plan_training, settle_late_columns
from .schema import Schema
from .text import display_name, is_live

log = logging.getLogger("srmtds")

_Parsed = tuple[Cells, Block | None]


class Source:
    """With a `schema`, reads that model's columns. Without, settles them from the first rows.

    Blocks still hold their bad rows if those are to be skipped, and their rows without a label.
    """

    plan: Plan | None = None

    def __init__(
        self,
        paths: Sequence[str],
        settings: Settings,
        n_threads: int = 1,
        schema: Schema | None = None,
    ) -> None:
        if not paths:
            raise InputError("no input was named")
        for path in paths:
            check_input(path, settings.input_format)
        self._paths, self._settings, self._schema = paths, settings, schema
        self._opening = Opening(settings, n_threads)
        self.name = ", ".join(map(display_name, paths))
        self.live = any(map(is_live, paths))
        self._n_finished, self._is_training = 0, schema is None
        self._keys_seen: set[str] = set()
        self.needs_target = True
        self.keep: tuple[str, ...] = ()  # Columns to carry along as text.
        self.seconds = 0.0  # CPU time of all reading threads.

    def blocks(self) -> Generator[Block, None, None]:
        """The rows, up to --max-rows. A block is empty whenever the input keeps us waiting."""
        left, started = self._settings.max_rows, time.monotonic()
        has_said = self._schema is not None or not self.live
        with contextlib.closing(self._parsed()) as results:
            for parsed in results:
                if parsed is None:
                    if not has_said and self.plan is None and time.monotonic() > started + 1:
                        has_said, n = True, f"{self._settings.infer_rows:,}"
                        log.info("waiting for the first %s rows of %s (--infer-rows)", n, self.name)
                    yield IDLE
                    continue
                block = self._finish(*parsed)
                if left is not None:
                    block, left = block[:left], left - min(left, len(block))
                strict = self._settings.on_bad_rows == "error"
                if strict and block.bad is not None and block.bad.any():
                    yield block[: int(block.bad.argmax())]
                    raise InputError(f"{block.fault}, or pass --on-bad-rows skip")
                yield block
                if left == 0:
                    break
        if self._schema is not None and self._keys_seen:
            unseen = [a.name for a in self._schema.attributes if key(a.name) not in self._keys_seen]
            if unseen:
                log.warning("%s never has %s, which counts as missing", self.name, listing(unseen))

    @property
    def share_read(self) -> float | None:
        share = self._opening.share_read
        return None if share is None or self.live else (self._n_finished + share) / len(self._paths)

    def carry_on(self, schema: Schema) -> None:
        """Read further training rows for a model: its columns keep their roles."""
        self._schema, self._is_training = schema, True

    def describe(self, schema: Schema) -> None:
        if self.plan:
            self.plan.describe(schema)

    def _parsed(self) -> Generator[_Parsed | None, None, None]:
        if self.live or self._opening.n_threads > 1:
            yield from run_ahead(self._jobs(), self._opening.n_threads, self._opening.closed)
        else:
            yield from (job() for job in self._jobs())

    def _finish(self, cells: Cells, block: Block | None) -> Block:
        """Kinds are settled here, in row order, whichever thread parsed the cells."""
        assert self.plan is not None
        if cells.keyed and cells.absent != 0:
            self._keys_seen.update(map(key, cells.names))
        if block is None:
            settle_late_columns(self.plan, cells)
            block = self.plan.convert(cells)
        return block

    def _jobs(self) -> Iterator[Callable[[], _Parsed]]:
        """A job for each piece. The first pieces are parsed here, to make the plan."""
        opening, head = self._opening, list[tuple[str, Cells]]()
        if self._schema is not None:
            opening.columns, opening.target = self._schema.columns, self._schema.target
        for number, path in enumerate(self._paths):
            self._n_finished, clock = number, time.thread_time()
            for piece in read_pieces(path, opening):
                if self.plan is not None:
                    jobs = [functools.partial(self._parse, path, piece)]
                else:
                    head.append((path, piece(None)))
                    opening.columns = opening.columns or head[0][1].names
                    jobs = self._start(head) if self._is_enough(head) else []
                self.seconds += time.thread_time() - clock
                yield from jobs
                clock = time.thread_time()
        if self.plan is None:
            if not any(cells.n_rows for _, cells in head):
                if self.needs_target:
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
        if self._schema is None or self._is_training:
            plan = plan_training(parts, self._opening, self.name, self._schema)
            self._opening.target = plan.target
        else:
            plan = plan_from(self._schema, parts, self._opening)
        plan.keep = find_columns(self.keep, parts[0].names, "--keep")
        self.plan, plan.keeps_empty_rows = plan, not self.needs_target
        return [functools.partial(self._parse, path, cells) for path, cells in head]

    def _parse(self, path: str, piece: Piece | Cells) -> _Parsed:
        assert self.plan is not None
        clock = time.thread_time()
        cells = piece if isinstance(piece, Cells) else piece(self.plan)
        check_columns(self.plan, cells, display_name(path), self.needs_target)
        block = None if self.plan.unsettled(cells) else self.plan.convert(cells)
        self.seconds += time.thread_time() - clock
        return cells, block
