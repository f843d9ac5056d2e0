"""A topic's address: `kafka://HOST:PORT/TOPIC`, perhaps with several brokers between commas."""

import re
from typing import NamedTuple

from ...errors import InputError

_BROKER = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?"
_ADDRESS = re.compile(rf"kafka://({_BROKER}(?:,{_BROKER})*)/([\w.-]{{1,249}})", re.ASCII)


class Address(NamedTuple):
    brokers: str
    topic: str

    def __str__(self) -> str:
        return f"kafka://{self.brokers}/{self.topic}"

    @staticmethod
    def of(path: str) -> "Address":
        """The message does not repeat a bad address, which may hold a password."""
        if not (match := _ADDRESS.fullmatch(path)):
            raise InputError(
                "a topic is named as kafka://HOST:PORT/TOPIC. A user, a password and all other "
                "settings go in the file of --kafka-config"
            )
        return Address(*match.groups())
