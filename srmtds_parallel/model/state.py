"""A model as plain data: what a model file holds, and what an ensemble can start from."""

from typing import Any, NamedTuple

import numpy as np

from ..encoders.class_boost import ClassBoost, check_boosts
from ..encoders.encoder import EncoderState, FeatureEncoder
from ..encoders.features import Feature, as_features
from ..learners.base import Learner
from ..refit.mixing import check_evidence, no_evidence
from ..refit.refitter import Refitter
from ..refit.roles import Columns
from ..refit.state import Fits, RefitState
from ..settings import LABEL_RULES, Settings
from ..streams.columns import IGNORED
from ..streams.columns.planning import KIND_SETTINGS
from ..streams.columns.targets import target_of
from ..streams.columns.time_spellings import DAY_FIRST, MONTH_FIRST, YEAR_FIRST
from ..streams.first_rows import FirstRows
from ..streams.rows import EVENT_KINDS, Attribute, Codes, Header, Schema, TimeColumn
from ..streams.values import loaded_label, stored_label
from ..support import Array, require
from ..trees.binning.summary import StreamSummary
from ..trees.binning.weights import WeightTotals
from ..trees.core import Layout
from . import file, validation
from .file import codec
from .file.parts import refuse_unknown
from .history.tracker import Tracker
from .members import decode_member
from .own_test import OwnTest, checked
from .predictor import Parts, Predictor
from .rare_values import with_many_values_sealed, with_rare_values_sealed
from .reference import Reference
from .stored_settings import STORED_SETTINGS, settings_in
from .vote_choice import LIVE_VOTE, SETTLED_VOTE, UNTRAINED, VoteChoice
from .voting import Voting

_PARTS = (
    *("settings", "schema", "encoder", "layout", "summary", "weight_totals", "combiner", "members"),
    *("boosts", "run", "is_export", "reference", "service", "first_rows", "choice", "waiting"),
    *("refit", "evidence", "history", "test"),
)


class ModelState(NamedTuple):
    settings: Settings
    schema: Schema
    encoder: EncoderState
    layout: Layout
    summary: StreamSummary
    weight_totals: WeightTotals
    combiner: Any  # Its `state`.
    boosts: Array  # See `ClassBoost`.
    # An export has None for those that its vote does not need. There are none while they are
    # deferred: see `refitting`.
    members: list[Any]
    is_export: bool = False
    reference: Reference | None = None  # In an export, in place of the sampled rows.
    first_rows: FirstRows | None = None  # While they may yet change a column's kind.
    choice: VoteChoice | None = None  # Without one, a trained model gives its settled vote.
    refit: RefitState | None = None
    evidence: Array | None = None  # For the running fit's weight.
    tracker: Tracker | None = None
    own_test: OwnTest | None = None  # Only runs and exports keep it.

    @property
    def n_rows(self) -> int:
        return self.summary.n_rows

    @property
    def features(self) -> list[Feature]:
        return as_features(self.encoder.features)

    @property
    def lacking_members(self) -> list[int]:
        if self.is_export and not self.members:
            return list(range(self.settings.trees))
        return [number for number, member in enumerate(self.members) if member is None]

    @property
    def fits(self) -> Fits:
        """Its final fit is lacking if the model was saved before anyone had asked for that."""
        return self.refit.frozen() if self.refit else Fits()

    def with_schema(self, schema: Schema) -> "ModelState":
        """The model with a schema that differs in the names of the classes."""
        names = self.schema.classes.names, schema.classes.names
        tracker = self.tracker and self.tracker.with_classes_renamed(*names)
        return self._replace(schema=schema, tracker=tracker)

    def refitter(self) -> Refitter | None:
        """A refitter of its sample, for work in this thread. An export has none."""
        if not self.refit or self.is_export:
            return None
        columns = Columns.of(FeatureEncoder(self.settings, self.encoder), self.schema)
        return Refitter(self.settings, self.refit, lambda: columns)

    def discreet_schema(self, is_for_export: bool = False) -> Schema:
        """The schema without the names of values that belong to few rows."""
        if self.is_export:
            return with_many_values_sealed(self.schema, 0 if is_for_export else self.n_rows)
        return with_rare_values_sealed(self.schema, self.features, self.summary, is_for_export)

    def voting(self, settings: Settings) -> Voting:
        """Its voting, which shares its arrays, under the vote and the interval of `settings`."""
        combiner = self.learner.new_combiner()
        combiner.state = self.combiner
        choice = self.choice or VoteChoice.of(SETTLED_VOTE if self.n_rows else UNTRAINED)
        evidence = no_evidence() if self.evidence is None else self.evidence
        return Voting(settings, combiner, ClassBoost(self.boosts), choice, evidence)

    def predictor(self, settings: Settings, keeps_context: bool = False) -> Predictor:
        """A predictor that shares its arrays."""
        encoder, voting = FeatureEncoder(settings, self.encoder), self.voting(settings)
        parts = Parts(settings, self.schema, encoder, self.layout, self.n_rows, voting, self.fits)
        return Predictor(parts, self.members, voting.options(), keeps_context)

    @property
    def learner(self) -> Learner[Any]:
        return self.settings.description.learner(self.settings, self.layout)


