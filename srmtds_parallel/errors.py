"""The ways a run ends early. Each message gives the cause and, where there is one, the cure."""

import errno

_REMEDIES = {
    errno.ENOSPC: "free some space, or write elsewhere",
    errno.EDQUOT: "free some space, or write elsewhere",
    errno.EFBIG: "raise the limit with `ulimit -f`, or write elsewhere",
    errno.EMFILE: "raise the limit with `ulimit -n`, or use fewer --workers",
    errno.ENFILE: "close other programs, or use fewer --workers",
    errno.EPIPE: "its reader has gone",
}


class InputError(ValueError):
    """The data, a file or a setting cannot be used as given. Exit code 2."""


class RunError(RuntimeError):
    """The run failed for a reason other than its input. Exit code 1."""


class SourceLostError(RunError):
    """The input cannot be reached. What was learned from it is still worth saving."""


class OutputClosedError(BrokenPipeError):
    """The reader of standard output has seen enough, as `head` does. Exit code 0."""


def explain(error: OSError) -> str:
    """The system's words for a failure, and the remedy if there is one."""
    cause, remedy = error.strerror or str(error), _REMEDIES.get(error.errno or 0)
    return f"{cause}; {remedy}" if remedy else cause
