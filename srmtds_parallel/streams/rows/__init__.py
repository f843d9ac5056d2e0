"""Rows as numbers: parsed batches, the schema that encodes them, and rows put on disk."""

from .codes import Codes, is_sealed
from .encoded import EncodedBatch
from .parsed import (
    DATETIME,
    EVENT_KINDS,
    EVENT_TIME,
    HASHED,
    ID,
    IDLE,
    LABEL_TIME,
    NO_INSTANT,
    NO_LABEL,
    TEXT,
    UNDATED,
    Fault,
    Header,
    ParsedBatch,
    TimeColumn,
    are_numbers,
    attribute_order,
    first_rows,
    is_labelled,
    joined_histories,
    no_labels_like,
    recode,
)
from .schema import LOOKS_CONTINUOUS, Attribute, Derived, Schema
from .tokens import Tokens