def encode(model: ModelState, run: dict[str, Any] | None = None, copies: bool = True) -> file.Body:
    """`run` says how far the run that made the model had got. See `codec.encode` for `copies`."""
    arrays = ("encoder", "layout", "summary", "weight_totals", "combiner", "boosts")
    return {
        "settings": model.settings.as_dict(*STORED_SETTINGS)
        | _positive_of(model)
        | rules_of(model)
        | _roles_of(model),
        "schema": _encode_schema(model.schema),
        **{name: codec.encode(getattr(model, name), copies) for name in arrays},
        "members": [member and codec.encode(member, copies) for member in model.members],
        "run": run,
        **({"first_rows": model.first_rows.state()} if model.first_rows else {}),
        **({"choice": codec.encode(model.choice)} if model.choice else {}),
        **({"refit": codec.encode(model.refit, copies)} if model.refit else {}),
        **({"evidence": codec.encode(model.evidence)} if model.refit else {}),
        **({"history": model.tracker.state()} if model.tracker else {}),
        **({"test": model.own_test} if model.own_test else {}),
    } | _of_an_export(model)


def _roles_of(model: ModelState) -> dict[str, Any]:
    """The settings that name columns, until the first row has put them in the schema."""
    roles = {} if model.schema.target else model.settings.as_dict("target", *KIND_SETTINGS)
    if model.tracker and (model.tracker.is_young or model.settings.horizon):
        roles |= model.settings.as_dict("entity")
    stated = {name: value for name, value in roles.items() if value}
    return stated | ({} if model.n_rows or model.settings.history else {"history": False})


def rules_of(model: ModelState) -> dict[str, Any]:
    """The rules for labels, where they differ from the defaults."""
    rules = model.settings.as_dict(*LABEL_RULES) | (
        {"time": None} if model.schema.header.time else {}
    )
    return {name: value for name, value in rules.items() if value != getattr(Settings, name)}


def _positive_of(model: ModelState) -> dict[str, str]:
    """A name that is no class is not kept."""
    name, classes = model.settings.positive, model.schema.classes
    code = None if name is None else classes.find_loosely(name)
    return {} if code is None else {"positive": classes.names[code]}


def _of_an_export(model: ModelState) -> file.Body:
    reference = {"reference": codec.encode(model.reference)} if model.reference else {}
    return {"is_export": True} | reference if model.is_export else {}


def decode(body: file.Body, name: str) -> ModelState:
    """A model whose every shape and index has been checked."""
    settings = settings_in(body, name)
    with file.blamed_on(name):
        refuse_unknown(body, _PARTS, "part")
        schema = _decode_schema(body["schema"])
        tracker = Tracker.restored(body["history"], settings) if "history" in body else None
        if tracker and tracker.history:
            schema.derived = tracker.derived
            schema.header = schema.header._replace(time=tracker.history.recipe.time)
        layout = codec.decode(body["layout"], Layout.empty())
        summary = codec.decode(body["summary"], StreamSummary.empty())
        totals = codec.decode(body["weight_totals"], WeightTotals.empty())
        encoder = codec.decode(body.get("encoder", {}), EncoderState.plain(len(schema.attributes)))
        schema.header = schema.header._replace(has_numeric_target=target_of(settings).is_numeric)
        encoder = encoder._replace(table=encoder.table.with_owners())
        encoder.validate(schema)
        features = as_features(encoder.features)
        validation.check_layout(layout, schema, features)
        is_export, reference = bool(body.get("is_export")), None
        validation.check_summary(summary, schema, features, is_export)
        if not is_export and not summary.rows.n_kept:  # Older files have no room for rows.
            rows = summary.rows.without_rows().with_attributes(len(features))
            summary = summary._replace(rows=rows)
        validation.check_row_sample(summary, layout.n_classes)
        if "reference" in body:
            reference = codec.decode(body["reference"], Reference.empty())
            reference.validate(len(schema.attributes), summary)
        validation.check_weight_totals(totals, layout.n_classes)

        learner = settings.description.learner(settings, layout)
        combiner = learner.new_combiner()
        combiner.state = codec.decode(body["combiner"], combiner.state)
        combiner.validate()
        boosts = ClassBoost().boosts
        if "boosts" in body:
            boosts = codec.decode(body["boosts"], boosts)
            check_boosts(boosts)
        refit, evidence = None, None
        if "refit" in body:
            refit = codec.decode(body["refit"], RefitState.new())
            validation.check_refit(refit, schema, summary)
            check_evidence(evidence := codec.decode(body["evidence"], no_evidence()))
        members = [decode_member(each, learner, n) for n, each in enumerate(body["members"])]
        needed = (is_export and combiner.settled_members) or range(settings.trees)
        if refit and (refit.answers_alone if is_export else refit.is_whole and not members):
            needed = []
        require(len(members) == settings.trees or not (members or needed), "the number of trees")
        require([members[number] is not None for number in needed], "the number of trees")
        require(not refit or settings.can_refit, "the fits")
        for member in filter(None, members):
            learner.validate(member)
            require(is_export or learner.can_learn(member), "a member's rows")
        first_rows = (
            FirstRows.restored(body["first_rows"], schema) if "first_rows" in body else None
        )
        require(not first_rows or first_rows.n_learned == summary.n_rows, "the first rows")
        choice = decode_choice(body["choice"]) if "choice" in body else None
        test = checked(body["test"]) if "test" in body else None
    shared = settings, schema, encoder, layout, summary, totals, combiner.state, boosts
    more = is_export, reference, first_rows, choice, refit, evidence, tracker, test
    return ModelState(*shared, members, *more)


