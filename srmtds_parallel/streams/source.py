"""A source: inputs read in order as one stream of batches. Every command reads through it."""

import contextlib
import dataclasses
import enum
import functools
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError
from ..notices import Notices
from ..settings import Settings
from ..support import KnownNames, cpu_time, format_of, key, listing
from .columns import Nesting, Plan, instants, kept_cells, planning, timing
from .columns.converting import convert
from .columns.naming import find_columns, words_in
from .columns.planning import KIND_SETTINGS, with_late_columns
from .columns.raw import NOMINAL, RawBatch, joined
from .columns.sparse_keys import refuse_if_sparse
from .columns.targets import OtherTaskError
from .folders import InputFile, list_inputs
from .formats.context import ParseJob, ReadContext
from .formats.text import display_name, is_live
from .inputs import check_columns, check_input, open_topic, read_input, size_of
from .partitions import Partition, find_partitions
from .prefetch import prefetch
from .rows import IDLE, TEXT, Header, ParsedBatch, Schema, TimeColumn
from .rows.limits import MAX_FIRST_BYTES

# Small files are parsed together, up to so many bytes and files.
_GROUP_BYTES, _GROUP_FILES = 2 * 2**20, 100


class Purpose(enum.Enum):
    TRAIN = enum.auto()
    TEST = enum.auto()
    PREDICT = enum.auto()
    LABELS = enum.auto()


class _Parsed(NamedTuple):
    """What a thread made of some rows, under the plan of the time."""

    plan: Plan
    cells: RawBatch  # With the input's own names.
    again: ParseJob
    parsed: ParsedBatch | None  # None if a column has its first value.


_Head = list[tuple[ParseJob, RawBatch]]


def _first_rows(head: _Head, n_rows: int, plan: Plan) -> RawBatch:
    parts = []
    for _, cells in head:
        parts.append(kept_cells.rows_at(plan.matched(cells), slice(n_rows)))
        n_rows -= parts[-1].n_rows
    return kept_cells.merged(parts)


def _until_a_fault(
    jobs: Iterator[tuple[ParseJob, int]], fault: list[InputError]
) -> Iterator[tuple[ParseJob, int]]:
    try:
        yield from jobs
    except InputError as error:
        fault.append(error)


