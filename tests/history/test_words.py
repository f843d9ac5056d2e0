"""What a model with a history says of it, and what it must not say."""

import re
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, json_of
from history_logs import bursts, plain
from serving import Local

from srmtds_parallel import Model

COLUMNS = {"time", "card", "terminal", "channel", "amount"}


@pytest.fixture(scope="module")
def log():
    """Besides the bursts, an amount far above its card's usual is fraud."""
    log = plain(bursts(9000))
    log["amount"] *= 1 + log.card.str[5:].astype(int)
    log.loc[log.index % 20 == 0, "fraud"] = "yes"
    return log.assign(amount=log.amount.where(log.index % 20 > 0, 4 * log.amount).round(2))


@pytest.fixture(scope="module")
def model(log):
    return Model(positive="yes").learn(log[:6000])


def test_importance_and_effects_add_up_under_the_users_columns(model, log):
    assert model.importance.keys() == COLUMNS
    assert sum(model.importance.values()) == pytest.approx(1)
    assert set(sorted(COLUMNS, key=model.importance.get)[-2:]) == {"card", "amount"}
    effects, bases = model.explain(log[6000:6200], return_base=True)
    fraud = model.predict_proba(log[6000:6200])[:, model.classes.index("yes")]
    assert effects.shape == (200, len(COLUMNS))
    np.testing.assert_allclose(bases + effects.sum(axis=1), fraud, atol=1e-6)


def test_reasons_are_in_the_users_words_on_every_route(model, log):
    usual = log[:6000].query("card == 'card-7'").amount.mean()
    time = log.time[5999] + pd.Timedelta(days=1)
    row = {"time": str(time), "card": "card-7", "terminal": "t1", "channel": "web"}
    rows = [row | {"amount": round(usual) + at} for at in range(4)]
    assert model.reasons(rows, 1)[-1][0][0] == "card: 4 events in the last hour"
    [[(reason, effect)]] = model.reasons(row | {"amount": 4.2 * usual}, 1)
    assert (reason, effect > 0.3) == ("amount: 4.2 times this card's usual", True)
    model.save("m.srmtds")
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    in_process("predict", "m.srmtds", "rows.csv", "--explain", 2, "-o", "p.csv")
    expected = [[text for text, _ in own] for own in model.reasons(rows, 2)]
    assert pd.read_csv("p.csv")[["reason_1", "reason_2"]].to_numpy().tolist() == expected
    with Local(from_model="m.srmtds") as service:
        explained = service("/predict", rows=rows, explain=2)["explanations"]
    assert [each["reasons"] for each in explained] == expected


def test_every_reason_reads_as_a_phrase(model, log):
    asked = log[6000:7000].assign(card=lambda x: x.card.where(x.index % 9 > 0, "new"))
    texts = {text for own in model.reasons(asked, 5) for text, _ in own}
    assert {text.partition(":")[0] for text in texts} == COLUMNS
    assert not [text for text in texts if re.search(r"nan|inf|log |\de[+-]", text)]


def test_drift_is_quiet_while_counts_grow(log):
    Model().learn(log[:3000]).save("m.srmtds")
    log[3000:].to_csv("later.csv", index=False)
    found = json_of("drift", "m.srmtds", "later.csv")
    assert {each["name"] for each in found["columns"]} <= COLUMNS
    assert not any(each["drifted"] for each in [*found["columns"], found["predictions"]])


def test_an_export_says_what_it_keeps_and_has_no_readable_identifier(log):
    numbers = 7_000_003 + 1009 * log.card.str[5:].astype(int)
    log = log.assign(card=numbers, terminal="secret-" + log.terminal)[:3000]
    (model := Model(effort=0.25).learn(log)).save("m.srmtds")
    said = in_process("export", "m.srmtds", "-o", "e.srmtds").stderr
    assert "keeps the history of 'card', 'terminal' under hashes" in said
    data = Path("e.srmtds").read_bytes()
    assert b"secret-" not in data
    for card in set(log.card):
        spellings = struct.pack("d", card), struct.pack("q", card), b"%d" % card
        assert not any(each in data for each in spellings)
    later = log[-30:].assign(time=log.time.max() + pd.Timedelta(minutes=1))
    np.testing.assert_array_equal(
        Model.load("e.srmtds").predict_proba(later), model.predict_proba(later)
    )


@pytest.mark.parametrize("n_rows", [15, 500])
def test_a_young_model_keeps_no_ignored_column(log, n_rows):
    first = log[:n_rows].assign(ssn="secret")
    Model(ignore="ssn", target="fraud").learn(first).save("m.srmtds")
    assert b"secret" not in Path("m.srmtds").read_bytes()
    with Local(target="fraud", ignore="ssn") as service:
        service("/learn", rows=first.astype({"time": str}).to_dict("records"))
        assert b"secret" not in service.model_file()
