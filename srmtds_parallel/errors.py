"""The two ways a run ends badly. Each message gives the cause and, where there is one, the cure."""


class InputError(ValueError):
    """The data, a file or a setting cannot be used as given. Exit code 2."""


class RunError(RuntimeError):
    """The run failed for a reason other than its input. Exit code 1."""