def decode_choice(encoded: Any) -> VoteChoice:
    """Streams of the releases that stored none gave the live vote."""
    choice = VoteChoice.of(LIVE_VOTE)
    choice = choice if encoded is None else codec.decode(encoded, choice)
    choice.validate()
    return choice


def exported(model: ModelState, reference: Reference | None, kept: list[int]) -> ModelState:
    """A model of the `kept` members, with no training rows. `model` is used up."""
    learner, numbered = model.learner, enumerate(model.members)
    if model.refit and (refitter := model.refitter()):
        importance = refitter.importance() if model.fits.final else np.zeros(0)
        has_running = len(kept) == model.settings.trees or not model.fits.final
        model = model._replace(refit=model.refit.exported(importance, has_running))
    members = [learner.without_rows(member) if at in kept else None for at, member in numbered]
    features, fits = model.features, model.fits
    read = [
        at
        for fit in (fits.final.fits if fits.final else ())
        for at in fit.encoding.plain["feature"]
    ]
    scored = {features[at].attribute for at in read if features[at].is_score}
    encoder = model.encoder.exported(lambda attribute: bool(kept) or attribute in scored)
    summary, schema = model.summary.without_sample(), model.discreet_schema(is_for_export=True)
    model = model._replace(schema=schema, is_export=True, reference=reference, first_rows=None)
    is_used = model.settings.horizon or any(feature.is_derived for feature in features)
    tracker = model.tracker.exported() if model.tracker and is_used else None
    return model._replace(encoder=encoder, summary=summary, members=members, tracker=tracker)


def load(path: str) -> ModelState:
    return decode(file.read(path), path)


def _encode_schema(schema: Schema) -> dict[str, Any]:
    header = schema.header
    return {
        "target": schema.target,
        "columns": schema.columns,
        "ignored": schema.ignored,
        "empty": schema.empty,
        "attributes": [
            [a.name, a.categories and list(a.categories.names)] for a in schema.attributes
        ],
        "classes": list(schema.classes.names),
        "labels": {name: stored_label(label) for name, label in schema.raw_labels.items()},
        "event_kinds": dict(sorted(header.event_kinds.items())),
        "date_orders": dict(sorted(header.date_orders.items())),
        "conventions": dict(sorted(header.conventions.items())),
        "stated": dict(sorted(header.stated.items())),
        "hashes_categories": header.hashes_categories,
        "time": list(header.time or ()),
    }


def _texts(items: Any) -> list[str]:
    require(isinstance(items, list) and all(isinstance(item, str) for item in items), "names")
    return list(items)


def _choices(by_column: Any, known: tuple[str, ...]) -> dict[str, str]:
    names, chosen = _texts(list(dict(by_column))), _texts(list(dict(by_column).values()))
    refuse_unknown(chosen, known, "way to read a column")
    return dict(zip(names, chosen, strict=True))


def _decode_schema(data: dict[str, Any]) -> Schema:
    refuse_unknown(data, _encode_schema(Schema()), "field")
    [target], classes = _texts([data["target"]]), _texts(data["classes"])
    kinds = _choices(data.get("event_kinds", {}), EVENT_KINDS)
    orders = _choices(data.get("date_orders", {}), (DAY_FIRST, MONTH_FIRST, YEAR_FIRST))
    attributes = []
    for name, categories in data["attributes"]:
        codes = None if categories is None else Codes(_texts(categories))
        attributes.append(Attribute(_texts([name])[0], codes, kinds.get(name, "")))
        require(codes is None or name not in kinds, "the attributes' kinds")
    columns, ignored, empty = (_texts(data[name]) for name in ("columns", "ignored", "empty"))
    left_out = {target, *ignored} - {"", *empty}
    stated = _choices(data["stated"], tuple(KIND_SETTINGS.values()))
    left_out |= {name for name, kind in stated.items() if kind == IGNORED}
    named = dict(data["conventions"])
    conventions = dict(zip(_texts(list(named)), _texts(list(named.values())), strict=True))
    hashes = bool(data.get("hashes_categories"))
    header = Header(
        target, tuple(columns), frozenset(left_out), kinds, orders, conventions, stated, hashes
    )
    if time := _texts(data.get("time", [])):
        header = header._replace(time=TimeColumn(*time))
    labels = {name: loaded_label(*_texts(pair)) for name, pair in data.get("labels", {}).items()}
    return Schema(header, attributes, Codes(classes), labels)
