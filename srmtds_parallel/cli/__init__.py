"""The command line: arguments in, calls out, and every failure turned into one message."""

import contextlib
import gc
import os
import signal
import sys
from typing import NoReturn

from ..errors import InputError, RunError


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"srmtds: {message}", file=sys.stderr, flush=True)


def _abort(number: int) -> NoReturn:
    """Nothing needs tidying: workers end with this process, and no temporary file has a name."""
    with contextlib.suppress(OSError):
        os.write(2, f"\nsrmtds: stopped by {signal.Signals(number).name}\n".encode())
    os._exit(128 + number)


def exit_code(arguments: list[str]) -> int:
    from ..coordinator.stopping import Stop
    from .arguments import parse

    try:
        options = parse(arguments)
        with Stop().on([signal.SIGINT, signal.SIGTERM], _abort) as stop:
            from . import commands

            commands.dispatch(options, stop)
            sys.stdout.flush()
    except BrokenPipeError:  # The reader of our output has seen enough.
        return 0
    except InputError as error:
        _say(f"error: {error}")
        return 2
    except (RunError, OSError, MemoryError) as error:
        _say(f"error: {str(error) or 'out of memory'}")
        return 1
    return 128 + stop.signal if stop.signal else 0


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads are slow to start, and unused.
    gc.set_threshold(100_000)  # Collecting among freshly imported modules finds nothing.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = exit_code(sys.argv[1:])
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(code)  # Tearing down numba would add a tenth of a second.
