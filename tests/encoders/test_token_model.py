"""The encoder's parts on their own, and beside their slow and obvious twins."""

import collections
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT

from srmtds_parallel.encoders import features
from srmtds_parallel.encoders.encoder import FeatureEncoder, Position
from srmtds_parallel.encoders.identifier_watch import Watch
from srmtds_parallel.encoders.token_table import TokenTable, find
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.rows import Attribute, EncodedBatch, Header, Schema


class Encoding:
    """Of one column of some kind."""

    def __init__(self, kind="hashed", **settings):
        self.schema = Schema(Header(event_kinds={"x": kind}), [Attribute("x", None, kind)])
        self.encoder, self.at = FeatureEncoder(Settings.of(settings)), Position(0, 0)

    def _by_part(self, batch):
        return {f.part: row for f, row in zip(self.encoder.features, batch.values, strict=True)}

    def learn(self, values, labels):
        n, labels = len(values), np.asarray(labels, np.int32)
        batch = EncodedBatch(np.array([values], float), labels, np.full(n, 16, np.uint16))
        scores = self.encoder.update(self.schema, batch, None, slice(0, n), self.at).asked
        encoded = self.encoder.add_features(self.schema, batch, slice(0, n), scores, self.at.n_rows)
        self.at = Position(self.at.n_rows + n, max(self.at.n_classes, labels.max() + 1))
        return self._by_part(encoded)

    def scores(self, values):
        batch = EncodedBatch(np.array([values], float), np.zeros(len(values), np.int32))
        scores = self.encoder.encodings(self.schema, batch, self.at)
        encoded = self.encoder.in_features(self.schema, batch, scores)
        return self._by_part(encoded)[features.FIRST_SCORE]


def obvious_scores(keys, labels):
    weights = collections.defaultdict(lambda: np.zeros(labels.max() + 1))
    precisions = collections.defaultdict(lambda: np.zeros(labels.max() + 1))
    k = 0
    for key, label in zip(keys, labels, strict=True):
        yield weights[key][0] - weights[key][: max(k, 1)].mean()
        k = max(k, label + 1)
        odds = np.exp((weights[key] + weights["bias"])[:k])
        p, n_moving = odds / odds.sum(), 2 if k == 2 else 1
        errors, curvatures = np.eye(k)[label] - p, n_moving * p * (1 - p)
        variances = {token: 1 / (1.5 * n_moving + precisions[token][:k]) for token in (key, "bias")}
        whole = sum(variances.values())
        steps = errors / (1 + np.maximum(curvatures, n_moving * 0.2 * abs(errors)) * whole)
        for token, own in variances.items():
            if token == key:
                own_weights = weights[key][:k]
                doubts = np.maximum(-errors * own_weights, 0) - p * (1 - p) * abs(own_weights)
                precisions[key][:k] *= 1 - np.clip(0.4 * doubts, -0.5, 0.5)
            weights[token][:k] += own * steps
            precisions[token][:k] += curvatures / (1 + curvatures * (whole - own))


@pytest.mark.parametrize("n_classes", [2, 7])
def test_scores_agree_with_the_obvious_ones(n_classes):
    random = np.random.default_rng(0)
    keys = np.concatenate([np.arange(n_classes), random.integers(30, size=400)])
    labels = np.where(random.random(keys.size) < 0.8, keys, 0) % n_classes
    found = Encoding().learn(keys, labels)[features.FIRST_SCORE]
    np.testing.assert_allclose(found, list(obvious_scores(keys, labels)), atol=2e-3)


def test_a_rows_own_label_and_later_ones_change_none_of_its_features():
    random = np.random.default_rng(0)
    keys = random.integers(50, size=600)
    other = np.where(np.arange(600) < 400, keys % 3, 4)
    first, second = (Encoding().learn(keys, labels) for labels in (keys % 3, other))
    for part, values in second.items():
        np.testing.assert_array_equal(values[:401], first.get(part, np.full(600, np.nan))[:401])


def test_keys_that_never_repeat_score_nothing_and_leave_room_for_those_that_do():
    encoding, random = Encoding(max_memory="256KB"), np.random.default_rng(0)
    for turn in range(3):  # Each has its own regulars.
        regulars = 1000 * turn + random.integers(300, size=100_000)
        is_regular = random.random(100_000) < 0.3
        keys = np.where(is_regular, regulars, random.integers(10**4, 2**52, size=100_000))
        scores = encoding.learn(keys, keys % 2)[features.FIRST_SCORE]
        assert not scores[~is_regular].any()
        known = 1000 * turn + np.arange(300)
        assert np.mean((encoding.scores(known) < 0) == known % 2) > 0.98
        assert sum(array.nbytes for array in encoding.encoder.state().table[:2]) == 128 * 1024
    assert np.mean(encoding.scores(np.arange(300)) == 0) > 0.98


def test_a_key_that_a_damaged_table_repeats_is_found_within_it():
    table = TokenTable.empty(8, 2)
    table.keys[:] = 5
    assert 0 <= find(table, 5) < 8


def test_an_identifier_whose_class_changes_is_followed():
    encoding, keys = Encoding(), np.arange(20_000) % 20
    encoding.learn(keys, keys % 2)
    encoding.learn(keys[:1000], 1 - keys[:1000] % 2)
    assert ((encoding.scores(np.arange(20)) > 0) == np.arange(20) % 2).all()


def test_scores_are_given_only_while_there_is_evidence_for_them():
    encoding, random = Encoding(), np.random.default_rng(0)
    keys = random.integers(300, size=5000)
    noise = encoding.learn(keys, random.integers(2, size=5000))[features.FIRST_SCORE]
    assert np.mean(noise[200:] != 0) < 0.05
    assert encoding.learn(keys, keys % 2)[features.FIRST_SCORE][2000:].all()


def test_a_time_gives_its_hour_weekday_day_and_month():
    moments = np.array(["2024-02-29T23:30", "1969-12-28T00:00"], "datetime64[m]").astype(float)
    found = Encoding("datetime").learn(moments, [0, 1])
    parts = (features.HOUR, features.WEEKDAY, features.DAY, features.MONTH)
    assert [found[part].tolist() for part in parts] == [[23.5, 0], [4, 7], [29, 28], [2, 12]]


def test_whole_numbers_are_hashed_only_if_they_act_as_identifiers():
    random, n = np.random.default_rng(0), 50_000
    codes, sizes, noise = random.integers(1000, 6000, size=(3, n))
    is_high = random.random(6000)[codes] + sizes / 20_000 > 0.7
    watch = Watch.empty().with_columns([True, True, True, False])
    values = np.array([sizes, codes, noise, codes], float)
    watch.observe(values, is_high.astype(np.int32), slice(0, n), 0)
    assert watch.hashed == [1]
    assert watch.columns["first_row"][1] < 3000


def test_a_new_class_that_shrinks_the_table_leaves_its_own_rows_score_alone():
    keys = np.arange(4000) % 900
    for key in range(8):
        encodings = [Encoding(max_memory="64KB") for _ in range(2)]
        scores = [
            each.learn([*keys, key], [*keys % 2, label])[features.FIRST_SCORE][-1]
            for each, label in zip(encodings, (0, 2), strict=True)
        ]
        assert scores[0] == scores[1]


def test_warming_up_loads_the_kernel():
    script = "from srmtds_parallel.encoders import encoder, token_model as m; encoder.warm_up()"
    script += "; print(len(m.score_and_learn.signatures))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) == b"1\n"


def test_a_table_with_classes_but_no_slots_is_refused():
    with pytest.raises(ValueError, match="token table"):
        TokenTable.empty(0, 2).validate()
