"""What ONNX cannot hold, by column, and the way out."""

from collections.abc import Collection

from ...encoders.features import AS_IT_IS
from ...errors import InputError
from ...refit.frozen import FrozenFit
from ...refit.keys import NONE
from ...streams.rows import DATETIME, HASHED, TEXT, is_sealed
from ...streams.rows.limits import UNHASHED_CATEGORIES
from ...support import listing
from ...support.discretion import looks_personal
from ...trees.boosting.frozen import FrozenBooster
from ..predictor import Predictor
from . import boosters, fits

OTHERWISE = "score it with `serve`, `predict` or `Model`"

_HISTORY, _NUMBERS, _MANY = "history", "identifying numbers", "many categories"
_WORDS = {
    _HISTORY: ("the history of {}", "--no-history"),
    TEXT: ("the words of {}", "--ignore"),
    HASHED: (
        "the hashed identifiers in {}",
        f"--ignore, or --nominal for up to {UNHASHED_CATEGORIES} values",
    ),
    DATETIME: (
        "the times in {}",
        "--ignore, after putting their hour or weekday in columns of numbers",
    ),
    _NUMBERS: ("the numbers in {}, which it hashes as identifiers", "--numeric"),
    _MANY: (
        f"the categories of {{}}, which are over {UNHASHED_CATEGORIES} and so are hashed",
        "--ignore, or with the rare ones merged",
    ),
}


def check_columns(
    predictor: Predictor, frozen: Collection[FrozenFit], long: Collection[FrozenBooster]
) -> None:
    """Refuse a model whose settled vote reads anything but numbers and categories."""
    schema, features = predictor.schema, predictor.encoder.features
    used, hashed = {at for each in long for at in boosters.used_features(each)}, set[int]()
    for merged in (each for fit in frozen for each in fit.merged):
        used |= fits.used_features(merged)
        for source in merged.encoding.sources[fits.used_sources(merged)]:
            for place, line in (
                source[["feature", "line"]].item(),
                source[["other_feature", "other_line"]].item(),
            ):
                own = [] if line == NONE else [int(merged.encoding.attributes[line])]
                own = own if place == NONE else [features[place].attribute]
                for at in own:
                    attribute = schema.attributes[at]
                    is_named = attribute.categories and not (
                        line != NONE and schema.is_full(attribute)
                    )
                    hashed |= set() if is_named and not source["has_words"] else {at}
    found: dict[str, set[str]] = {}
    others = (features[place] for place in used if not features[place].is_retired)
    for at, is_derived in [
        *((x.attribute, x.is_derived) for x in others if x.part != AS_IT_IS),
        *((at, False) for at in hashed),
    ]:
        attribute = schema.attributes[at]
        kind = attribute.event_kind or (_MANY if attribute.categories else _NUMBERS)
        found.setdefault(_HISTORY if is_derived else kind, set()).add(attribute.name)
    if found:
        parts = [
            f"{what.format(listing(schema.in_table_order(found[kind]), 50))} (train with {way})"
            for kind, (what, way) in _WORDS.items()
            if kind in found
        ]
        raise InputError(
            f"ONNX cannot hold what this model reads: {'; '.join(parts)}. Train it again in that "
            f"way, or {OTHERWISE}"
        )


def check_names(predictor: Predictor, names_people: bool) -> None:
    """A graph must spell each category out, since it cannot hash a text."""
    nominal = {a.name: a.categories.names for a in predictor.schema.inputs if a.categories}
    if sealed := [name for name, values in nominal.items() if any(map(is_sealed, values))]:
        raise InputError(
            f"this export has only hashes of the categories of {listing(sealed)}, and ONNX needs "
            "their names. Export the model that it came from"
        )
    personal = [
        name
        for name, values in nominal.items()
        if 2 * sum(map(looks_personal, values)) > len(values)
    ]
    if personal and not names_people:
        raise InputError(
            f"an ONNX file names every category, and those of {listing(personal)} look like "
            "addresses, account numbers or sentences. Train with --ignore; or pass "
            "--name-categories if the file's readers may see them"
        )
