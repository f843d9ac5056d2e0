"""A pool: gives every item to every worker, in order, and outlives the workers that die.

For recovery it keeps each member's last snapshot and a journal of the items since. A new worker
gets the snapshot, replays the journal without answering, and then takes up the items under way.
"""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .backend import UNNUMBERED, Backend
from .job import Array, WorkerError, WorkItem
from .memory import MARGIN
from .messages import Message
from .snapshots import N_SNAPSHOT_SLOTS
from .worker import HEALTH, OPEN, SNAPSHOT

OnDone = Callable[[Array | None, list[Any]], None]  # Takes the outputs, and each worker's reply.

_JOURNAL_PER_SNAPSHOT = 16  # Keeps the bytes of snapshots small beside those of the batches.
_SNAPSHOT_BYTES_PER_SECOND = 10 * 2**20  # Or their time small beside that of slow members.
_ITEM_OVERHEAD = 2048  # Bytes of Python objects, which bound the journal of a slow stream.


class Policy(NamedTuple):
    max_restarts: int = 0  # For each worker.
    timeout: float = 300  # Seconds that a worker with work to do may stay silent.
    journal_bytes: int = 64 * 2**20
    margin: int = MARGIN


@dataclass
class _Pending:
    item: WorkItem
    outputs: Array | None
    on_done: OnDone | None
    replies: dict[int, Any] = field(default_factory=dict)
    followers: list[Callable[[], None]] = field(default_factory=list)


