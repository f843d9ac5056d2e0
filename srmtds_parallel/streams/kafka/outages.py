"""Outages of a topic that is being read: each gets a warning, and a long one ends a finite run."""

import time

from ...errors import SourceLostError
from ...notices import Notices
from .address import Address


class Outages:
    def __init__(self, address: Address, patience: float, notices: Notices) -> None:
        """`patience` is in seconds, and infinite for a run without an end."""
        self._address, self._patience, self._notices = address, patience, notices
        self._well_at, self._what = time.monotonic(), ""

    def note(self, what: str, cause: str = "") -> None:
        """`what` follows the topic's address in a sentence. The client may know the `cause`."""
        failure = f"cannot reach {self._address}: {cause or f'it {what}'}"
        if what != self._what:
            self._notices.warn(f"{self._address} {what}, and was waited for")
        if what != self._what and cause:
            self._notices.inform(failure)
        self._what = what
        if time.monotonic() - self._well_at > self._patience:
            raise SourceLostError(failure)

    def note_progress(self) -> None:
        """Messages come, if not from every partition."""
        self._well_at = time.monotonic()

    def note_none(self) -> None:
        if self._what:
            self._notices.inform(f"{self._address} answers again")
        self._well_at, self._what = time.monotonic(), ""
