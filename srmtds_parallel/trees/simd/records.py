"""Operations on whole records and arrays."""

from ..._compile import intrinsics

clear, copy_record, copy_values, flat = intrinsics(
    f"{__package__}.llvm.records", "clear", "copy_record", "copy_values", "flat"
)
