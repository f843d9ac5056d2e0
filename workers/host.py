"""The actor that holds a worker inside a Dask worker's process."""

import contextlib
import queue
import threading
import traceback
import weakref

import msgpack
import numpy as np

from .job import resolve
from .logs import Sender, log
from .worker import Worker

_REPLY_WAIT = 0.02  # Seconds that an exchange waits for a reply before it fetches more messages.


class Host:
    """The work has its own thread, so that the next batch travels while this one is learned."""

    def __init__(self, preload: str, argument: str, log_level: int) -> None:
        """Start the job's thread. That is quick, so a long wait means that the worker is busy."""
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        deleted, boxes = threading.Event(), (self._inbox, self._outbox)
        arguments = preload, argument, *boxes, deleted, log_level
        threading.Thread(target=_work, args=arguments, name="srmtds-host", daemon=True).start()
        # However a run ends, Dask deletes the actor, and then the thread goes with the trees.
        weakref.finalize(self, deleted.set)

    def exchange(self, messages: list[bytes]) -> list[bytes]:
        """Take messages, and return the replies that are ready."""
        for message in messages:
            self._inbox.put(message)
        replies: list[bytes] = []
        with contextlib.suppress(queue.Empty):
            while True:
                replies.append(self._outbox.get(block=not replies, timeout=_REPLY_WAIT))
        return replies


def _work(
    preload: str,
    argument: str,
    inbox: "queue.SimpleQueue[bytes]",
    outbox: "queue.SimpleQueue[bytes]",
    deleted: threading.Event,
    log_level: int,
) -> None:
    try:
        resolve(preload)(argument)
    except Exception:
        outbox.put(msgpack.packb({"error": traceback.format_exc()}))
        return
    own_thread = threading.get_ident()
    sender = Sender(lambda message: outbox.put(msgpack.packb(message)))
    sender.addFilter(lambda record: record.thread == own_thread and record.levelno >= log_level)
    log.addHandler(sender)
    log.setLevel(min(log_level, log.getEffectiveLevel()))
    worker = Worker(owns_process=False)
    while not deleted.is_set():
        try:
            message = msgpack.unpackb(inbox.get(timeout=0.2))
        except queue.Empty:
            continue
        dtype, *shape = message["outputs"] or [None]
        outputs = np.empty((len(worker.members), *shape), dtype) if shape else None
        reply = worker.answer(message, None, outputs)
        data = None if outputs is None else outputs.tobytes()
        outbox.put(msgpack.packb(reply | {"outputs": data}))
    log.removeHandler(sender)
