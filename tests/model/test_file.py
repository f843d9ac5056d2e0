import os
import resource
from pathlib import Path

import numpy as np
import pytest
from helpers import LEARNERS, ROOT, command, mixed_table, run, write_table

from srmtds_parallel import InputError, Model
from srmtds_parallel.model import file, saved

FORMATS = sorted(ROOT.glob("tests/model/formats/*.srmtds"))


def columns(n, seed=0):
    table = mixed_table(n, seed)
    table["weight"] = [float(x) if x else None for x in table["weight"]]
    return table


@pytest.fixture(params=LEARNERS)
def path(request):
    run(
        write_table("d.csv", mixed_table(1500)),
        trees=2,
        n_min=40,
        save="m.srmtds",
        **LEARNERS[request.param],
    )
    return Path("m.srmtds")


def test_a_cut_flipped_foreign_or_newer_file_gets_a_clear_error(path):
    whole, random = path.read_bytes(), np.random.default_rng(0)
    places = [*range(80), *random.integers(len(whole), size=200)]
    flipped = [whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :] for at in places]
    for data in [*flipped, *(whole[:at] for at in places), whole + b"\0"]:
        path.write_bytes(data)
        with pytest.raises(InputError, match=r"damaged or cut short|not a model|Upgrade"):
            Model.load(path)
    path.write_bytes(whole.replace(b"version\x01", b"version\x02"))
    with pytest.raises(InputError, match=r"format version 2, .* Upgrade"):
        Model.load(path)


def slots(item):
    """Every (container, key) in a body."""
    keys = item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else []
    for key in keys:
        yield item, key
        yield from slots(item[key])


def test_a_file_changed_under_a_valid_checksum_is_refused_or_works(path):
    random, rows, n_refused = np.random.default_rng(0), columns(300, seed=1), 0
    whole = path.read_bytes()
    for _ in range(700):
        body = file.unpack(whole, "m")
        del body["run"]
        every = list(slots(body))
        arrays = [(c, k) for c, k in every if isinstance(c[k], bytes) and c[k]]
        if random.random() < 0.8:
            container, key = arrays[random.integers(len(arrays))]
            data = bytearray(container[key])
            data[random.integers(min(len(data), 3000))] = random.choice([0, 1, 2, 5, 64, 128, 255])
            container[key] = bytes(data)
        else:
            container, key = every[random.integers(len(every))]
            container[key] = [None, -1, 0, 1, 3, 2**40, "x", [], [1, 2], {}][random.integers(10)]
        path.write_bytes(file.pack(body))
        try:
            model = Model.load(path)
            probabilities = model.learn(rows).predict_proba(rows)
        except InputError:
            n_refused += 1
        else:
            assert np.allclose(probabilities.sum(axis=1), 1)
    assert 100 < n_refused < 650


@pytest.mark.parametrize("old", FORMATS, ids=lambda path: path.name)
def test_a_file_of_every_format_version_opens_whole(old):
    rows, expected = columns(40, seed=5), np.loadtxt(old.with_suffix(".txt"))
    model = Model.load(old)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)
    assert model.learn(rows).classes == Model.load(old).classes


def test_the_current_format_version_has_a_kept_file():
    assert any(path.name.startswith(f"v{file.VERSION}-") for path in FORMATS)


@pytest.mark.parametrize("destination", ["absent/m.srmtds", ".", "d.csv", os.devnull])
def test_an_unwritable_destination_is_refused_before_training(destination):
    write_table("d.csv", mixed_table(50))
    done = command("d.csv", "gen:led24,rows=1e12", "--save", destination)
    assert done.returncode == 2
    assert destination in done.stderr


def test_a_full_disk_leaves_the_previous_checkpoint_whole():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000))

    flags = ["--save", "m.srmtds", "--checkpoint-every", 2000, "--test-fraction", 0, "--workers", 0]
    done = command("gen:waveform40,rows=1e9", *flags, preexec_fn=limit)
    assert done.returncode == 1
    assert "the file that was there is unchanged" in done.stderr
    assert saved.load("m.srmtds").n_rows >= 2000
    assert os.listdir() == ["m.srmtds"]
