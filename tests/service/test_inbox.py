"""Labels that trickle in wait in the inbox, and fare as if the join had taken each at once."""

import json
import random

import pytest
from helpers import rows_of, table_for
from serving import Local, Server, split

from srmtds_parallel import Model
from srmtds_parallel.service import inbox
from srmtds_parallel.service.requests import bodies
from srmtds_parallel.service.storage import packing
from srmtds_parallel.service.web.routes import POSTS

ROWS, LABELS = split(rows_of(table_for({}, 2000)))


@pytest.fixture(autouse=True)
def _first():
    Model(target="label", learner="adaptive").learn(ROWS[:1500], LABELS[:1500]).save("m.srmtds")


@pytest.mark.parametrize(
    "rules", [{}, {"label_default": "no", "time": "none"}, {"label_order": "arrival"}]
)
@pytest.mark.parametrize("is_killed", [False, True])
def test_replies_counts_and_log_are_those_of_the_join(monkeypatch, rules, is_killed):
    monkeypatch.setattr(inbox, "_TRICKLE_SECONDS", 1e9)

    def outcome(state, may_wait):
        draws, replies, n_waited = random.Random(0), [], 0
        with Local(state, from_model="m.srmtds", **rules) as local:
            local.kill()  # Without a worker, the log is never cut.
            for at in range(1500, 2000):
                local("/predict", rows=ROWS[at : at + 1], ids=[at])
                # Most are of the latest rows. A few are repeated, or early.
                ids = (
                    [at - 5] if draws.random() < 0.9 else draws.choices(range(at - 9, at + 3), k=2)
                )
                body = {"ids": ids, "labels": [LABELS[each % 2000] for each in ids]}
                parsed = bodies.parse(json.dumps(body).encode(), *POSTS["/labels"])
                reply = may_wait and local.service.label_later(parsed)
                n_waited += bool(reply)
                replies.append((reply or local("/labels", **body)) | {"warnings": None})
            assert bool(local.service.labelling.inbox) == (n_waited > 300) == may_wait
            if not is_killed:
                local.service.catch_up()
        with Local(state) as local:
            local.kill()
            local.service.catch_up()
            log = local.service.store.query("SELECT entry FROM log ORDER BY number")
            entries = (packing.unpack_entry(data) for [data] in log)
            due = [pair for x in entries for pair in zip(x.events, x.labels, strict=True)]
            assert len(due) > 400 or rules.get("label_default")
            return replies, local.service.labelling.counts(), due

    assert outcome("later", True) == outcome("at once", False)


def test_a_version_and_a_stop_have_every_label_of_a_trickle():
    def trickle(ids):
        server("/predict", rows=ROWS[ids[0] : ids[-1] + 1], ids=list(ids))
        assert sum(server("/labels", ids=[x], labels=[LABELS[x]])["learned"] for x in ids) == 100

    with Server("--from-model", "m.srmtds") as server:
        trickle(range(1500, 1600))
        assert server("/versions")["versions"][-1]["rows_learned"] == 1600
        trickle(range(1600, 1700))
        assert server("/rollback", version=0)["waiting_again"] == 200
        trickle(range(1700, 1800))
        assert server.stop() == 0
    assert "with 1,600 rows saved" in server.log
