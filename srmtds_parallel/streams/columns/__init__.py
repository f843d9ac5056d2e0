"""Columns as they were read: their kinds, their roles, and their conversion to numbers."""

from .arrays import Column, compute, from_numpy, from_texts, is_text, to_text, view
from .naming import is_numbered, numbered, unique_names
from .nesting import Nesting
from .plan import Plan
from .raw import IGNORED, NOMINAL, NUMERIC, RawBatch
