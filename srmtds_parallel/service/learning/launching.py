"""A running worker, as the service sees it."""

import contextlib
import json
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..settings import MAX_UNWATCHED_BYTES
from .channel import Channel
from .messages import Seen

# Starts a worker on its end of a socket. The call that it returns ends the worker, and says how.
Launch = Callable[[socket.socket], Callable[[], str]]

_SEEN_SECONDS = 0.2
# Only the service decides when its worker stops, though a signal may be sent to them both.
_PROGRAM = f"""
import json, signal, sys
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
sys.path[:] = json.loads(sys.argv[2])
from {__package__}.worker import main
main()
"""


def in_a_process(theirs: socket.socket) -> Callable[[], str]:
    with theirs:
        command = [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), json.dumps(sys.path)]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], process_group=0
        )

    def end() -> str:
        process.kill()
        code = process.wait()
        return f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"

    return end


class Worker:
    """Any thread may `send` or `see`, and never waits. One thread may `receive`."""

    def __init__(self, launch: Launch) -> None:
        ours, theirs = socket.socketpair()
        self._channel, self._end = Channel(ours), launch(theirs)
        self.receive = self._channel.receive
        self._outbox, self._seen, self._n_seen_bytes = queue.SimpleQueue[Any](), list[bytes](), 0
        self._sender = threading.Thread(target=self._send_all, name="srmtds-send", daemon=True)
        self._sender.start()

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def see(self, body: bytes) -> None:
        if self._n_seen_bytes < MAX_UNWATCHED_BYTES:
            self._seen.append(body)
            self._n_seen_bytes += len(body)

    def _send_all(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                try:
                    messages = [self._outbox.get(timeout=_SEEN_SECONDS)]
                except queue.Empty:
                    messages = []
                if messages == [None]:
                    return
                if n := len(self._seen):
                    self._channel.send(Seen(self._seen[:n]))
                    del self._seen[:n]
                    self._n_seen_bytes = 0
                for message in messages:
                    self._channel.send(message)

    def interrupt(self) -> None:
        """Make `receive` fail."""
        self._channel.shut()

    def end(self) -> str:
        """Returns how it ended."""
        self._channel.shut()
        self._outbox.put(None)
        self._sender.join()
        how = self._end()
        self._channel.close()
        return how
