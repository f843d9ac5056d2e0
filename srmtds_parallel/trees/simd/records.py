"""Whole records and arrays. A tuple of arrays can be kept in an *entry* of plain bytes."""

import importlib
from typing import Any

from ..._compile import intrinsics
from ..._compile.kernels import Intrinsic
from ..._compile.signatures import describe, signature_of

ENTRY_BYTES = 4096

_CODE = f"{__package__}.llvm.records"
clear, copy_record, flat = intrinsics(_CODE, "clear", "copy_record", "flat")
copy_values, store_in_entry = intrinsics(_CODE, "copy_values", "store_in_entry")


def entry_reader(example: tuple[Any, ...]) -> Any:
    """A function with which kernels read from an entry something of the same type as `example`."""
    types = describe(signature_of((example,)))
    return Intrinsic(lambda: importlib.import_module(_CODE).entry_reader(example), types)