class Pool:
    """Runs the job class at `entry`, a `module:name`, made from `spec` and restored to `states`.

    `warn` gets what the user should know, such as that a worker was replaced.
    """

    def __init__(
        self,
        backend: Backend,
        entry: str,
        spec: Any,
        n_members: int,
        states: list[Any] | None = None,
        policy: Policy = Policy(),  # noqa: B008
        warn: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.backend, self._policy, self._n_members = backend, policy, n_members
        bounds = [n_members * i // backend.n_workers for i in range(backend.n_workers + 1)]
        self.assignments = [range(*pair) for pair in itertools.pairwise(bounds)]
        self.seconds_waited, self._warn = 0.0, warn
        self._open_details = {"entry": entry, "spec": spec, "margin": policy.margin}
        self._recovers = backend.can_lose_workers and policy.max_restarts > 0
        # For each worker: its members' states, the slot that has them, or None at the start.
        self._states: list[list[Any] | int | None] = [
            states and states[own.start : own.stop] for own in self.assignments
        ]
        self._sequence, self._slot, self._uses_slots = 0, 0, False
        self._pending: dict[int, _Pending] = {}
        self._journal: dict[int, WorkItem] = {}
        self._journal_bytes, self._journal_limit = 0, policy.journal_bytes
        self._snapshot_is_cheap_at = 0.0  # By `time.monotonic`.
        self._n_restarts = [0] * backend.n_workers
        self._silence: dict[int, float] = {}  # Only workers that have come up are timed.
        for worker in range(backend.n_workers):
            self._start(worker)
        if not self._recovers:
            self._states = []

    def submit(self, item: WorkItem, on_done: OnDone | None = None) -> None:
        """Start an item, once there is room. `on_done` is called in order, from a later call."""
        while len(self._pending) >= self.backend.depth:
            self.poll(0.1)
        sequence, self._sequence = self._sequence, self._sequence + 1
        outputs = self.backend.stage(sequence, item, self._n_members)
        self._pending[sequence] = _Pending(item, outputs, on_done)
        for worker in range(len(self.assignments)):
            self.backend.send(worker, sequence)
        if self._recovers and item.changes_state:
            self._journal[sequence] = item
            self._journal_bytes += item.n_bytes + _ITEM_OVERHEAD
            is_cheap = time.monotonic() > self._snapshot_is_cheap_at
            limit = self._policy.journal_bytes if is_cheap else self._journal_limit
            if self._journal_bytes > limit and not self._uses_slots:
                self._request_snapshot(None)
        self.poll()

    def then(self, call: Callable[[], None]) -> None:
        """Make a call once the items so far are done, and before any later one is."""
        if self._pending:
            next(reversed(self._pending.values())).followers.append(call)
        else:
            call()

    def drain(self) -> None:
        """Wait for every item."""
        while self._pending:
            self.poll(0.1)

    def ask(self, item: WorkItem) -> list[Any]:
        """Each worker's reply to a work item."""
        result: list[Any] = []
        self.submit(item, lambda _, replies: result.extend(replies))
        self.drain()
        return result

    def health(self) -> list[dict[str, Any]]:
        return [
            {"worker": worker} | reply for worker, reply in enumerate(self.ask(WorkItem(HEALTH)))
        ]

    def snapshot(self) -> list[Any]:
        """Each member's state after all items so far."""
        result: list[Any] = []
        self._request_snapshot(result.extend)
        self.drain()
        return result

    def poll(self, timeout: float = 0) -> None:
        """Take in what the workers have to say, and finish the items that all have done."""
        before = time.monotonic()
        try:
            messages = self.backend.wait(timeout)
        except BaseException:
            self._pending.clear()  # Their replies are lost, so a later call must not wait for them.
            raise
        waited = time.monotonic() - before
        self.seconds_waited += waited
        # Only time spent listening counts, or pausing the coordinator would look like a hang.
        for worker in self._silence:
            if any(worker not in pending.replies for pending in self._pending.values()):
                self._silence[worker] += min(waited, timeout)
        for worker, message in messages:
            self._take_message(worker, message)
        for worker, silence in self._silence.items():
            if silence > self._policy.timeout:
                raise WorkerError(
                    f"worker {worker} hangs: it has not answered for {silence:.0f} s. "
                    "If it is only slow, raise --worker-timeout"
                )
        while self._pending:
            sequence, pending = next(iter(self._pending.items()))
            if len(pending.replies) < len(self.assignments):
                break
            del self._pending[sequence]
            if pending.on_done:
                replies = [pending.replies[w] for w in sorted(pending.replies)]
                pending.on_done(pending.outputs, replies)
            self.backend.finish(sequence)
            for call in pending.followers:
                call()

    def _request_snapshot(self, deliver: Callable[[list[Any]], None] | None) -> None:
        """A snapshot that nobody waits for goes in the slot that the last such one left free."""
        covered, self._journal_bytes = self._sequence, 0
        if deliver is None:
            self._slot, self._uses_slots = (self._slot + 1) % N_SNAPSHOT_SLOTS, True

        def keep(_: Array | None, replies: list[Any]) -> None:
            if deliver:
                deliver([state for reply in replies for state in reply["states"]])
            else:
                self._uses_slots = False
            if self._recovers:
                self._states = [reply["states"] for reply in replies]
                self._journal = {n: item for n, item in self._journal.items() if n >= covered}
                n_bytes = sum(reply["n_bytes"] for reply in replies)
                least = self._policy.journal_bytes
                self._journal_limit = min(max(least, _JOURNAL_PER_SNAPSHOT * n_bytes), 8 * least)
                self._snapshot_is_cheap_at = time.monotonic() + n_bytes / _SNAPSHOT_BYTES_PER_SECOND

        self.submit(WorkItem(SNAPSHOT, details=None if deliver else self._slot), keep)

    def _take_message(self, worker: int, message: Message) -> None:
        if "error" in message:
            raise WorkerError(f"worker {worker} failed:\n{message['error'].rstrip()}")
        if "death" in message:
            self._replace(worker, message["death"])
            return
        if warning := message.get("warning"):
            self._warn(f"worker {worker}: {warning}" if self.backend.can_lose_workers else warning)
        if "sequence" not in message:
            return
        self._silence[worker] = 0.0
        if message["sequence"] != UNNUMBERED:
            self._pending[message["sequence"]].replies[worker] = message["reply"]

    def _start(self, worker: int) -> None:
        members, states = self.assignments[worker], self._states[worker]
        self.backend.start(worker, members)
        details = self._open_details | {"members": [members.start, members.stop], "states": states}
        self.backend.replay(worker, WorkItem(OPEN, details=details))

    def _replace(self, worker: int, cause: str) -> None:
        n_restarts = self._n_restarts[worker]
        if n_restarts >= self._policy.max_restarts:
            noun = "restarts" if n_restarts > 1 else "restart"
            history = f", after {n_restarts} {noun}" if n_restarts else ""
            raise WorkerError(f"worker {worker} {cause}{history}; --max-restarts allows no more")
        self._n_restarts[worker] += 1
        self._silence.pop(worker, None)
        self._warn(f"worker {worker} {cause}; a new one carries on from its last snapshot")
        self._start(worker)
        unanswered = [n for n, pending in self._pending.items() if worker not in pending.replies]
        for sequence, item in self._journal.items():
            if not unanswered or sequence < unanswered[0]:
                self.backend.replay(worker, item)
        for sequence in unanswered:
            self.backend.send(worker, sequence)
