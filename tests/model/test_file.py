import hashlib
import os
import resource
from pathlib import Path

import msgpack
import numpy as np
import pytest
from helpers import (
    FOR_PLUMBING,
    OF_BOTH_TASKS,
    ROOT,
    answers_of,
    command,
    in_process,
    is_regression,
    logged_events,
    run,
    table_for,
    write_table,
)

from srmtds_parallel import InputError, Model
from srmtds_parallel.model import file, state
from srmtds_parallel.model.file import container, parts

FORMATS = sorted(ROOT.glob("tests/model/formats/*.srmtds"))


def columns(n, seed=0, **settings):
    table = table_for(settings, n, seed)
    table["weight"] = [float(x) if x else None for x in table["weight"]]
    return table


@pytest.fixture(params=FOR_PLUMBING)
def settings(request):
    return OF_BOTH_TASKS[request.param]


@pytest.fixture
def path(settings):
    run(
        write_table("d.csv", table_for(settings, 1500)),
        trees=3 if "task" in settings else 2,
        n_min=40,
        save="m.srmtds",
        **settings,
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
    path.write_bytes(
        whole.replace(*(b"version%c" % (container.VERSION + n) for n in (0, 1)))
        + b"and a layout of its own"
    )
    with pytest.raises(InputError, match=rf"format version {container.VERSION + 1}, .* Upgrade"):
        Model.load(path)


def slots(item):
    """Every (dict or list, key) in a body."""
    keys = item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else []
    for key in keys:
        yield item, key
        yield from slots(item[key])


def learned_answers(model, rows):
    answers = answers_of(model.learn(rows), rows)
    assert is_regression(vars(model._model._settings)) or np.allclose(answers.sum(axis=1), 1)
    return answers


def count_refusals(new_body, pack, n_trials, rows=None, use=learned_answers):
    """Change one thing in a body at a time. Each file must be refused or work."""
    random, rows, n_refused = np.random.default_rng(0), rows or columns(300, seed=1), 0
    for _ in range(n_trials):
        body = new_body()
        del body["run"]
        every = list(slots(body))
        arrays = [(c, k) for c, k in every if isinstance(c[k], bytes) and c[k]]
        if random.random() < 0.8:
            holder, key = arrays[random.integers(len(arrays))]
            data = bytearray(holder[key])
            data[random.integers(min(len(data), 3000))] = random.choice([0, 1, 2, 5, 64, 128, 255])
            holder[key] = bytes(data)
        else:
            holder, key = every[random.integers(len(every))]
            holder[key] = [None, -1, 0, 1, 3, 2**40, "x", [], [1, 2], {}][random.integers(10)]
        Path("changed.srmtds").write_bytes(pack(body))
        try:
            answers = use(Model.load("changed.srmtds"), rows)
        except InputError:
            n_refused += 1
        else:
            assert np.isfinite(answers).all()
    return n_refused


@pytest.mark.slow
def test_a_file_changed_under_a_valid_checksum_is_refused_or_works(path, settings):
    is_always_run = settings in ({"learner": "srmtds"}, {"learner": "hybrid"})
    if not is_always_run and "NUMBA_BOUNDSCHECK" not in os.environ:
        pytest.skip("test_bounds_checks.py runs this")
    whole, rows = path.read_bytes(), columns(300, seed=1, **settings)
    assert 57 < count_refusals(lambda: file.unpack(whole, "m"), file.pack, 400, rows) < 371


@pytest.mark.slow
def test_a_changed_encoder_is_refused_or_works():
    Model(learner="boosted", trees=1).learn(logged_events(1500)).save("m.srmtds")
    whole = file.read("m.srmtds")
    changed = {name: msgpack.packb(whole[name]) for name in ("encoder", "schema")}

    def new_body():
        return {name: msgpack.unpackb(part) for name, part in changed.items()} | {"run": None}

    def pack(body):
        return file.pack(whole | body)

    assert 30 < count_refusals(new_body, pack, 250, logged_events(100, seed=1)) < 230


@pytest.mark.parametrize(("name", "part"), [("m", "summary"), ("small", "reference")])
def test_a_changed_sample_or_reference_is_refused_or_explains(name, part):
    Model(trees=1).learn(columns(300)).save("m")
    in_process("export", "m", "-o", "small")
    whole = file.read(name)
    changed = msgpack.packb(whole[part]["rows"] if name == "m" else whole[part])

    def pack(body):
        own = whole[part] | {"rows": body["part"]} if name == "m" else body["part"]
        return file.pack(whole | {part: own})

    def new_body():
        return {"part": msgpack.unpackb(changed), "run": None}

    assert 10 < count_refusals(new_body, pack, 120, columns(2), Model.explain) < 110


def test_a_kept_model_of_events_gives_its_answers_on_any_machine():
    kept = ROOT / "tests/model/formats/events"
    model, rows = Model.load(kept / "v2.srmtds"), logged_events(1200)
    expected = np.loadtxt(kept / "answers.txt")
    np.testing.assert_allclose(model.predict_proba(rows)[-40:], expected, atol=1e-5)
    assert model.learn(rows).rows_learned == 2400


def test_a_kept_model_for_regression_gives_its_answers_on_any_machine():
    kept = ROOT / "tests/model/formats/regression"
    model, rows = Model.load(kept / "v2.srmtds"), columns(40, seed=5, task="regression")
    found = np.c_[model.predict(rows), model.predict_interval(rows)]
    np.testing.assert_allclose(found, np.loadtxt(kept / "answers.txt"), atol=1e-4)
    assert model.learn(rows).rows_learned == 640


@pytest.mark.parametrize("old", [p for p in FORMATS if p.name < "v2"], ids=lambda path: path.name)
@pytest.mark.slow
def test_a_changed_file_of_version_1_is_refused_or_works(old):
    outer = msgpack.unpackb(old.read_bytes())

    def pack(body):
        packed = msgpack.packb(body)
        return msgpack.packb(outer | {"sha256": hashlib.sha256(packed).digest(), "body": packed})

    assert 30 < count_refusals(lambda: msgpack.unpackb(outer["body"]), pack, 250) < 230


def test_an_adaptive_leaf_with_an_attribute_that_does_not_exist_is_refused():
    Model(learner="adaptive", trees=1).learn(columns(20)).save("m.srmtds")
    body = file.unpack(Path("m.srmtds").read_bytes(), "m")
    pieces = body["members"][0]["nodes"]["fields"]["attribute"]["data"]
    pieces[0] = b"\xff" + pieces[0][1:]
    Path("m.srmtds").write_bytes(file.pack(body))
    with pytest.raises(InputError, match="attribute"):
        Model.load("m.srmtds")


def test_a_field_that_a_file_lacks_gets_its_value_in_a_new_tree():
    model = Model(learner="adaptive").learn(columns(900))
    model.save("m.srmtds")
    body = file.read("m.srmtds")
    for member in body["members"]:
        del member["state"]["fields"]["learning_rate"]
    Path("older.srmtds").write_bytes(file.pack(body))
    Model.load("older.srmtds").save("again.srmtds")
    assert Path("again.srmtds").read_bytes() == Path("m.srmtds").read_bytes()


@pytest.mark.parametrize(
    ("where", "name", "value", "named"),
    [
        (lambda body: body, "encoders", {}, "the part 'encoders'"),
        (lambda body: body["schema"], "task", "", "the field 'task'"),
        (lambda body: body["settings"], "boldness", 1, "the setting 'boldness'"),
        (lambda body: body["settings"], "learner", "oracle", "the learner 'oracle'"),
        (lambda body: body["members"][0], "sample", {}, "the field 'sample'"),
        (lambda body: body["members"][0]["nodes"]["fields"], "age", {}, "the field 'age'"),
    ],
)
def test_what_only_a_later_release_knows_is_named_and_not_dropped(where, name, value, named):
    Model(learner="srmtds").learn(columns(50)).save("m.srmtds")
    body = file.read("m.srmtds")
    where(body)[name] = value
    Path("m.srmtds").write_bytes(file.pack(body))
    with pytest.raises(InputError, match=f"has {named}, .* Upgrade"):
        Model.load("m.srmtds")


def test_no_binary_in_a_file_passes_the_limit(monkeypatch):
    monkeypatch.setattr(parts, "MAX_BINARY", 1000)
    rows = columns(900)
    model = Model().learn(rows)
    model.save("m.srmtds")
    outer = msgpack.unpackb(Path("m.srmtds").read_bytes(), max_bin_len=1000)
    assert len(outer["body"]) > 50
    assert msgpack.unpackb(b"".join(outer["body"]), max_bin_len=1000)["refit"]
    assert (Model.load("m.srmtds").predict_proba(rows) == model.predict_proba(rows)).all()


@pytest.mark.parametrize("old", FORMATS, ids=lambda path: path.name)
def test_a_file_of_every_format_version_opens_whole(old):
    learner = old.stem.partition("-")[2]
    rows, expected = columns(40, seed=5), np.loadtxt(old.with_name(f"{learner}.txt"))
    model = Model.load(old)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)
    assert model.learn(rows).classes == Model.load(old).classes


@pytest.mark.parametrize("version", [1, 2])
def test_an_adaptive_model_of_nine_classes_is_migrated_and_learns_on(version):
    kept, X = ROOT / "tests/model/formats/classes", np.random.RandomState(0).rand(1000, 2).round(3)
    y = (X * 3).astype(int) @ [3, 1]
    model = Model.load(kept / f"v{version}.srmtds").learn(X[600:980], y[600:980])
    found, expected = model.predict_proba(X[980:]), np.loadtxt(kept / "answers.txt")
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_the_current_format_version_has_a_kept_file():
    assert any(path.name.startswith(f"v{container.VERSION}-") for path in FORMATS)


@pytest.mark.parametrize("destination", ["absent/m.srmtds", ".", "d.csv", os.devnull])
def test_an_unwritable_destination_is_refused_before_training(destination):
    write_table("d.csv", table_for({}, 50))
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
    assert state.load("m.srmtds").n_rows >= 2000
    assert os.listdir() == ["m.srmtds"]
