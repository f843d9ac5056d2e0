"""Standard input, output and error, which may be closed, full, or without a reader."""

import contextlib
import os
import sys

from ..errors import OutputClosedError, RunError, explain


def replace_closed_streams() -> None:
    """Reopen closed standard streams, or the next file opened would receive our messages."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(null := os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            if null != number:
                os.close(null)
            stream = open(number, "w" if number else "r", errors="replace", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)


def print_result(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise OutputClosedError from None
    except OSError as error:
        raise RunError(f"cannot write standard output: {explain(error)}") from None


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"srmtds: {message}", file=sys.stderr, flush=True)
