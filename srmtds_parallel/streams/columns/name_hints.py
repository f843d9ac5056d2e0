"""What a column's name says of its values. A name alone decides nothing.

The patterns are left to `re` to compile at their first use: most commands need few of them.
"""

import re

from ...support import key

_ID = (
    r"(?i:(.*[ _.-])?(id|uuid|key)|index|idx|row|row.?(id|num|number|no)|unnamed: \d+)|.*[a-z]I[dD]"
)
_THING = (
    r"(user|customer|client|member|account|card|merchant|seller|vendor|buyer|store|shop|product"
    r"|item|article|movie|device|session|category|zip|postal|postcode|plz)"
    r"[ _-]?(id|no|nr|num|number|code)?"
    r"|(order|invoice|transaction)[ _-]?(id|no|nr|num|number|code)|(.*[ _.-])?(code|sku|guid)"
)
_PERSONAL_NUMBER = r"(.*[ _.-])?((tele)?phone|mobile|tel|fax|ssn|iban)([ _.-]?(no|nr|number))?"
_PERSON = (
    r"(.*[ _.-])?((first|last|full|sur|user|nick)?name|e-?mail|address|owner|person|contact|author"
    r"|user|customer|client|patient|employee|agent|rep|manager|assignee|sender|recipient)"
)
_DURATION = r"(.*[ _.-])?(duration|elapsed|length|runtime|wait(ing)?|lap|pace)([ _.-].*)?"
_PLACE = "index|idx|row"  # Its numbers have an order.
_TIME = (
    r"((.*[ _.-])?(ts|at|epoch|time|date|dt|utc|when|created|updated)"
    r"|.*(timestamp|datetime).*?)([ _-]?(?P<fine>[mun])?s)?"
)
_DATE = r"day|(.*[ _.-])?(at|on|(?<!to.)date|created|updated)|.*(timestamp|datetime).*|date[ _.-].*"


_LABEL_TIME = r"(label(l?ed)?|charge[ _-]?back)[ _.-]?(at|on|ts|date|time(stamp)?)"

_ACTOR = (
    "user|customer|cust|client|member|account|acct|card|cc|buyer|payer|sender|rater|reviewer|author"
    "|patient|student|player|driver|rider|employee|subscriber|visitor|person|email|phone|msisdn"
    "|machine|sensor|host|server|node|engine|turbine|meter|vehicle|truck|case|ticket|asset|pump"
    "|equipment|serial|kunden?|konto|karten?|(be)?nutzer|maschinen?|anlagen?|cliente|usu[aá]rio"
    "|cuenta|tarjeta|m[aá]quina|utilisateur|compte|utente|klant"
)
_MEANS = "ip|device|session"  # What an actor acts through.
_ACTED_ON = (
    "merchant|seller|vendor|supplier|store|shop|terminal|atm|product|item|article|movie|sku|app"
    "|channel|campaign|site|station|team|payee|recipient|receiver|ratee|agent|doctor|skill|series"
    "|artikel|produ[ck]?to?|produit|filiale|tienda"
)
_ROLE = r"(?:(?:src|dst|source|dest(ination)?|target|from|to|orig(in)?|home|away|[ab]|id)[ _.-])"
_KEY_WORD = r"(?:[ _.-]?(?:id|uuid|guid|key|hash|no|nr|num|number|nummer|code|name|addr|address))?"
_ENTITIES = [rf"{_ROLE}?({x}){_KEY_WORD}" for x in (_ACTOR, _MEANS, _ACTED_ON)]
ACTOR, MEANS, ACTED_ON, NO_ENTITY = range(4)
_AMOUNT = r"(.*[ _.-])?(amount|amt|price|value|total|cost|spend|bytes|size)([ _.-].*)?"
_QUANTITY = (
    r"(.*[ _.-])?(age|rank|points|score|height|ht|weight|count|qty|quantity|distance|year|month|day"
    r"|hour|minute|second|time|delay|level|rate|volume|balance|fee|sales|units)s?([ _.-].*)?"
)
# Words that tell apart two columns of the same entities.
_PARTNERS = [
    *(("a", "b"), ("1", "2"), ("home", "away"), ("from", "to"), ("src", "dst"), ("src", "dest")),
    *(("source", "target"), ("source", "destination"), ("orig", "dest"), ("origin", "dest")),
    *(("origin", "destination"), ("sender", "receiver"), ("sender", "recipient")),
    *(("payer", "payee"), ("rater", "ratee"), ("caller", "callee"), ("white", "black")),
]


def in_words(name: str) -> str:
    """`createdAt` as `created_at`."""
    return key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def names_a_key(name: str) -> bool:
    """Whether it names a row's number or an ID."""
    return bool(re.fullmatch(_ID, name))


def names_a_thing(name: str) -> bool:
    """Whether a whole number under this name stands for a thing, and is no quantity."""
    is_key = names_a_key(name) and not re.fullmatch(_PLACE, key(name))
    return is_key or bool(re.fullmatch(_THING, key(name)))


def part_in_events(name: str) -> int:
    """Whether it names one whose doings a log's events are, their means or their object."""
    return next(
        (at for at, x in enumerate(_ENTITIES) if re.fullmatch(x, in_words(name))), NO_ENTITY
    )


def names_an_amount(name: str) -> bool:
    return bool(re.fullmatch(_AMOUNT, in_words(name)))


def names_a_quantity(name: str) -> bool:
    is_measured = re.fullmatch(_QUANTITY, in_words(name)) or re.fullmatch(_DURATION, in_words(name))
    return not names_a_key(name) and (names_an_amount(name) or bool(is_measured))


def name_partners(first: str, second: str) -> bool:
    """Whether the two names differ only as `home_team` and `away_team` do."""
    one, other = (set(re.findall(r"[a-z]+|\d+", in_words(name))) for name in (first, second))
    own = (*(one - other), *(other - one))
    return len(one) == len(other) and (own in _PARTNERS or own[::-1] in _PARTNERS)


def names_a_personal_number(name: str) -> bool:
    return bool(re.fullmatch(_PERSONAL_NUMBER, in_words(name)))


def names_people(name: str) -> bool:
    return (
        names_a_key(name)
        or names_a_personal_number(name)
        or bool(re.fullmatch(_PERSON, in_words(name)))
    )


def names_a_duration(name: str) -> bool:
    return bool(re.fullmatch(_DURATION, in_words(name)))


def names_a_time(name: str) -> bool:
    return bool(re.fullmatch(_TIME, in_words(name))) or names_a_date(name)


def names_a_label_time(name: str) -> bool:
    return bool(re.fullmatch(_LABEL_TIME, in_words(name)))


def names_a_date(name: str) -> bool:
    """Unlike `time`, such a name is never that of a duration."""
    return bool(re.fullmatch(_DATE, in_words(name)))


def names_a_fine_unit(name: str) -> bool:
    """Such as `time_ms`, whose small numbers are durations."""
    match = re.fullmatch(_TIME, in_words(name))
    return bool(match and match["fine"])