class Source:
    """Batches still hold their bad rows if those are to be skipped, and their rows without a label.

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
        *,
        keep: tuple[str, ...] = (),
        is_task_open: bool = False,
        resumed: Schema | None = None,
        part: tuple[InputFile, Partition] | None = None,
    ) -> None:
        """`keep` names columns to carry along as they are. A `resumed` run has read these rows.

        If the task is open, the target may change `settings` to those of another task. A `part` is
        one of the files that another source has listed, and is read in place of the `paths`.
        """
        if not paths:
            raise InputError("no input was named")
        self._part = part
        self.files = [part[0]] if part else list_inputs(paths, settings.input_format, notices)
        for file in self.files:
            check_input(file.path, settings.input_format)
        formats = {format_of(file.path, settings.input_format) for file in self.files}
        if settings.sheet is not None and "excel" not in formats and purpose is Purpose.TRAIN:
            notices.warn("--sheet has no effect on input that is not a workbook")
        self._settings, self._notices, self._schema, self._keep = settings, notices, schema, keep
        self._is_task_open, self._resumed = is_task_open, resumed
        self._purpose, self._is_training = purpose, purpose is Purpose.TRAIN
        has_labels_apart = self._is_training and settings.labels
        self._needs_target = purpose is not Purpose.PREDICT and not has_labels_apart
        self._context = ReadContext(settings, notices, n_threads, len(self.files) > 1)
        self._plan: Plan | None = None
        self.first_events: tuple[RawBatch, Plan] | None = None  # Those that settled the time.
        self._n_finished, self.names_seen = 0, set[str]()
        self.is_continued = False  # Another source has read earlier rows, and checked `keep`.
        names = list(map(display_name, paths))
        shown = names if len(names) < 5 else [f"{names[0]} and {len(names) - 1:,} more"]
        self.name = ", ".join(shown)
        self.live = any(is_live(file.path) for file in self.files)
        self.topic = open_topic(self.files, settings, notices)
        # The CPU time of all reading, and of the part that one thread does for all.
        self.seconds = self.serial_seconds = 0.0

    def batches(self) -> Generator[ParsedBatch, None, None]:
        """The rows, up to --max-rows. A batch is empty whenever the input keeps us waiting."""
        left = self._settings.max_rows
        if left is not None and self.topic:  # A resumed run has read some of them.
            left = max(0, left - self.topic.position.n_rows)
        with contextlib.closing(self._of_topic() if self.topic else self._all_batches()) as batches:
            for parsed in batches:
                if left is not None:
                    parsed, left = parsed[:left], left - min(left, len(parsed))
                strict = self._settings.on_bad_rows == "error"
                if strict and parsed.fault and parsed.bad is not None and parsed.bad.any():
                    yield parsed[: int(parsed.bad.argmax())]
                    remedies = ["Correct it", *parsed.fault.remedies, "or pass --on-bad-rows skip"]
                    remedy = "To go on, pass --on-bad-rows skip"
                    advice = remedy if self.topic else ", ".join(remedies)
                    raise InputError(f"{parsed.fault.cause}. {advice}")
                yield parsed
                if left == 0:
                    break
        attributes = self._schema.inputs if self._schema and self.names_seen else []
        if unseen := [a.name for a in attributes if a.name not in self.names_seen]:
            self._notices.warn(f"{self.name} never has {listing(unseen)}, which counts as missing")

    @property
    def settings(self) -> Settings:
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        """Replace the settings, before the plan is made."""
        self._settings = self._context.settings = settings

    @property
    def is_task_open(self) -> bool:
        return self._is_task_open and self._plan is None

    @property
    def reads_ahead(self) -> bool:
        return self.live or self._context.n_threads > 1

    @property
    def label_time(self) -> TimeColumn | None:
        return self._plan.label_time if self._plan else None

    @property
    def header(self) -> Header:
        return self._plan.header if self._plan else Header()

    @property
    def share_read(self) -> float | None:
        share = self._context.share_read
        return None if share is None or self.live else (self._n_finished + share) / len(self.files)

    def _of_topic(self) -> Generator[ParsedBatch, None, None]:
        """A batch has been used by the time that the next is asked for."""
        assert self.topic is not None
        position = self.topic.position
        with contextlib.closing(self.topic), contextlib.closing(self._all_batches()) as batches:
            n_rows = position.n_rows
            for parsed in itertools.chain([IDLE] if n_rows else [], batches):  # None may come.
                yield parsed
                position.reach(n_rows := n_rows + len(parsed))
                self.topic.answered()
            position.reach(n_rows)
            self.topic.answered()

    def _all_batches(self) -> Generator[ParsedBatch, None, None]:
        started, has_said = (
            time.monotonic(),
            self._schema is not None or not self.live or self._context.n_first_rows == 1,
        )
        results: Generator[list[_Parsed | InputError] | None, None, None]
        if self.reads_ahead:
            results = prefetch(self._jobs(), self._context.n_threads, self._context.closed)
        else:
            results = (job() for job in self._jobs())
        with contextlib.closing(results):
            for result in results:
                if result is not None:
                    for parsed in result:
                        yield from self._with_headers(self._finish(parsed))
                    continue
                if not has_said and self._plan is None and time.monotonic() > started + 1:
                    has_said, n = True, self._context.n_first_rows
                    message = f"waiting for the first {n:,} rows of {self.name} (--infer-rows)"
                    self._notices.inform(message)
                yield IDLE

    def _finish(self, done: _Parsed | InputError) -> ParsedBatch:
        """Late columns get their names and kinds here, in row order, whatever the threads did."""
        if isinstance(done, InputError):
            raise done
        assert self._plan is not None
        plan, is_stale = self._plan, done.plan is not self._plan
        raw = plan.matched(done.again(plan) if is_stale and done.cells.is_respelled else done.cells)
        if is_stale:
            check_columns(plan, raw, self._needs_target, self._context)
        if raw.absent != 0:
            self.names_seen.update(raw.names)
        if done.parsed is not None and not is_stale:
            return done.parsed
        self._plan, raw = with_late_columns(plan, raw, self._notices)
        return convert(raw, self._plan, self._notices)

    def _with_headers(self, parsed: ParsedBatch) -> Iterator[ParsedBatch]:
        """A row that settles the order of dates starts a batch, as a run may stop before it."""
        assert self._plan is not None
        starts = sorted({0, *(row for _, row in parsed.date_orders.values())})
        for start, stop in itertools.pairwise([*starts, len(parsed)]):
            self._plan = self._plan.after(parsed.date_orders, stop)
            part = parsed[start:stop] if starts[1:] else parsed
            yield dataclasses.replace(part, header=self._plan.header)

    def partitions(self) -> list[Partition]:
        """The columns that each file's folders name."""
        settings, schema = self._settings, self._schema
        named = (*(name for flag in KIND_SETTINGS for name in getattr(settings, flag)), *self._keep)
        known = schema.columns if schema else ()
        roles = settings.target, settings.weight, settings.time, settings.id, *settings.entity
        wanted = [*words_in((*roles, *named)), *known]
        return [self._part[1]] if self._part else find_partitions(self.files, wanted)

    def _prepare(self) -> list[Partition]:
        """Tell the readers what is known by now. A test source's schema has just been learned."""
        context, settings, schema = self._context, self._settings, self._schema
        partitions = self.partitions()
        context.nesting = Nesting.of((*settings.ignore, *self._keep), schema)
        if schema is not None:
            in_folders = set(map(key, partitions[0].values))
            context.columns = [name for name in schema.columns if key(name) not in in_folders]
            context.target = schema.target
            context.has_text = TEXT in schema.header.event_kinds.values()
        return partitions

    def _parse_jobs(self) -> Generator[tuple[ParseJob, int], None, None]:
        """The parse jobs, each with its file's size if it may be all of a small file."""
        for number, (file, partition) in enumerate(zip(self.files, self._prepare(), strict=True)):
            self._n_finished, clock, own_clock = number, cpu_time(), time.thread_time()
            size = None if self.live else size_of(file)
            for job in read_input(file, partition, self._context, self.topic):
                self.seconds += cpu_time() - clock
                self.serial_seconds += time.thread_time() - own_clock
                yield job, size or _GROUP_BYTES
                size, clock, own_clock = None, cpu_time(), time.thread_time()

    def _jobs(self) -> Iterator[Callable[[], list[_Parsed | InputError]]]:
        """The first rows are parsed here, to make the plan."""
        with contextlib.closing(self._parse_jobs()) as every:
            if not (head := self._read_head(every)):
                return
            try:
                plan = self._make_plan([cells for _, cells in head])
            except OtherTaskError as found:
                self._change_task(found.task, str(found))
                head = [(job, job(None)) for job, _ in head]  # Parsing depends on the learner.
                plan = self._make_plan([cells for _, cells in head])
            fault = list[InputError]()
            jobs = _until_a_fault(every, fault)
            plan = self._with_times(plan, head, jobs) if self._is_training else plan
            self._plan = self._with_kept(plan, head[0][1])
            yield functools.partial(self._convert, head)
            group, n_bytes = list[ParseJob](), 0
            for job, size in jobs:
                group, n_bytes = [*group, job], n_bytes + size
                if n_bytes >= _GROUP_BYTES or len(group) == _GROUP_FILES:
                    yield functools.partial(self._parse, group)
                    group, n_bytes = [], 0
            yield functools.partial(self._parse, group)
            if fault:  # The rows before it count.
                raise fault[0]

    def _change_task(self, task: str, reason: str) -> None:
        was, self.settings = self._settings.task, self._settings.for_task(task)
        self._notices.warn(
            f"{reason}, so this is {task}, with the learner {self._settings.learner}. "
            f"Pass --task {task} to say so; or --task {was}, or another --target"
        )

    def _with_times(self, plan: Plan, head: _Head, jobs: Iterator[tuple[ParseJob, int]]) -> Plan:
        """A file is read on into the `head` while a column of times has had only one value."""
        settings, n_rows = self._settings, self._context.n_first_rows
        while True:
            is_last = self.live or n_rows >= instants.MOST_ROWS
            while not self.live and sum(cells.n_rows for _, cells in head) < n_rows:
                if (job := next(jobs, None)) is None:
                    is_last = True
                    break
                head.append((job[0], job[0](None)))
            is_last |= sum(cells.n_bytes(cells.n_rows) for _, cells in head) >= MAX_FIRST_BYTES
            sample = planning.first_cells([cells for _, cells in head], n_rows, self._schema)
            if found := timing.with_times(plan, sample, settings, is_last, self._notices):
                self.first_events = _first_rows(head, n_rows if found.time else 0, found), found
                return found
            n_rows = min(2 * n_rows, instants.MOST_ROWS)

    def _with_kept(self, plan: Plan, first: RawBatch) -> Plan:
        """--predictions has each row's id and time, and its series."""
        names = dict(zip(first.names, KnownNames(plan.columns).match(first.names), strict=True))
        may_lack = self.is_continued or bool(self.topic)  # One message need not have every key.
        found = find_columns(self._keep, first.names, "--keep", first.from_folders, may_lack)
        keep = {names.get(shown, shown): shown.strip() for shown in found}
        if (lacking := [x for x in found if x not in names]) and not self.is_continued:
            self._notices.warn(f"--keep: the first message of {self.name} lacks {listing(lacking)}")
        if self._settings.predictions and self._purpose is not Purpose.LABELS:
            wanted = [plan.id or self._settings.id, plan.time and plan.time.name]
            wanted += words_in(self._settings.series)
            known = KnownNames(names.values())
            own = (known.find(name) or (self.topic and name) for name in filter(None, wanted))
            keep |= {name: name for name in own if name}
        keeps_cells = self._is_training and self._settings.hands_over
        return dataclasses.replace(
            plan, keep=keep, keeps_cells=keeps_cells, only_predicts=not self._needs_target
        )

    def _read_head(self, jobs: Iterator[tuple[ParseJob, int]]) -> _Head:
        head, n_rows, n_bytes, context = [], 0, 0, self._context
        for job, _ in jobs:
            clock = time.thread_time()
            head.append((job, cells := job(None)))
            self.seconds += time.thread_time() - clock
            self.serial_seconds += time.thread_time() - clock
            own_names = [name for name in cells.names if name not in cells.from_folders]
            context.columns, n_rows = context.columns or own_names, n_rows + cells.n_rows
            n_bytes += cells.n_bytes(cells.n_rows)
            if n_rows >= self._n_rows_to_plan(head[0][1]) or n_bytes >= MAX_FIRST_BYTES:
                break
        is_resumed = self.topic and self.topic.position.n_rows
        if not n_rows and self._purpose in (Purpose.TRAIN, Purpose.TEST) and not is_resumed:
            raise InputError(f"{self.name} has no rows")
        return head if n_rows else []

    def _n_rows_to_plan(self, first: RawBatch) -> int:
        """A pipe is not waited for if its columns' kinds are known."""
        settings = self._settings
        if self._purpose is Purpose.LABELS:
            return self._context.n_first_rows
        needs_values = settings.description.reads_events or bool(settings.datetime)
        needs_values |= settings.needs_time
        if self._is_task_open and first.names:
            needs_values |= first.declared.get(settings.target or first.names[-1]) != NOMINAL
        are_declared = len(first.declared) == len(first.names) and not needs_values
        are_known = are_declared or self._schema is not None
        if not self._is_training or (self.live and are_known):
            return 1
        return self._context.n_first_rows

    def _make_plan(self, head: list[RawBatch]) -> Plan:
        settings, schema, first = self._settings, self._schema, head[0]
        skips = self.topic and schema is not None and settings.on_bad_rows == "skip"
        if first.faults and not skips and not any(cells.names for cells in head):
            row, cause = min(first.faults.items())
            raise InputError(f"{first.locate(row)}: {cause}")
        if schema is not None:
            refuse_if_sparse(schema)
        plain = planning.plain_notation(settings, schema)
        is_open = self._is_task_open and settings.leaves_task_open
        if self._purpose is Purpose.LABELS:
            return planning.plan_labels(head, settings, plain, self._notices, is_open)
        if self._is_training:
            known = schema, plain, self._notices
            plan = planning.plan_training(head, settings, self.name, *known, is_open)
            plan = planning.as_resumed(plan, self._resumed) if self._resumed else plan
            self._context.target = plan.target
            return plan
        assert schema is not None
        return planning.plan_from(schema, head, settings, plain, self._notices)

    def _parse(self, jobs: list[ParseJob]) -> list[_Parsed | InputError]:
        return self._convert((job, job(self._plan)) for job in jobs)

    def _convert(self, parts: Iterable[tuple[ParseJob, RawBatch]]) -> list[_Parsed | InputError]:
        """A fault comes last in the list, so that the rows before it still count."""
        clock, plan = time.thread_time(), self._plan
        assert plan is not None
        runs: list[tuple[ParseJob, list[RawBatch]]] = []
        faults: list[InputError] = []
        try:
            for job, cells in parts:
                if runs and runs[-1][1][-1].can_precede(cells):
                    runs[-1][1].append(cells)
                else:
                    check_columns(plan, plan.matched(cells), self._needs_target, self._context)
                    runs.append((job, [cells]))
        except InputError as error:
            faults.append(error)
        results = []
        for job, run in runs:
            cells = plan.matched(whole := joined(run))
            is_settled = not plan.unsettled(cells) and not plan.new_twins(cells)
            parsed = convert(cells, plan, self._notices) if is_settled else None
            results.append(_Parsed(plan, whole, job, parsed))
        self.seconds += time.thread_time() - clock
        return [*results, *faults]
