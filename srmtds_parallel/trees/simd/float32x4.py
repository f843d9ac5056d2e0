"""Four float32 values in one register, for kernels that treat four classes at a time.

The compiler vectorises long loops, but a loop over a few classes is too short for it. Every
operation here rounds exactly, so results do not depend on the processor.
"""

from typing import Any

from ..._compile import inline, intrinsics

WIDTH = 4
Lanes = Any  # They also take +, -, * and /.

_CODE = f"{__package__}.llvm.float32x4"
load, splat, one_at = intrinsics(_CODE, "load", "splat", "one_at")
lane_of, widened, joined = intrinsics(_CODE, "lane_of", "widened", "joined")
larger, smaller, power_of_two = intrinsics(_CODE, "larger", "smaller", "power_of_two")
largest, smallest, total = intrinsics(_CODE, "largest", "smallest", "total")
# For code that serves several widths. It is given a vector of zeros, and makes others like that.
four_zeros, eight_zeros = intrinsics(_CODE, "four_zeros", "eight_zeros")
one_zero, two_zeros, sixteen_zeros = intrinsics(_CODE, "one_zero", "two_zeros", "sixteen_zeros")
_VECTORS = f"{__package__}.llvm.vectors"
store, load_like, splat_like = intrinsics(_VECTORS, "store", "load_like", "splat_like")


ROUNDER = 1.5 * 2**23  # A float32 of this size has no fraction, so adding it rounds another.


@inline
def first(lanes: Lanes) -> float:
    return lane_of(lanes, 0)  # type: ignore[no-any-return]


@inline
def exp(x: Lanes) -> Lanes:
    """e^x for x <= 0, within 1e-4 of the value. It never falls to a denormal, which is slow."""
    power = larger(x, splat(-40.0)) * splat(1.4426950409)
    whole = (power + splat(ROUNDER)) - splat(ROUNDER)
    r = (power - whole) * splat(0.6931471806)
    series = splat(1 / 2) + r * (splat(1 / 6) + r * splat(1 / 24))
    return (splat(1.0) + r * (splat(1.0) + r * series)) * power_of_two(whole)
