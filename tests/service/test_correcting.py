"""A wrong kind is not for ever: the first rows overturn it, and later a flag at a restart."""

import numpy as np
import pytest
from helpers import in_process, slow_except, write_table
from serving import Local

from srmtds_parallel import Model
from srmtds_parallel.model import state
from srmtds_parallel.service.refusal import Refusal


def events(n, seed):
    """The label needs both `amount` and `x`. Each user always has the same `x`."""
    random = np.random.default_rng(seed)
    amounts, users = random.uniform(0, 100, n).round(2), random.integers(300, size=n)
    rows = [
        {"amount": amount, "x": user / 300, "user": f"u{user}"}
        for amount, user in zip(amounts.tolist(), users.tolist(), strict=True)
    ]
    return rows, np.where((amounts > 50) & (users > 90), "yes", "no").tolist()


def accuracy(service, rows, labels):
    service.settled()
    return np.mean(np.array(service("/predict", rows=rows)["predictions"]) == labels)


def saved(service):
    with open("m.srmtds", "wb") as out:
        out.write(service.model_file())
    return state.load("m.srmtds")


def test_rows_that_wait_while_a_kind_is_overturned_are_learned_with_their_labels():
    rows, labels = events(900, 0)
    rows[:3] = [row | {"amount": "pending"} for row in rows[:3]]
    with Local(target="y") as service:
        for at in range(0, 900, 3):
            service("/predict", rows=rows[at : at + 3], ids=[at, at + 1, at + 2])
            if (due := at - 30) >= 0 or not at:
                due = max(due, 0)
                service("/labels", ids=[due, due + 1, due + 2], labels=labels[due : due + 3])
                service.settled() if at < 90 else None
        assert accuracy(service, *events(500, 1)) > 0.95
        assert service.settled()["rows_learned"] == service.settled()["rows_scored"] == 870
        assert saved(service).schema.kinds()["amount"] == "numeric"


def test_the_first_rows_outlive_a_restart():
    rows, labels = events(600, 0)
    rows[0]["amount"] = "pending"
    with Local(target="y") as service:
        service("/learn", rows=rows[:2], labels=labels[:2])
    with Local() as service:
        service("/predict", rows=rows[2:], ids=list(range(598)))
        service("/labels", ids=list(range(598)), labels=labels[2:])
        assert accuracy(service, *events(500, 1)) > 0.95


@pytest.mark.parametrize(
    "learner", slow_except(["hybrid", "srmtds", "adaptive", "vfdt"], lambda x: x == "hybrid")
)
def test_a_flag_at_a_restart_corrects_a_kind_and_the_rest_of_the_model_stays(learner):
    rows, labels = events(9000, 0)
    asked = events(500, 1)
    with Local(target="y", learner=learner, nominal="amount") as service:
        service("/learn", rows=rows[:1500], labels=labels[:1500])
        assert accuracy(service, *asked) < 0.8
        service("/predict", rows=rows[1500:2000], ids=list(range(500)))
        without_it = [{"x": row["x"], "user": row["user"]} for row in asked[0]]
        before = service("/predict", rows=without_it)["probabilities"]
    with Local(numeric="amount") as service:
        assert "'amount' was nominal. From now on it is numeric" in service.settled()["warnings"][0]
        assert service.settled()["rows_learned"] == 1500
        after = service("/predict", rows=without_it)["probabilities"]
        if learner == "hybrid":  # It fits its sample again. Without the column, half is chance.
            chances = [0.5 * (row["x"] > 0.3) for row in without_it]
            assert np.abs(np.subtract([each["yes"] for each in after], chances)).mean() < 0.06
        else:
            assert after == before
        saved(service)
        write_table("t.csv", {name: [row[name] for row in rows] for name in rows[0]})
        assert "amount" in in_process("drift", "m.srmtds", "t.csv").stdout
        assert in_process("inspect", "m.srmtds", "--tree", "0").stdout
        service("/labels", ids=list(range(500)), labels=labels[1500:2000])
        service("/learn", rows=rows[2000:], labels=labels[2000:])
    never_wrong = Model(learner=learner).learn(rows, labels).predict(asked[0])
    with Local() as service:
        assert accuracy(service, *asked) > np.mean(never_wrong == asked[1]) - 0.03
        assert service("/predict", rows=asked[0][:1], explain=True)["explanations"][0]["effects"]
        saved(service)
    assert sorted(Model.load("m.srmtds").importance) == ["amount", "user", "x"]


def test_a_correction_gives_the_same_live_vote_whether_or_not_that_was_asked_before():
    rows, labels = events(3000, 0)
    rows = [row | {"on": str(np.datetime64("2001-01-01") + at)} for at, row in enumerate(rows)]
    answers = []
    for vote in ("settled", "live"):
        Model(vote=vote).learn(rows, labels).save("m.srmtds")
        with Local(state=vote, from_model="m.srmtds", vote="live", ignore="on") as service:
            answers.append(service("/predict", rows=rows[::60])["probabilities"])
    assert answers[0] == answers[1]


@pytest.mark.parametrize("flag", ["nominal", "hashed", "text", "ignore"])
def test_a_numeric_column_can_be_given_any_other_kind(flag):
    rows, labels = events(1500, 0)
    coded = [row | {"amount": "K1A" if row["amount"] > 50 else "M5V"} for row in rows]
    with Local(target="y") as service:
        service("/learn", rows=rows, labels=labels)
        with pytest.raises(Refusal, match="restart the service and use --nominal"):
            service("/learn", rows=coded, labels=labels)
    with Local(**{flag: "amount"}) as service:
        for _ in range(3):
            service("/learn", rows=coded, labels=labels)
        assert (accuracy(service, coded, labels) > 0.95) == (flag != "ignore")
        assert saved(service).schema.kinds()["amount"].startswith(flag)
        lacking = {"x": [0.5], "user": ["u1"]} | ({} if flag == "ignore" else {"amount": ["K1A"]})
        assert Model.load("m.srmtds").predict(lacking).size == 1
    with Local(numeric="amount") as service:
        service("/learn", rows=rows, labels=labels)
        assert accuracy(service, rows, labels) > 0.9


def test_a_misspelt_flag_and_counts_as_classes_get_warnings():
    with Local(target="y") as service:
        reply = service("/learn", rows=[{"amount": n % 7, "y": n % 20} for n in range(60)])
        assert "--task regression" in reply["warnings"][-1]
    with Local(nominal="amont") as service:
        assert "Did you mean 'amount'?" in service.notices.warnings[0]
