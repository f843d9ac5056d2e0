"""A finished model or output gives way only to another finished one."""

import errno
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import (
    command,
    errors,
    in_process,
    json_of,
    mixed_table,
    run,
    start,
    wait_until,
    write,
    write_table,
)

from srmtds_parallel import InputError, Model, river, sklearn

TABLE = mixed_table(3000)
ENDLESS = "gen:sea,rows=2000000000"


@pytest.fixture
def finished():
    run(write_table("good.csv", TABLE), save="prod.model")
    lines = Path("good.csv").read_text().splitlines(keepends=True)
    write("bad.csv", "".join([*lines[:1199], "oops" + lines[1199], *lines[1200:]]))
    return Path("prod.model").read_bytes()


@pytest.mark.parametrize("flags", [{}, {"checkpoint_every": 2000}, {"from_model": "prod.model"}])
def test_a_retraining_that_meets_a_bad_cell_saves_beside_the_finished_model(finished, flags):
    with pytest.raises(
        InputError, match=r"prod.model is unchanged. The 1,198 rows before are saved"
    ):
        run("bad.csv", save="prod.model", **flags)
    assert Path("prod.model").read_bytes() == finished
    resumed = run("good.csv", save="prod.model.rescued", resume=True, **flags)
    assert errors(resumed) == errors(run("good.csv", save="other.model", **flags))


def test_a_part_replaces_no_finished_or_longer_one_and_is_as_private_as_its_model(finished):
    os.chmod("prod.model", 0o600)
    lines = Path("bad.csv").read_text().splitlines(keepends=True)
    write("worse.csv", "".join([*lines[:30], *lines[1199:]]))
    for path, name in [("bad", "rescued"), ("bad", "rescued"), ("worse", "rescued.2")]:
        with pytest.raises(InputError, match=f"saved in prod.model.{name};"):
            run(f"{path}.csv", save="prod.model")
        assert os.stat(f"prod.model.{name}").st_mode & 0o777 == 0o600
    run("good.csv", save="prod.model.rescued", resume=True)
    with pytest.raises(InputError, match=r"saved in prod\.model\.rescued\.2;"):
        run("bad.csv", save="prod.model")
    assert Path("prod.model.rescued").read_bytes() == finished
    run("good.csv", from_model="prod.model.rescued", save="prod.model")


def test_a_model_that_goes_on_in_place_can_be_resumed(finished):
    unbroken = run("good.csv", from_model="prod.model", save="other.model")
    flags = {"from_model": "prod.model", "save": "prod.model", "checkpoint_every": 500}
    with pytest.raises(InputError, match=r"saved in prod\.model; --resume"):
        run("bad.csv", resume=True, **flags)
    assert errors(run("good.csv", resume=True, **flags)) == errors(unbroken)


def test_a_file_that_cannot_be_renamed_over_is_written_over(finished, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EBUSY, "as for a mounted file")

    write("p.csv", "")
    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(os, "access", lambda *_: False)
    in_process("predict", "prod.model", "good.csv", "-o", "p.csv")
    assert Path("p.csv").read_text().count("\n") == 3001


def test_checkpoints_that_were_asked_for_do_replace_it(finished):
    with pytest.raises(InputError, match=r"rows before are saved in prod.model; --resume"):
        run("bad.csv", save="prod.model", checkpoint_every=500)
    assert Model.load("prod.model").rows_learned < 1200


def test_a_run_that_learned_nothing_saves_nothing():
    path = write_table(
        "t.csv", {"x": [n % 7 for n in range(9000)], "y": [f"c{n // 3}" for n in range(9000)]}
    )
    with pytest.raises(InputError, match=r"right column\?$"):
        run(path, save="m.srmtds")
    assert not os.path.exists("m.srmtds")


@pytest.mark.slow
def test_an_interrupted_retraining_saves_beside_the_finished_model(finished):
    flags = ["--prequential", "--curve", "c.csv", "--predictions", write("p.csv", "old\n")]
    with start(ENDLESS, "--save", "prod.model", *flags) as process:
        wait_until(lambda: os.path.exists("c.csv") and Path("c.csv").read_text().count("\n") > 2)
        process.send_signal(signal.SIGTERM)
        assert "prod.model is unchanged" in process.communicate(timeout=60)[1]
    assert Path("prod.model").read_bytes() == finished
    assert Model.load("prod.model.rescued").rows_learned
    assert Path("p.csv").read_text() == "old\n"


