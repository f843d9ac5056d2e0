"""The most that an input may have. Each is far above ordinary use."""

MAX_COLUMNS = 5000
MAX_CLASSES = 1000
MAX_CATEGORIES = 4096  # In one column. Later ones are not refused, but count as missing.
MAX_LINE_BYTES = 16 * 2**20
