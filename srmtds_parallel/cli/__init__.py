"""The command line: arguments in, calls out, and every failure turned into one message."""

import contextlib
import errno
import gc
import os
import signal
import sys
import traceback
from typing import NoReturn

from ..errors import InputError, OutputClosedError, RunError, explain
from .standard_streams import replace_closed_streams, say


def _abort(number: int) -> NoReturn:
    """Nothing needs tidying: workers end with this process, and no temporary file has a name."""
    with contextlib.suppress(OSError):
        os.write(2, f"\nsrmtds: stopped by {signal.Signals(number).name}\n".encode())
    os._exit(128 + number)


def exit_code(arguments: list[str], usual_learner: str = "") -> int:
    try:
        from ..coordinator.stopping import Stop
        from .arguments import parse

        options = parse(arguments)
        options.usual_learner = usual_learner
        with Stop().on([signal.SIGINT, signal.SIGTERM], _abort) as stop:
            from . import commands

            commands.dispatch(options, stop)
    except OutputClosedError:
        return 0
    except SystemExit as error:  # After --help.
        return int(error.code or 0)
    except InputError as error:
        say(f"error: {error}")
        return 2
    except Exception as error:
        if {"-v", "--verbose"} & set(arguments):
            say(traceback.format_exc())
        say(f"error: {_cause(error)}")
        return 1
    return 128 + stop.signal if stop.signal else 0


def _cause(error: Exception) -> str:
    if isinstance(error, RunError | MemoryError):
        return str(error) or "out of memory"
    if isinstance(error, OSError):
        return f"{error.filename}: {explain(error)}" if error.filename else explain(error)
    if os.strerror(errno.EMFILE) in str(error):  # As when a library cannot be loaded.
        return explain(OSError(errno.EMFILE, os.strerror(errno.EMFILE)))
    return f"an unexpected {type(error).__name__}: {error}. --verbose shows where it arose"


def main(usual_learner: str = "") -> NoReturn:
    """A run trains the `usual_learner`, if it can do the task and no other is named."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads are slow to start, and unused.
    gc.set_threshold(100_000)  # Collecting among freshly imported modules finds nothing.
    replace_closed_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = exit_code(sys.argv[1:], usual_learner)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(code)  # Tearing down the libraries would add up to a tenth of a second.