@pytest.mark.parametrize("name", ["p.csv", "p.parquet", "p.jsonl.gz"])
def test_a_bad_row_leaves_the_old_predictions(finished, name):
    in_process("predict", "prod.model", "good.csv", "-o", name)
    before, names = Path(name).read_bytes(), os.listdir()
    done = in_process("predict", "prod.model", "bad.csv", "-o", name, code=2)
    assert f"{name} is unchanged" in done.stderr
    assert (Path(name).read_bytes(), os.listdir()) == (before, names)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", "prod.model", "good.csv", "--proba", "-o", "out.csv"],
        ["generate", "gen:sea,rows=9000", "-o", "out.csv"],
        ["evaluate", "prod.model", "good.csv", "--workers", 0, "--report", "out.html"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_full_disk_leaves_the_old_output(finished, arguments):
    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    in_process(*arguments)
    before, names = Path(arguments[-1]).read_bytes(), os.listdir()
    done = command(*arguments, preexec_fn=with_little_room)
    assert (done.returncode, f"cannot write {arguments[-1]}" in done.stderr) == (1, True)
    assert (Path(arguments[-1]).read_bytes(), os.listdir()) == (before, names)


@pytest.mark.slow
def test_a_second_run_is_refused_and_an_interrupted_one_leaves_the_old_output():
    run("gen:sea,rows=2000", save="m.srmtds")
    arguments = ["predict", "m.srmtds", "gen:sea,rows=50", "-o", "p.csv"]
    in_process(*arguments)
    before = Path("p.csv").read_bytes()
    with start("predict", "m.srmtds", ENDLESS, "-o", "p.csv") as first:
        try:
            wait_until(lambda: os.path.exists(".p.csv.partial"))
            assert "another run is writing p.csv" in in_process(*arguments, code=2).stderr
            assert "another run" in in_process("generate", "gen:sea", "-o", "p.csv", code=2).stderr
        finally:
            first.terminate()
        assert "p.csv is unchanged" in first.communicate(timeout=60)[1]
    assert (Path("p.csv").read_bytes(), sorted(os.listdir())) == (before, ["m.srmtds", "p.csv"])


@pytest.mark.slow
def test_a_pipes_answers_reach_the_file_as_they_are_given(finished):
    lines = Path("good.csv").read_text().splitlines(keepends=True)
    with start("predict", "prod.model", "-", "-o", "p.csv", stdin=subprocess.PIPE) as process:
        process.stdin.write("".join(lines[:4]))
        process.stdin.flush()
        wait_until(lambda: os.path.exists("p.csv") and Path("p.csv").read_text().count("\n") == 4)


@pytest.mark.parametrize("name", ["model.onnx", "MODEL.ONNX", "model.pmml"])
def test_our_own_format_never_goes_under_another_formats_name(finished, name):
    exporting = [["export", "prod.model", "-o", name]] * name.endswith("pmml")
    for arguments in (*exporting, ["good.csv", "--save", name]):
        assert "own format" in in_process(*arguments, code=2).stderr
    with pytest.raises(InputError, match="own format"):
        Model.load("prod.model").save(name)
    assert not os.path.exists(name)


@pytest.mark.parametrize(
    "setting", [{"delta": 0.1}, {"tau": 0.2}, {"leaf": "majority"}, {"n_min": 7}]
)
def test_a_setting_without_effect_gets_the_command_lines_warning_in_python(setting, caplog):
    [(name, value)], rows = setting.items(), [{"x": 1}, {"x": 5}]
    flags = ["--learner", "hybrid", f"--{name.replace('_', '-')}", value, "--workers", 0]
    expected = [x for x in json_of("gen:sea,rows=500", *flags)["warnings"] if "no effect" in x]
    for use in (
        lambda: Model(learner="hybrid", **setting),
        lambda: sklearn.SRMTDSClassifier(learner="hybrid", **setting).fit([[1], [5]], [0, 1]),
        lambda: river.SRMTDSClassifier(learner="hybrid", **setting).learn_many(rows, [0, 1]),
    ):
        caplog.clear()
        use()
        assert caplog.messages == expected != []
