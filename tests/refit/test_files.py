"""What a file may hold of a fit, and what it may not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import in_process

from srmtds_parallel import InputError, Model
from srmtds_parallel.model import file, state


def exported(model):
    model.save("m.srmtds")
    in_process("export", "m.srmtds", "-o", "e.srmtds", "--all-members")
    return state.load("e.srmtds")


def test_an_export_has_no_key_of_a_single_row_and_no_outlier():
    random = np.random.default_rng(0)
    person = np.append(random.integers(300, size=3000), 300 + np.arange(500))
    order, salary = random.permutation(3500), random.normal(size=800)[person]
    salary[7] = 987654321
    rows = pd.DataFrame({"person_id": [f"p{each}" for each in person]}).iloc[order]
    fit = exported(Model(task="regression").learn(rows, salary[order])).refit.final
    assert 280 < fit.encoding.keys.size <= 300
    assert np.float64(987654321).tobytes() not in Path("e.srmtds").read_bytes()


def undone(key, first):
    """The two numbers `second` for which `mixed(first, second)` is this key."""
    for bits in (key % 2**64, key % 2**64 - 1):
        for shift, factor in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
            bits = (bits ^ bits >> shift ^ bits >> 2 * shift) * pow(factor, -1, 2**64) % 2**64
        yield (bits - first * 0x9E3779B97F4A7C15) % 2**64


def test_numbers_that_proved_to_be_identifiers_cannot_be_read_back_from_the_token_table():
    random = np.random.default_rng(0)
    accounts, own = random.integers(10**11, 10**12, 600), random.integers(600, size=12_000)
    table = exported(Model().learn({"a": accounts[own]}, own % 2)).encoder.table
    secrets = set(accounts.astype(float).view(np.uint64).tolist())
    assert table.n_used[0] >= 600
    for first in range(3):
        assert secrets.isdisjoint(x for key in table.keys.tolist() for x in undone(key, first))


def test_the_keys_of_a_fit_stay_within_the_cap():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in random.integers(9000, size=20)) for _ in range(2000)]
    model = Model(max_memory="1MB", effort=0.5).learn({"text": texts}, np.arange(2000) % 30)
    fit = exported(model).refit.final
    assert 0 < fit.effects[:1].nbytes + fit.encoding.statistics.nbytes <= 2**19


def test_a_top_up_without_a_header_is_refused():
    rows = np.random.default_rng(0).normal(size=(500, 2))
    model = exported(Model().learn(rows, rows[:, 0] > 0))
    top_up = model.refit.final._replace(header=model.refit.final.header[:0])
    damaged = model._replace(refit=model.refit._replace(top_up=top_up))
    Path("e.srmtds").write_bytes(file.pack(state.encode(damaged)))
    with pytest.raises(InputError, match="a fit"):
        Model.load("e.srmtds")
