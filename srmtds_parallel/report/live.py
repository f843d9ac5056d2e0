"""Standard error while a command runs: messages, and on a terminal a progress bar."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from typing import Any

from ..coordinator.job_control import OnProgress, Progress

_SECONDS_BEFORE_BAR = 0.25  # Seconds. A stage that is over sooner never shows a bar.


class _Messages(logging.Handler):
    """Looks up `sys.stderr` each time, since the bar redirects it to keep itself in place."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        with contextlib.suppress(OSError):
            print(prefix + self.format(record), file=sys.stderr, flush=True)


@contextlib.contextmanager
def messages_shown(quiet: bool, verbose: bool) -> Iterator[None]:
    """Show log messages on the terminal. Only the command line, which owns its process, may."""
    log, level = logging.getLogger("srmtds"), logging.ERROR if quiet else logging.NOTSET
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.handlers = [_Messages(level)]
    with _workers_logs_queued() if verbose and not quiet else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def _workers_logs_queued() -> Iterator[None]:
    """Print workers' records through multiprocessing-logging, from a thread of its own.

    Its queue fixes the process's start method, so a library call must not come here. Without POSIX
    semaphores there is no queue, and the records are printed like all others.
    """
    from multiprocessing_logging import MultiProcessingHandler

    try:
        handler = MultiProcessingHandler("srmtds-workers", sub_handler=_Messages())
    except (OSError, ImportError):
        yield
        return
    log = logging.getLogger("srmtds.workers")
    log.handlers, log.propagate = [handler], False
    with contextlib.closing(handler):
        yield


class _Bar:
    def __init__(self) -> None:
        self._display: Any = None
        self._stage, self._started, self._first = "", 0.0, 0

    def update(self, progress: Progress) -> None:
        if progress.stage != self._stage:
            self.close()
            self._stage = progress.stage
            self._started = time.monotonic()
            self._first = progress.n_rows
        elapsed = time.monotonic() - self._started
        if elapsed < _SECONDS_BEFORE_BAR:
            return
        if self._display is None:
            self._open(progress)
        rate = (progress.n_rows - self._first) / elapsed
        figures = f"{progress.n_rows:,} rows  {rate:,.0f} rows/s" if progress.n_rows else ""
        figures += f"  {progress.lately} lately" if progress.lately else ""
        total = None if progress.share is None else 1
        self._display.update(self._task, total=total, completed=progress.share, figures=figures)

    def _open(self, progress: Progress) -> None:
        from rich import progress as bars
        from rich.console import Console

        console = Console(stderr=True)
        self._display = bars.Progress(
            bars.TextColumn(progress.stage, markup=False),
            bars.BarColumn(20),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.fields[figures]}"),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._display.add_task("", total=None, figures="")
        self._display.start()
        console.show_cursor()  # A kill would otherwise leave it hidden.

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None


@contextlib.contextmanager
def progress_bar(quiet: bool) -> Iterator[OnProgress]:
    with contextlib.closing(_Bar()) as bar:
        yield bar.update if sys.stderr.isatty() and not quiet else lambda _: None
