"""A log of payments, and its replay as a client of `Model` or of the service would."""

import numpy as np
import pandas as pd

FEATURES = ["time", "card", "terminal", "channel", "amount"]


def payments(n, name="log.csv", days=30, seed=0):
    """Written to a file too. A tenth are fraud, known after 1 to 7 days; the others after 7."""
    random = np.random.default_rng(seed)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(
        np.sort(random.integers(days * 1440, size=n)), "min"
    )
    amount, channel = random.lognormal(3, 1, n).round(2), random.choice(["shop", "web"], n)
    is_fraud = random.random(n) < 0.03 + 0.5 * ((amount > 50) & (channel == "web"))
    hours = np.where(is_fraud, random.integers(24, 7 * 24, size=n), 7 * 24)
    log = pd.DataFrame(
        {
            "id": [f"p{at}" for at in range(n)],
            "time": times,
            "card": [f"c{x}" for x in random.integers(50, size=n)],
            "terminal": [f"t{x}" for x in random.integers(9, size=n)],
            "channel": channel,
            "amount": amount,
            "known": times + pd.to_timedelta(hours, "h"),
            "fraud": np.where(is_fraud, "yes", "no"),
        }
    )
    log.to_csv(name, index=False)
    return log


def apart(log, only=None):
    """Write the rows and the labels to files of their own."""
    labels = log if only is None else log[log["fraud"] == only]
    log[["id", *FEATURES]].to_csv("rows.csv", index=False)
    labels.sort_values("known")[["id", "known", "fraud"]].to_csv("labels.csv", index=False)
    return {"labels": "labels.csv", "id": "id", "label_time": "known", "target": "fraud"}


def timeline(log, only=None):
    """In order of time: labels as ("labels", ids, y), and rows as ("rows", ids, dicts)."""
    labels = log if only is None else log[log["fraud"] == only]
    turns = np.searchsorted(log["time"], labels["known"], "right")
    rows, start = log[FEATURES].astype({"time": str}).to_dict("records"), 0
    for turn, own in labels.groupby(turns):
        if turn > start:
            yield "rows", log["id"][start:turn].tolist(), rows[start:turn]
        own = own.sort_values("known", kind="stable") if turn == len(log) else own
        for each in [own] if turn < len(log) else (own[at : at + 1] for at in range(len(own))):
            yield "labels", each["id"].tolist(), each["fraud"].tolist()
        start = turn
    if start < len(log):
        yield "rows", log["id"][start:].tolist(), rows[start:]


def through_model(model, events):
    """The probability of fraud that each row was given; NaN if it had no answer."""
    found = []
    for kind, ids, data in events:
        if kind == "labels":
            model.label(ids, data)
            continue
        table, classes = model.observe(data, ids, proba=True), model.classes
        has_fraud = "yes" in classes[: table.shape[1]]
        own = table[:, classes.index("yes")] if has_fraud else np.zeros(len(ids))
        found += np.where(table.sum(axis=1) > 0, own, np.nan).tolist()
    return np.array(found)


def through_service(service, events):
    """The same, from a client that lets the service learn before it asks again."""
    found = []
    for kind, ids, data in events:
        if kind == "labels":
            service("/labels", ids=ids, labels=data)
            continue
        service.settled()
        reply = service("/predict", rows=data, ids=ids)
        found += [each.get("yes", 0) if each else np.nan for each in reply["probabilities"]]
    return np.array(found)


def fraud_in(path):
    table = pd.read_parquet(path)
    return table["p_yes"].where(table["prediction"].notna()).to_numpy()
