"""The columns that a forecast's history gives each row: its features, and some that are none."""

from ....streams.rows import Derived
from .grid import SEASONS

# A score of the pipeline is a value less the OFFSET, over the SCALE. A score of 1 is the level.
(
    OFFSET,  # 0 unless the series has had negative values lately, or has nearly stopped.
    SCALE,  # 0 for a new series, whose forecast is then the mean of its like.
    FLOOR,  # 0 unless any value that is kept of it is negative.
    WEIGHT,  # Of the row in learning, from 0 to 1.
    WIDENING,  # Of the bounds: over 1 if the latest labels are further back than the horizon.
    DEVIATION,  # Among all series; only for a new one.
    LAST_VALUE,  # This and the next are the baselines.
    SEASONAL_VALUE,
    NAIVE_ERROR,  # By which MASE divides.
    LEVEL,  # From here on they are features, and values are over the scale.
    SHORT_MEAN,
    LONG_MEAN,
    SLOW_MEAN,
    SIZE,
    NOISE,
    ZEROS,
    N_KNOWN,
    AGE,
    N_LAST_ZEROS,
    FIRST_LAG,
) = range(20)
N_LAGS = 4
FIRST_OF_SEASONS = FIRST_LAG + N_LAGS
# Each season has these.
VALUE_AGO, MEAN_AGO, RISE_AGO, USUAL_RISE, ADJUSTED_LAST = range(OF_A_SEASON := 5)
FIRST_OF_COLUMNS = FIRST_OF_SEASONS + OF_A_SEASON * len(SEASONS)

_OF_THE_PAST = (
    *("level", "mean of the last cycle", "mean of 13 cycles", "mean of all kept", "size"),
    *("noise", "share of zeros", "known steps", "steps since the last value", "zeros in a row"),
    *(f"value {back + 1} back" for back in range(N_LAGS)),
)
_OF_A_SEASON = (
    "value a {} ago",
    "mean of the last {}s",
    "rise a {} ago",
    "usual rise at this time of {}",
    "last value, adjusted for the {}",
)
RECENT = "recent values"


def derived_of(owner: str, others: list[str]) -> tuple[Derived, ...]:
    """The series' features count under the `owner`, and those of the `others` under themselves."""
    seasons = (
        Derived(owner, name.format(season), f"the season of the {season}")
        for season in SEASONS
        for name in _OF_A_SEASON
    )
    return (
        *[Derived("", "", "")] * LEVEL,
        *(Derived(owner, name, RECENT, is_level=name == "level") for name in _OF_THE_PAST),
        *seasons,
        *(Derived(name, "beside its recent values", "beside its recent values") for name in others),
    )
