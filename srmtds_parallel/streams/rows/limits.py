"""The most that an input may have. Each is far above ordinary use."""

from ...errors import InputError

MAX_COLUMNS = 5000  # Besides the target.
MAX_CLASSES = 1000
MAX_FORECAST = 1e18  # Of a series' values, so that float32 holds their squares.
MAX_TARGET = 1e300  # In size, for regression. Sums of such errors stay finite.
MAX_CATEGORIES = 4096  # In one column. Later ones are not refused, but count as missing.
# A learner that reads events hashes a nominal column as well once it has more than so many
# categories. Its trees go on to tell them apart, up to the number of a booster's bins.
UNHASHED_CATEGORIES, MAX_CATEGORIES_BESIDE_HASHING = 128, 255
MAX_TOKENS = 2048  # Of one text. Later ones are passed over.
MAX_LINE_BYTES = 16 * 2**20
MAX_FIRST_BYTES = 32 * 2**20  # Of the first rows, from which kinds are judged.
MAX_DEPTH = 32  # Of objects within a row.
MAX_WORKBOOK_BYTES = 50 * 2**20  # A workbook is read whole.
MAX_UNPACKED_BYTES = 500 * 2**20


def check_width(source: str, n_columns: int, hint: str = "") -> None:
    if n_columns > MAX_COLUMNS + 1:
        raise InputError(
            f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit{hint}"
        )
