"""How long labels gather before the worker learns them, and publishes one model for them all."""

import math
import time

# Learning has a fixed cost, which labels that trickle in should share.
_LEAST_SECONDS, _OVER_PUBLISHING = 0.01, 4
# Each new model holds up the answers that are under way, for about as long as it took to publish.
# So beside predictions, publishing gets under 1% of the time, or it would set their p99.
_LEAST_BESIDE_ANSWERS, _OVER_PUBLISHING_BESIDE_ANSWERS, _MOST_BESIDE_ANSWERS = 0.3, 400, 2.0
_N_AT_ONCE = 3  # After a lull, so many models in a row need not wait.


class Gathering:
    def __init__(self) -> None:
        self._until = self._paid_at = self._answered_at = -math.inf

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._until

    def end(self) -> None:
        self._until = -math.inf

    def note_answers(self) -> None:
        self._answered_at = time.monotonic()

    def begin(self, publishing_seconds: float) -> None:
        now = time.monotonic()
        self._until = now + max(_LEAST_SECONDS, _OVER_PUBLISHING * publishing_seconds)
        if now < self._answered_at + _MOST_BESIDE_ANSWERS:
            own = _OVER_PUBLISHING_BESIDE_ANSWERS * publishing_seconds
            seconds = min(max(own, _LEAST_BESIDE_ANSWERS), _MOST_BESIDE_ANSWERS)
            self._paid_at = min(max(self._paid_at, now) + seconds, now + _N_AT_ONCE * seconds)
            self._until = max(self._until, self._paid_at - (_N_AT_ONCE - 1) * seconds)
