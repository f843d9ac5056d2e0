"""What a column's name says of its values. A name alone decides nothing."""

import re

from ...support import key

_ID = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|key)|index|idx|row|row.?(id|num|number|no)|unnamed: \d+)|.*[a-z]I[dD]"
)
_THING = re.compile(
    r"(user|customer|client|member|account|card|merchant|seller|vendor|buyer|store|shop|product"
    r"|item|article|movie|device|session|category|zip|postcode)[ _-]?(id|no|nr|num|number|code)?"
    r"|(order|invoice|transaction)[ _-]?(id|no|nr|num|number|code)|(.*[ _.-])?(code|sku|guid)"
)
_PLACE = re.compile("index|idx|row")  # Its numbers have an order.
_TIME = re.compile(
    r"((.*[ _.-])?(ts|at|epoch|time|date|dt|utc|when|created|updated)"
    r"|.*(timestamp|datetime).*?)([ _-]?(?P<fine>[mun])?s)?"
)
_DATE = re.compile(
    r"(.*[ _.-])?(at|on|date|day|created|updated)|.*(timestamp|datetime).*|date[ _.-].*"
)


def in_words(name: str) -> str:
    """`createdAt` as `created_at`."""
    return key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def names_a_key(name: str) -> bool:
    """Whether it names a row's number or an ID."""
    return bool(_ID.fullmatch(name))


def names_a_thing(name: str) -> bool:
    """Whether a whole number under this name stands for a thing, and is no quantity."""
    is_key = names_a_key(name) and not _PLACE.fullmatch(key(name))
    return is_key or bool(_THING.fullmatch(key(name)))


def names_a_time(name: str) -> bool:
    return bool(_TIME.fullmatch(in_words(name))) or names_a_date(name)


def names_a_date(name: str) -> bool:
    """Unlike `time`, such a name is never that of a duration."""
    return bool(_DATE.fullmatch(in_words(name)))


def names_a_fine_unit(name: str) -> bool:
    """Such as `time_ms`, whose small numbers are durations."""
    match = _TIME.fullmatch(in_words(name))
    return bool(match and match["fine"])
