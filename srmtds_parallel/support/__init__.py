"""What every layer may use. Importing this loads neither numba nor numpy."""

from .arrays import Array, Shapes, joined_records, record, require, within
from .cpus import cpu_quota, usable_cpus
from .extensions import (
    EXTENSIONS,
    compression_of,
    extension,
    format_of,
    is_topic,
    named_format,
    refuse_url,
    scheme_of,
)
from .helpers import (
    CELLS_OF_A_PREDICTION,
    Background,
    cpu_time,
    has_helpers,
    helper_threads,
    seconds_helped,
    share,
    shared,
)
from .names import (
    LONGEST_CACHED,
    KnownNames,
    cached_if_short,
    clean,
    key,
    likeliest,
    listing,
    plural,
    quoted,
)
