"""Rows as numbers: blocks, the schema that turns them into batches, and rows put on disk."""

from .codes import Codes
from .encoded import Batch
from .parsed import (
    DATETIME,
    EVENT_KINDS,
    HASHED,
    IDLE,
    NO_LABEL,
    TEXT,
    UNDATED,
    Block,
    Fault,
    Header,
    are_numbers,
    attribute_order,
    first_rows,
    is_labelled,
    no_labels_like,
    recode,
)
from .schema import LOOKS_CONTINUOUS, Attribute, Schema
from .tokens import Tokens
