"""A topic as output. It takes JSON Lines as a file does, and sends each line as a message."""

from typing import Any

from ...errors import InputError, RunError
from ..columns.arrays import Column, to_objects
from ..values import as_text
from .address import Address
from .client import Client, read_properties
from .position import Message

# The partitioner is that of Java's client, so that a key has one partition whoever sends it.
_DEFAULTS = {"message.timeout.ms": "60000", "partitioner": "murmur2_random"}
_POLL_SECONDS = 0.1


def keys_of(n_rows: int, ids: Column | None, messages: list[Message], n_before: int) -> list[bytes]:
    """Each row's message's key; or else its id; or else its place in the input."""
    own = [key for _, _, key, *_ in messages] or [None] * n_rows
    kept = [None] * n_rows if ids is None else to_objects(ids)
    places = [f"{partition}:{offset}" for partition, offset, *_ in messages]
    others = zip(kept, places or range(n_before + 1, n_before + 1 + n_rows), strict=True)
    texts = (as_text(place if value is None else value) for value, place in others)
    return [text.encode() if key is None else key for key, text in zip(own, texts, strict=True)]


def _allow_idempotence(properties: dict[str, str]) -> bool:
    """Each of these properties has two names."""

    def any_is(values: range, *names: str) -> bool:
        given = (properties.get(name, "") for name in names)
        return any(text.isdigit() and int(text) in values for text in given)

    return not (
        any_is(range(2), "acks", "request.required.acks")
        or any_is(range(1), "retries", "message.send.max.retries")
        or any_is(range(6, 2**31), "max.in.flight", "max.in.flight.requests.per.connection")
    )


class Sink:
    """Writes lines to a topic. Set `keys` before each write, one for each line."""

    def __init__(self, path: str, config: str | None) -> None:
        self._address, properties = Address.of(path), read_properties(config)
        defaults = _DEFAULTS | {"enable.idempotence": str(_allow_idempotence(properties)).lower()}
        self._client = Client("Producer", self._address, defaults | properties, {})
        self._failure: str | None = None
        self.keys: list[bytes] = []
        error = self._client.first_metadata().topics[self._address.topic].error
        just_made = self._client.kafka.KafkaError.LEADER_NOT_AVAILABLE
        if error and error.code() != just_made:
            raise InputError(f"cannot write {self._address}: {self._client.words_of(error)}")

    def _on_delivery(self, error: Any, message: Any) -> None:
        if error:
            self._failure = self._failure or self._client.words_of(error)

    def write(self, data: Any) -> None:
        for key, line in zip(self.keys, bytes(data).split(b"\n")[:-1], strict=True):
            self._send(key, line)

    def _send(self, key: bytes, line: bytes) -> None:
        producer = self._client.handle
        while True:
            try:
                producer.produce(self._address.topic, line, key, on_delivery=self._on_delivery)
            except BufferError:
                producer.poll(_POLL_SECONDS)
            except self._client.kafka.KafkaException as error:
                raise self._cannot_write(self._client.words_of(error.args[0])) from None
            else:
                return

    def _cannot_write(self, cause: str) -> RunError:
        return RunError(f"cannot write {self._address}: {cause}")

    def flush(self) -> None:
        """Returns once the brokers have every message."""
        while self._client.handle.flush(_POLL_SECONDS):
            pass
        if self._failure:
            raise self._cannot_write(self._failure)
