"""Secrets are planted in the rows, and looked for in all that may be passed on."""

import base64
import json
import re
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import OF_BOTH_TASKS, in_process, json_of, slow_except, wait_until
from serving import Local, Server

from srmtds_parallel import Model
from srmtds_parallel.support.discretion import without_values

SECRET = re.compile(rb"zq[a-z]{3}qz|ZQ[A-Z]{3}QZ")
N_ROWS = 3000
EACH_LEARNER = slow_except(OF_BOTH_TASKS, lambda name: name in ("srmtds", "hybrid"))


def secret(n):
    return "zq" + "".join(chr(97 + n // 26**place % 26) for place in range(3)) + "qz"


def table(name, seed=0):
    """Each person has a few rows and one label, so that trees split on who they are."""
    random = np.random.default_rng(seed)
    who = random.integers(600, size=N_ROWS) + 600 * seed
    label = who % 2 if name == "regression" else np.where(who % 2, "yes", "no")
    columns = {
        "email": [f"{secret(n)}@example.org" for n in who],
        "name": [secret(n).upper() if at % 500 == 499 else secret(n) for at, n in enumerate(who)],
        "agent": [f"{secret(n % 20)}@example.org" for n in who],
        "ticket": [secret(N_ROWS * (seed + 1) + at) for at in range(N_ROWS)],
        "note": [f"{secret(n)} called about {secret(at)} again" for at, n in enumerate(who)],
        "owner": [secret(n % 8) for n in who],
        "plan": np.where(random.random(N_ROWS) < 0.2 + 0.6 * (who % 2), "paid", "free"),
        "amount": random.random(N_ROWS),
    }
    return pd.DataFrame(columns | {"y": label})


def flags_of(name):
    return [word for key, value in OF_BOTH_TASKS[name].items() for word in (f"--{key}", value)]


def secrets_in(data):
    """A page's plots are in base64."""
    data = data if isinstance(data, bytes) else data.encode()
    plain = re.sub(rb"base64,([\w+/=]+)", lambda match: base64.b64decode(match[1]), data)
    return SECRET.findall(plain)[:3]


def assert_clean(*paths):
    for path in paths:
        assert not secrets_in(Path(path).read_bytes()), path


@pytest.mark.parametrize("name", EACH_LEARNER)
def test_no_secret_is_in_an_export_and_it_answers_as_its_model_does(name):
    frame, other = table(name), table(name, seed=1)
    asked = pd.concat([frame[:300], other[:300]])
    for n_rows, stated in ((N_ROWS, {}), (500, {"nominal": "ticket,note"})):
        model = Model(**OF_BOTH_TASKS[name], **stated).learn(frame[:n_rows])
        model.save("m.srmtds")
        assert secrets_in(Path("m.srmtds").read_bytes())
        in_process("export", "m.srmtds", "-o", "small.srmtds")
        assert_clean("small.srmtds")
        small = Model.load("small.srmtds")
        for rows in (asked, asked.to_dict("records")[::20]):
            assert (small._frozen().predict(rows) == model._frozen().predict(rows)).all()
    assert b"paid" in Path("small.srmtds").read_bytes()


def test_a_sealed_category_is_found_under_its_other_spellings():
    codes = ["007", "0.50", "True", "2024-01-02 00:00:00", "café"]
    model = Model(nominal="code").learn({"code": codes * 4}, list("abcde") * 4)
    model.save("m.srmtds")
    in_process("export", "m.srmtds", "-o", "small.srmtds")
    assert b"007" not in Path("small.srmtds").read_bytes()[200:2000]
    asked = [{"code": x} for x in (*codes, 7, 0.5, 1, "2024-01-02", "cafe\u0301", "other")]
    assert (Model.load("small.srmtds").predict_proba(asked) == model.predict_proba(asked)).all()
    assert model.predict(asked).tolist()[:10] == list("abcde") * 2


@pytest.mark.parametrize("name", slow_except(OF_BOTH_TASKS, lambda name: name == "srmtds"))
def test_no_secret_is_on_a_page(name):
    frame = table(name)
    frame.to_csv("clean.csv", index=False)
    table(name, seed=1).to_csv("other.csv", index=False)
    frame.astype({"amount": object}).replace({"amount": {frame.amount[9]: secret(9)}}).to_csv(
        "slip.csv", index=False
    )
    flags = ["--report", "page.html", "--workers", 0]
    for command in (
        ["slip.csv", *flags_of(name), "--on-bad-rows", "skip", "--save", "m.srmtds"],
        ["evaluate", "m.srmtds", "other.csv"],
        ["drift", "m.srmtds", "other.csv"],
        ["compare", "slip.csv", "--on-bad-rows", "skip", "--learners", "srmtds"],
    )[: 3 if name != "srmtds" else 4]:
        in_process(*command, *flags[: 2 if command[0] == "drift" else 4])
        assert_clean("page.html")
    shown = in_process("clean.csv", *flags_of(name), "--workers", 0)
    assert not secrets_in(shown.stdout + shown.stderr)


def files_in(folder):
    return [path for path in Path(folder).iterdir() if path.is_file()]


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_BOTH_TASKS)
def test_no_secret_is_in_a_services_log_or_figures_or_among_its_expired_rows(name):
    """A model keeps the names of its categories, so the rows that it learns have none that are."""
    learned, waiting = table(name)[:600], table(name, seed=1)
    kinds = ["--hashed", "email,name,agent,owner,ticket", "--text", "note"]
    with Server("--target", "y", "--label-ttl", 2, *flags_of(name), *kinds) as server:
        for frame in (learned, waiting):
            rows = frame.to_dict("records")
            for start in range(0, len(rows), 300):
                part = rows[start : start + 300]
                server("/predict", rows=part, ids=[row["ticket"] for row in part])
                if frame is learned:
                    server(
                        "/labels", ids=[x["ticket"] for x in part], labels=[x["y"] for x in part]
                    )
            server.settled()
        assert server.ask("/predict", {"rows": [{"amount": secret(1)}]})[0] == 400
        server("/predict", rows=[{"plan": secret(2)}] * 30)
        assert any(secrets_in(path.read_bytes()) for path in files_in("live"))
        assert {stat.S_IMODE(path.stat().st_mode) for path in files_in("live")} == {0o600}
        wait_until(lambda: server("/status")["expired"] == N_ROWS)
        wait_until(lambda: not any(secrets_in(x.read_bytes()) for x in files_in("live")), 30)
        for path in ("/status?history=10m", "/metrics", "/", "/model"):
            reply = server.ask(path)[1]
            assert not secrets_in(json.dumps(reply) if isinstance(reply, dict) else reply), path
        server.stop()
    assert not secrets_in(server.log)
    assert_clean(*files_in("live"))


def test_a_message_keeps_the_names_of_columns_and_loses_every_other_quotation():
    message = "column 'x' has 'it\\'s', \"o'clock\" ('a') and the model's 'y'; columns 'p', 'q'"
    expected = "column 'x' has H, H (H) and the model's 'y'; columns 'p', 'q'"
    expected = expected.replace("H", "(not shown)")
    assert without_values(message, ["y"]) == expected


def test_an_outlying_target_is_on_no_page_and_in_no_services_warning():
    rows = [{"x": n % 9, "y": 987_654 if n == 700 else n % 9 + 0.5} for n in range(1200)]
    pd.DataFrame(rows).to_csv("t.csv", index=False)
    flags = ["--task", "regression", "--prequential", "--workers", 0, "--report", "page.html"]
    assert "987654" in in_process("t.csv", *flags).stderr
    assert re.search("far from the others: .not shown", Path("page.html").read_text())
    with Local(target="y", task="regression") as service:
        service("/learn", rows=rows)
        assert service.settled()["warnings"][0].endswith("far from the others: (not shown)")


def test_an_export_names_no_value_of_a_wide_column_and_drift_takes_those_from_the_new_rows():
    places = np.random.default_rng(0).integers(40, size=N_ROWS)
    frame = pd.DataFrame({"place": list(map(secret, places)), "y": places % 2})
    frame.to_csv("t.csv", index=False)
    Model().learn(frame).save("m.srmtds")
    in_process("export", "m.srmtds", "-o", "small.srmtds")
    assert_clean("small.srmtds")
    assert json_of("drift", "small.srmtds", "t.csv") == json_of("drift", "m.srmtds", "t.csv")
