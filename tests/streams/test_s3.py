"""Objects in S3 are read as the same files on disk are."""

import gzip
import itertools
from pathlib import Path

import pandas as pd
import pytest
from helpers import errors, free_port, in_process, mixed_table, read, run, write_table
from s3_server import SECRET, s3_store

from srmtds_parallel import InputError, RunError
from srmtds_parallel.streams import s3
from srmtds_parallel.streams.formats import parquet

FRAME = pd.DataFrame(mixed_table(3000))
CSV = FRAME.to_csv(index=False).encode()


@pytest.fixture(scope="module")
def server():
    with s3_store() as store:
        yield store


@pytest.fixture
def store(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.answer_instead = lambda request: None
    server.requests.clear()
    return server


def test_each_format_gives_the_rows_of_the_file(store, monkeypatch):
    monkeypatch.setattr(s3, "_READ_BYTES", 10_000)
    monkeypatch.setattr(parquet, "_SMALL_OBJECT", 10_000)
    Path("d.csv").write_bytes(CSV)
    Path("a b+c.csv.gz").write_bytes(gzip.compress(CSV))
    FRAME.to_parquet("d.parquet", row_group_size=1000)
    FRAME[:50].to_parquet("small.parquet")
    FRAME.to_json("d.jsonl", orient="records", lines=True)
    FRAME[:200].to_excel("d.xlsx", index=False)
    store.put("formats", files := {path.name: path.read_bytes() for path in Path().iterdir()})
    for name in files:
        assert read(f"s3://formats/{name}") == read(name), name


def test_an_object_that_is_replaced_while_it_is_read_is_not_spliced(store, monkeypatch):
    monkeypatch.setattr(s3, "_READ_BYTES", 10_000)
    store.put("replaced", {"d.csv": CSV})
    file, _ = s3.open_buffered("s3://replaced/d.csv")
    assert file.read(15_000) == CSV[:15_000]
    store.put("replaced", {"d.csv": CSV.replace(b"1", b"2")})
    with pytest.raises(RunError, match="was replaced while"):
        file.read()


def test_a_folder_may_have_a_marker_and_its_key_no_rights_above_it(store):
    store.put("marked", {"t": b"", "t/y1=a/d.csv": CSV})
    assert read("s3://marked/t") == read("s3://marked/t/y?=*") == (rows := read("s3://marked/t/"))
    denied = "403 Forbidden", "AccessDenied", "Access Denied"
    store.answer_instead = lambda request: request == "HEAD /marked/t" and denied
    assert read("s3://marked/t/") == rows


def test_no_other_flag_repeats_an_address_with_a_key():
    for flag in ("--config", "--kafka-config"):
        done = in_process("kafka://127.0.0.1:1/t", flag, f"s3://key:{SECRET}@bucket/f", code=2)
        assert "must be a local file" in done.stderr
        assert SECRET not in done.stderr


def test_folders_and_patterns_follow_the_rules_for_files(store):
    for day, part in zip((9, 10, 11), (FRAME[:500], FRAME[500:900], FRAME[900:]), strict=True):
        Path(f"t/day={day}").mkdir(parents=True)
        part.to_parquet(f"t/day={day}/part-0.parquet", index=False)
    for name in ("t/_SUCCESS", "t/day=9/.part-0.crc", "t/README.md", "t/day=9/empty.parquet"):
        Path(name).write_bytes(b"" if "empty" in name else b"x")
    files = {str(path): path.read_bytes() for path in Path("t").rglob("*") if path.is_file()}
    store.put("folders", files | {"t/day=10/": b"", "t-other/d.csv": CSV})
    for name in ("t", "t/", "t/day=1*", "t/**/*.parquet", "t/*/part-?.parquet"):
        assert read(f"s3://folders/{name}") == read(name), name
    run("s3://folders/t", save="m.srmtds", max_rows=1000)
    assert errors(run("s3://folders/t", save="m.srmtds", resume=True)) == errors(run("t"))
    answers = (
        in_process("predict", "m.srmtds", x, "--keep", "day") for x in ("s3://folders/t", "t")
    )
    assert len({each.stdout for each in answers}) == 1


@pytest.mark.slow
def test_a_listing_of_several_pages_is_read_to_its_end(store):
    hidden = {f"t/_logs/{n}": b"" for n in range(1001)}
    store.put("pages", hidden | {f"t/part-{n}.csv": f"x,y\n{n},a\n".encode() for n in range(12)})
    assert [row["x"] for row in read("s3://pages/t")] == list(range(12))
    assert any("continuation-token" in request for request in store.requests)


def test_passing_failures_are_retried_and_a_lasting_one_saves_what_was_learned(store, monkeypatch):
    store.put("flaky", {"t/1.csv": CSV, "t/2.csv": CSV})
    turns, busy = itertools.cycle([True, False]), ("503 Slow Down", "SlowDown", "Reduce your rate")
    store.answer_instead = lambda request: busy if ".csv" in request and next(turns) else None
    monkeypatch.setattr(s3, "_ATTEMPTS", 2)
    s3._file_system.cache_clear()
    assert len(read("s3://flaky/t/1.csv")) == 3000
    store.answer_instead = lambda request: busy if request == "GET /flaky/t/2.csv" else None
    with pytest.raises(RunError, match=r"cannot read s3://flaky/t/2.csv: .*rows before are saved"):
        run("s3://flaky/t", save="m.srmtds")
    s3._file_system.cache_clear()


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_is_refused_whole_or_in_part(store, log):
    store.put(bucket := f"logged{len(log)}", {f"db/t/{log}": b"{}", "db/t/data/1.csv": CSV})
    for name in ("db", "db/t", "db/t/data", "db/t/data/1.csv", "db/t/data/*.csv"):
        with pytest.raises(InputError, match="may hold deleted rows"):
            read(f"s3://{bucket}/{name}")
    assert len(read(f"s3://{bucket}/db/t/**/*.csv", input_format="csv")) == 3000


def test_a_refusal_names_its_cause_and_no_secret(store, monkeypatch):
    store.put("refusals", {"d.csv": CSV})
    data = write_table("d.csv", mixed_table(50))
    for arguments, words in [
        (["s3://refusals/absent.csv"], "no such bucket or object"),
        (["s3://absent/d.csv"], "no such bucket or object"),
        (["s3://refusals/*.parquet"], "no file matches"),
        ([f"s3://key:{SECRET}@refusals/d.csv"], "s3://BUCKET/PATH"),
        ([f"s3://refusals/d.csv?secret_key={SECRET}"], "s3://BUCKET/PATH"),
        ([f"https://user:{SECRET}@example.org/d.csv"], "https:// is not read"),
        (["gs://refusals/d.csv"], "gs:// is not read"),
        ([f"jdbc:postgresql://db/x?password={SECRET}"], "postgresql:// is not read"),
        ([data, "--save", f"s3://a:{SECRET}@refusals/m.srmtds"], "must be a local file"),
        ([data, "--predictions", "s3://refusals/p.csv"], "must be a local file"),
        (["predict", f"https://a:{SECRET}@example.org/m", data], "must be a local file"),
    ]:
        message = in_process(*arguments, code=2).stderr
        assert words in message, arguments
        assert SECRET not in message
    store.answer_instead = lambda request: ("403 Forbidden", "AccessDenied", f"not {SECRET}")
    message = in_process("s3://refusals", code=2).stderr
    assert "Check AWS_ACCESS_KEY_ID" in message
    assert SECRET not in message
    monkeypatch.setattr(s3, "_ATTEMPTS", 1)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    assert "cannot read s3://refusals/d.csv" in in_process("s3://refusals/d.csv", code=1).stderr
